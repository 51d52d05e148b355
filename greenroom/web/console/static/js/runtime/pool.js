// The pool's four columns. Countdowns tick between reads of it.

import { api } from "../lib/api.js";
import { $, el, fill } from "../lib/dom.js";
import { runLink } from "../lib/entries.js";
import { counted, dotted, label, number } from "../lib/format.js";
import { keepLoaded } from "../lib/load.js";
import { emptyState } from "../lib/parts.js";

const TONES = { available: "good", allocated: "custom", busy: "info", resting: "warn" };
const SHOWN_WORKERS = 100;
const LOOK_FOR_A_POOL_EVERY = 30_000;

export function watchPool(element) {
  const columns = new Map(Object.keys(TONES).map((state) => [state, column(state)]));
  let nextLook = 0;

  async function read() {
    if (Date.now() < nextLook) return null;
    return api.get("pool").catch((error) => {
      if (error.status !== 404) throw error;
      nextLook = Date.now() + LOOK_FOR_A_POOL_EVERY;
      return null;
    });
  }

  function show(pool) {
    const waiting = pool?.waiting ? `, and ${counted(pool.waiting, "request")} waiting` : "";
    $("#pool-about").textContent = pool ? `${counted(pool.total, "worker")}${waiting}.` : "";
    if (!pool) return fill(element, noPool());
    for (const [state, { count, list }] of columns) {
      const names = pool[state];
      const more =
        names.length > SHOWN_WORKERS &&
        el("li.hint", `and ${number(names.length - SHOWN_WORKERS)} more`);
      count.textContent = number(names.length);
      fill(
        list,
        names.slice(0, SHOWN_WORKERS).map((name) => worker(pool.workers[name])),
        more,
        !names.length && el("li.hint", "Nobody"),
      );
    }
    if (!$(".column", element))
      fill(
        element,
        [...columns.values()].map((each) => each.element),
      );
    tick();
  }

  function tick() {
    for (const countdown of element.querySelectorAll("[data-until]")) {
      countdown.textContent = `${Math.max(0, Math.ceil((countdown.dataset.until - performance.now()) / 1000))} s`;
    }
  }

  keepLoaded(element, read, show, { every: 1000 });
  setInterval(tick, 200);
}

function noPool() {
  const text = "The host starts one with start_pool().";
  return el("div.card.whole-row", emptyState("people", "No pool is running", text));
}

function column(state) {
  const [count, list] = [el("span.muted"), el("ul.workers.plain.scroll")];
  const head = el("h3.row", el("span.dot"), el("span.grow", label(state)), count);
  const attributes = { "data-tone": TONES[state], "aria-label": label(state) };
  return { count, list, element: el("section.card.column", attributes, head, list) };
}

function worker({ name, state, role, task, workflow, restLeft }) {
  if (state === "available") return el("li.worker", name);
  if (state === "resting") {
    const countdown = el("span.number.hint", {
      role: "timer",
      "data-until": performance.now() + restLeft * 1000,
    });
    return el("li.worker.wide.row", el("span.grow.clip", name), countdown);
  }
  const about = role
    ? dotted(role, task !== role && task)
    : "Another organization, or a private chat";
  const title = workflow?.startsWith("run_") ? runLink(workflow, name) : name;
  return el("li.worker.wide", el("p.clip", title), el("p.hint.clip", { title: about }, about));
}
