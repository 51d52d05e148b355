// Modal forms. The browser's <dialog> traps the focus, and gives it back on closing.

import { $, fill } from "./dom.js";
import { notice } from "./parts.js";

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}

/**
 * Show a dialog until `save` succeeds, and then focus the element that it returns, if any.
 * If it fails, the dialog says why and keeps what was typed.
 */
export function openForm(dialog, title, save) {
  const form = $("form", dialog);
  const problem = fill($("[data-problem]", dialog));
  let saving = false;
  $("h2", dialog).textContent = title;
  problem.hidden = true;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (saving) return;
    saving = true;
    try {
      const next = await save();
      dialog.close();
      next?.focus();
    } catch (error) {
      fill(problem, notice("danger", error.message)).hidden = false;
    } finally {
      saving = false;
    }
  };
  dialog.showModal();
  $(".dialog-body", dialog).scrollTop = 0;
}

export function confirmThen({ title, text, action }, proceed) {
  const dialog = $("#confirm");
  $("[data-text]", dialog).textContent = text;
  $("[type=submit]", dialog).textContent = action;
  openForm(dialog, title, proceed);
}
