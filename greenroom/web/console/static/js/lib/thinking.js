// A model's thinking, folded away. It can be opened and read while it is still being written.

import { el, fill } from "./dom.js";

export class Thinking {
  #text = el("p.verbatim", { tabindex: 0 });
  element = el("details.thinking");

  show(text = "") {
    const shown = this.#text.textContent;
    // Adding to it leaves a selection as it is.
    if (!text.startsWith(shown)) this.#text.textContent = text;
    else if (text !== shown) this.#text.append(text.slice(shown.length));
    this.element.hidden = !text.trim();
    if (text && !this.element.firstChild)
      fill(this.element, el("summary.hint", "Thinking"), this.#text);
    return this.element;
  }
}
