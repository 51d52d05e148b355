// Signals as they happen, newest first.

import { url } from "../lib/api.js";
import { $, el, fill, oncePerFrame } from "../lib/dom.js";
import { runLink } from "../lib/entries.js";
import { pretty } from "../lib/format.js";
import { emptyState, loadingState, showError } from "../lib/parts.js";
import { follow } from "../lib/stream.js";

const KEPT = 200;

export function tailSignals() {
  const [form, list, state, pause] = [$("#filter"), $("#signals"), $("#tail-state"), $("#pause")];
  let following = null;
  let unshown = [];
  let isPaused = false;

  const flush = oncePerFrame(() => {
    if (isPaused || !unshown.length) return;
    for (const signal of unshown.splice(0)) {
      // A reply in the writing keeps one row, or it would push all the others out.
      const stream = streamOf(signal);
      const earlier = stream && [...list.children].find((each) => each.dataset.stream === stream);
      const count = signal.count + Number(earlier?.dataset.count ?? 0);
      earlier?.remove();
      list.prepend(row(signal, count));
    }
    while (list.children.length > KEPT) list.lastChild.remove();
    fill(state);
  });

  const hasRows = () => Boolean($("li:not([hidden])", list));

  function start() {
    following?.abort();
    following = new AbortController();
    const pattern = form.elements.pattern.value.trim() || "**";
    const wanted = matcher(pattern);
    unshown = unshown.filter(({ type }) => wanted(type));
    for (const each of list.children) each.hidden = !wanted(each.dataset.type);
    fill(state, !hasRows() && loadingState());
    const address = url(`signals?${new URLSearchParams({ pattern })}`);
    const onOpen = () =>
      hasRows() ||
      fill(
        state,
        emptyState("pulse", "Listening", `Signals that match ${pattern} will appear here.`),
      );
    const onEvent = (signal) => {
      const stream = streamOf(signal);
      const place = stream ? unshown.findIndex((each) => streamOf(each) === stream) : -1;
      const [earlier] = place < 0 ? [] : unshown.splice(place, 1);
      if (unshown.push({ ...signal, count: (earlier?.count ?? 0) + 1 }) > KEPT) unshown.shift();
      flush();
    };
    const fail = (error) => showError(state, error, start);
    follow(address, { signal: following.signal, onOpen, onEvent }).catch(fail);
  }

  form.addEventListener("submit", start);
  pause.addEventListener("click", () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    flush();
  });
  start();
}

/** The pieces of one agent's text, reasoning or arguments have a name in common. Others have none. */
const streamOf = ({ type, runId, agentPath }) =>
  /^model\.(delta|reasoning|arguments)$/.test(type) ? `${type} ${runId} ${agentPath}` : undefined;

/** As on the server, `*` stands for one part of a type, and `**` for any number. */
function matcher(pattern) {
  const parts = pattern.split(/[./]/).map((part) => {
    if (part === "**") return "(\\.[^.]+)*";
    return part === "*" ? "\\.[^.]+" : `\\.${part.replace(/[^\w]/g, "\\$&")}`;
  });
  const expression = new RegExp(`^${parts.join("")}$`);
  return (type) => expression.test(`.${type}`);
}

function row({ count: _, ...signal }, count) {
  const { type, time, agentPath, data } = signal;
  const runId = signal.runId ?? (data.workflow?.startsWith("run_") && data.workflow);
  const about =
    type === "tail.gap"
      ? "some signals were missed"
      : (agentPath ?? data.name ?? data.agent ?? data.agentId ?? data.id);
  const clock = new Date(time).toLocaleTimeString([], { hour12: false });
  const summary = el(
    "summary",
    el("span.muted", clock),
    el("span", count > 1 ? `${type} × ${count}` : type),
    el("span.muted.clip", about),
  );
  const link = runId && el("p", runLink(runId));
  const item = el("li", el("details", summary, link, el("pre.code", pretty(signal))));
  Object.assign(item.dataset, { type, count, stream: streamOf(signal) ?? "" });
  return item;
}
