// Modal forms. The browser's <dialog> traps the focus, and gives it back on closing.

import { $, fill } from "./dom.js";
import { notice, toast } from "./parts.js";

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
  // While it saves, it can be closed, and even opened for something else.
  const isShown = () => dialog.open && form.onsubmit === submit;

  async function submit(event) {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = true;
    try {
      const next = await save();
      if (!isShown()) return;
      dialog.close();
      next?.focus();
    } catch (error) {
      if (!isShown()) return toast("danger", error.message);
      form.ariaBusy = null;
      fill(problem, notice("danger", pointOut(error, form))).hidden = false;
    }
  }

  $("h2", dialog).textContent = title;
  problem.hidden = true;
  Object.assign(form, { onsubmit: submit, ariaBusy: null });
  dialog.showModal();
  $(".dialog-body", dialog).scrollTop = 0;
}

/** Focus the field at fault, and call it by its label rather than by the API's name. */
function pointOut({ message, problems }, form) {
  const control = form.elements[problems?.[0]?.field];
  if (!control) return message;
  control.focus();
  return `${control.labels[0].textContent}: ${problems[0].message}`;
}

export function confirmThen({ title, text, action }, proceed) {
  const dialog = $("#confirm");
  $("[data-text]", dialog).textContent = text;
  $("[type=submit]", dialog).textContent = action;
  openForm(dialog, title, proceed);
}
