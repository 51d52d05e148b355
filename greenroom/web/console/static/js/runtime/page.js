import { api, session } from "../lib/api.js";
import { $, el, fill } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { keepLoaded } from "../lib/load.js";
import { badge, emptyState, statusBadge } from "../lib/parts.js";
import { watchPool } from "./pool.js";
import { tailSignals } from "./tail.js";

const SHOWN_AGENTS = 200;

if (session.isAdmin) {
  watchPool($("#pool"));
  keepLoaded($("#supervision"), () => api.list("supervision", { wanted: SHOWN_AGENTS }), showTree, {
    every: 1000,
  });
  tailSignals();
}

function showTree({ items, total }) {
  const idle = emptyState(
    "pulse",
    "No agents are alive",
    "They appear here while a run is at work.",
  );
  const root = el(
    "li",
    el("p.row", el("span.label", "root"), el("span.hint", "supervisor")),
    el("ul", items.map(branch)),
  );
  const more =
    total > items.length && el("p.hint.padded", `And ${counted(total - items.length, "other")}.`);
  fill($("#supervision"), items.length ? [el("ul.tree", root), more] : idle);
}

function branch({ id, name, phase, restart, restarts, children }) {
  const line = el(
    "p.row",
    { title: `${id} (${restart})` },
    el("span.dot", { "data-tone": phase === "running" ? "good" : "warn" }),
    el("span.label", name),
    el("span.hint.grow.clip", id),
    phase !== "running" && statusBadge(phase),
    restarts > 0 && badge("warn", counted(restarts, "restart")),
  );
  return el("li", line, children.length > 0 && el("ul", children.map(branch)));
}
