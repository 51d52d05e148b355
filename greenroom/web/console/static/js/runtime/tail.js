// Signals as they happen, newest first.

import { url } from "../lib/api.js";
import { $, el, fill, oncePerFrame } from "../lib/dom.js";
import { pretty } from "../lib/format.js";
import { emptyState, errorState, loadingState } from "../lib/parts.js";
import { follow } from "../lib/stream.js";

const KEPT = 200;

export function tailSignals() {
  const [form, list, state, pause] = [$("#filter"), $("#signals"), $("#tail-state"), $("#pause")];
  let following = null;
  let unshown = [];
  let isPaused = false;

  const flush = oncePerFrame(() => {
    if (isPaused || !unshown.length) return;
    list.prepend(...unshown.splice(0).reverse().map(row));
    while (list.children.length > KEPT) list.lastChild.remove();
    fill(state);
  });

  function start() {
    following?.abort();
    following = new AbortController();
    unshown = [];
    fill(list);
    fill(state, loadingState());
    const pattern = form.elements.pattern.value.trim() || "**";
    const address = url(`signals?${new URLSearchParams({ pattern })}`);
    const onOpen = () =>
      list.firstChild ||
      fill(
        state,
        emptyState("pulse", "Listening", `Signals that match ${pattern} will appear here.`),
      );
    const onEvent = (signal) => {
      if (unshown.push(signal) > KEPT) unshown.shift();
      flush();
    };
    follow(address, { signal: following.signal, onOpen, onEvent }).catch((error) =>
      fill(state, errorState(error, start)),
    );
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    start();
  });
  pause.addEventListener("click", () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    flush();
  });
  start();
}

function row(signal) {
  const { type, time, agentPath, data } = signal;
  const about =
    type === "tail.gap"
      ? "some signals were missed"
      : (agentPath ?? data.name ?? data.agent ?? data.agentId ?? data.id);
  const clock = new Date(time).toLocaleTimeString([], { hour12: false });
  const summary = el(
    "summary",
    el("span.muted", clock),
    el("span", type),
    el("span.muted.clip", about),
  );
  return el("li", el("details", summary, el("pre.code", pretty(signal))));
}
