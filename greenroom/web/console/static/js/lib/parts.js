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
  if (agent.agentType !== "Custom") {
    return fill(
      element,
      icon(SPECIALIST_ICONS.includes(agent.specialistKey) ? agent.specialistKey : "spark"),
    );
  }
  element.classList.add("custom");
  const initials = agent.name.match(/(?<=^|\s)[\p{L}\p{N}]/gu) ?? [...agent.name];
  return fill(
    element,
    initials
      .slice(0, size === "tiny" ? 1 : 2)
      .join("")
      .toUpperCase(),
  );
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

export function errorState(error, retry) {
  const isFinal = [403, 404].includes(error.status);
  const again = !isFinal && el("button.button", { type: "button", onclick: retry }, "Try again");
  const title = { 403: "You do not have access to this", 404: "Not found" }[error.status];
  const state = emptyState(
    "alert",
    title ?? "This could not be loaded",
    error.message,
    again,
    "danger",
  );
  state.role = "alert";
  return state;
}

export function table(name, headings, rows) {
  const cell = (heading) => (heading instanceof Node ? heading : el("th", heading));
  return el(
    "table",
    { "aria-label": name },
    el("thead", el("tr", headings.map(cell))),
    el("tbody", rows),
  );
}

export const figures = (pairs) =>
  pairs.map(([name, value]) => el("div", el("dt", name), el("dd", value)));
