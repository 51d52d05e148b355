// A folded part of a list, which stays as the reader left it when the list is drawn again.

import { el } from "./dom.js";
import { loadInto } from "./parts.js";

const chosen = new Map();

/** `content` gives the elements, or a promise of them, and is called only once it is open. */
export function disclosure(key, summary, content, { open = false } = {}) {
  const body = el("div.stack");
  const details = el("details.disclosure", el("summary", { "data-key": key }, summary), body);

  details.open = chosen.get(key) ?? open;
  if (details.open) loadInto(body, content);
  details.addEventListener("toggle", () => {
    chosen.set(key, details.open);
    if (details.open && !body.firstChild) loadInto(body, content);
  });
  return details;
}
