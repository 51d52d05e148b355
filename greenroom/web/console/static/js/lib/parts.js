// Small pieces that several pages show.

import { $, el, fill, icon } from "./dom.js";
import { label } from "./format.js";

const SPECIALIST_ICONS = ["people", "process", "strategy", "finance"];
const TONES = {
  good: ["completed", "ok", "approved", "answered"],
  info: ["running", "working", "writing"],
  warn: ["waiting", "partial", "restarting", "retrying", "warning", "denied", "expired"],
  danger: ["failed", "error", "timed_out", "critical"],
};

export const badge = (tone, ...children) => el("span.badge", { "data-tone": tone }, children);

export const toneOf = (status) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";

export function statusBadge(status) {
  const tone = toneOf(status);
  return badge(tone, el(tone === "info" ? "span.dot.pulse" : "span.dot"), label(status));
}

export function kindBadge(agentType) {
  return agentType === "BuiltIn"
    ? badge("good", icon("shield"), "Built-in")
    : badge("custom", icon("pen"), "Custom");
}

/** `avatarUrl` is never shown, since the console loads nothing from other sites. */
export function avatar(agent, size = "large") {
  const element = el(`span.avatar.${size}`, { "aria-hidden": "true" });
  if (agent.avatarColor) element.style.setProperty("--colour", agent.avatarColor);
  const picture = SPECIALIST_ICONS.includes(agent.specialistKey) ? agent.specialistKey : "spark";
  if (agent.agentType !== "Custom") return fill(element, icon(picture));
  element.classList.add("custom");
  const initials = agent.name.match(/(?<=^|\s)[\p{L}\p{N}]/gu) ?? [...agent.name];
  const shown = initials.slice(0, size === "tiny" ? 1 : 2);
  return fill(element, shown.join("").toUpperCase());
}

export function notice(tone, ...children) {
  const attributes = { "data-tone": tone, role: tone === "danger" ? "alert" : null };
  return el(
    "div.notice",
    attributes,
    icon(tone === "good" ? "check" : "alert"),
    el("div.grow", children),
  );
}

export function toast(tone, text) {
  const shown = notice(tone, text);
  fill($("#toast"), shown);
  setTimeout(() => shown.remove(), tone === "danger" ? 10_000 : 3000);
}

/** A handler that reports its failure, for a control with no place of its own to do so. */
export const reporting = (action) => (event) =>
  action(event).catch((error) => toast("danger", error.message));

export const onClick = (selector, action) =>
  $(selector)?.addEventListener("click", reporting(action));

export const moreButton = (onclick) =>
  el("button.button.small.more", { "data-key": "more", onclick }, "Show more");

export function loadingState() {
  return el(
    "div.skeleton",
    { role: "status" },
    el("span.unseen", "Loading"),
    el("i"),
    el("i"),
    el("i"),
  );
}

export function emptyState(picture, title, text, action = null, tone = "good") {
  const mark = el("span.state-icon", { "data-tone": tone }, icon(picture));
  return el("div.state", mark, el("h3", title), el("p", text), action);
}

export function showError(element, error, retry) {
  const isFinal = [403, 404].includes(error.status);
  const again = !isFinal && el("button.button", { onclick: retry }, "Try again");
  const titles = { 403: "You do not have access to this", 404: "Not found" };
  const title = titles[error.status] ?? "This could not be loaded";
  const state = emptyState("alert", title, error.message, again, "danger");
  state.role = "alert";
  fill(element, state);
}

/** Show the loading state, and then what `content()` gives, or else its error. */
export async function loadInto(element, content) {
  fill(element, loadingState());
  try {
    fill(element, await content());
  } catch (error) {
    showError(element, error, () => loadInto(element, content));
  }
}

/** Each row is a list of cells. One that is not a `td` already takes the classes of its heading. */
export function table(name, headings, rows) {
  const heads = headings.map((heading) => (heading instanceof Node ? heading : el("th", heading)));
  const cell = (content, index) =>
    content?.tagName === "TD"
      ? content
      : el("td", { class: heads[index].className || null }, content);
  const body = rows.map((cells) => el("tr", cells.map(cell)));
  return el("table", { "aria-label": name }, el("thead", el("tr", heads)), el("tbody", body));
}

export const figures = (pairs) =>
  pairs.map(([name, value]) => el("div", el("dt", name), el("dd", value)));
