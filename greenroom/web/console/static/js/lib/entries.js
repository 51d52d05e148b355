// The parts of an entry in a list of alerts, recommendations, memories or schedules.

import { path } from "./api.js";
import { $, el } from "./dom.js";
import { reporting, toast } from "./parts.js";

/** Short facts on one line, of which those that are missing are left out. */
export const facts = (...parts) =>
  el(
    "p.hint.grow",
    parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]),
  );

export function actionButton(text, id, act, selector = "button.button.small") {
  const onclick = reporting(async () => act());
  return el(selector, { "data-key": `${text} ${id}`, onclick }, text);
}

/**
 * Wait for a change to an entry, show the list as it is now, and say `done`. The list is loaded
 * after a refusal too, since that often means that somebody else came first.
 */
export async function afterChange(change, reload, done) {
  await change.finally(reload);
  toast("good", done);
  if (document.activeElement === document.body) $("#main").focus({ preventScroll: true });
}

export const runLink = (id, text = "View run") => el("a", { href: path`run?id=${id}` }, text);

export const recordLink = (scope, id, text) =>
  el("a.record", { href: path`records?scope=${scope}&id=${id}` }, text);

/** A finding's causes as a tree. Each link belongs under the last one of a smaller depth. */
export function causes(chain) {
  const lists = [el("ul.causes")];
  for (const { depth, text, scope, id, evidence } of chain) {
    const isField = (name) => name === scope || Object.hasOwn(evidence, name);
    const words = text.replace(/\w+/g, (word) =>
      isField(word) ? word.replaceAll("_", " ") : word,
    );
    lists.length = Math.min(lists.length, depth + 1);
    const below = el("ul");
    lists.at(-1).append(el("li", recordLink(scope, id, words), below));
    lists.push(below);
  }
  return chain.length ? lists[0] : el("p.muted", "The records show no further cause.");
}
