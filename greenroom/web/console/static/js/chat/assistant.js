// The floating assistant. Its conversation follows the reader from page to page.

import { api } from "../lib/api.js";
import { $ } from "../lib/dom.js";
import { emptyState } from "../lib/parts.js";
import { Thread } from "./thread.js";

const KEY = "greenroom.assistant";
const panel = $("#assistant");
const button = $("#assistant-button");

const thread = new Thread($("#assistant-thread"), {
  empty: () =>
    emptyState(
      "spark",
      "Ask about your organization",
      "The assistant consults the specialists, and combines what they say.",
    ),
  async create() {
    const { id } = await api.post("conversations", { private: true });
    sessionStorage.setItem(KEY, id);
    return id;
  },
  onChange: (error) => error?.status === 404 && startOver(),
});

function startOver() {
  sessionStorage.removeItem(KEY);
  thread.open(null);
  thread.composer.input.focus();
}

button.addEventListener("click", () => {
  if (panel.open) return panel.close();
  // On a phone it covers the page, so the keyboard must not reach what is behind it.
  if (matchMedia("(max-width: 47.99rem)").matches) panel.showModal();
  else panel.show();
  button.ariaExpanded = true;
  thread.open(sessionStorage.getItem(KEY));
  thread.composer.input.focus();
});

panel.addEventListener("close", () => {
  if (panel.open) return;
  button.ariaExpanded = false;
  thread.close();
  button.focus();
});
panel.addEventListener(
  "keydown",
  ({ key, defaultPrevented }) => key === "Escape" && !defaultPrevented && panel.close(),
);
$("[data-new]", panel).addEventListener("click", startOver);
