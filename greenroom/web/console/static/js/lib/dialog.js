// Modal forms. The browser's <dialog> traps the focus, and gives it back on closing.

import { $, el, fill } from "./dom.js";
import { Draft, EditConflict, recall, remember } from "./drafts.js";
import { notice, toast } from "./parts.js";

const INTERRUPTED = "the open dialog";

let pressed = null;
let latest = null;

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
addEventListener("click", ({ target }) => (pressed = target.closest("button")), { capture: true });
addEventListener("pagehide", noteInterruption);
reopenInterrupted();

/**
 * Show a dialog until `save(draft)` succeeds, and then focus the element that it returns, if any.
 * If it fails, the dialog says why. Its named controls start from `record`, and what is typed is
 * kept as a `Draft` until it is saved or cancelled. Give a `name` where titles can be the same.
 */
export function openForm(dialog, title, save, { record, name = title } = {}) {
  const form = $("form", dialog);
  const draft = new Draft(form, `${dialog.id} ${name}`, record);
  // While it saves, it can be closed, and even opened for something else.
  const isShown = () => dialog.open && form.onsubmit === submit;

  async function submit() {
    if (form.ariaBusy) return;
    form.ariaBusy = true;
    try {
      const next = await save(draft);
      draft.end();
      if (!isShown()) return;
      dialog.close();
      next?.focus();
    } catch (error) {
      if (!isShown()) return toast("danger", error.message);
      form.ariaBusy = null;
      if (error instanceof EditConflict) showConflict(form, draft, error);
      else tell(form, notice("danger", pointOut(error, form)));
    }
  }

  $("h2", dialog).textContent = title;
  $(".dialog-foot [data-close]", form).onclick = () => draft.end();
  tell(form, draft.isEdited && restored(form, draft));
  Object.assign(form, { onsubmit: submit, ariaBusy: null });
  latest = { dialog, draft, opener: pressed };
  dialog.showModal();
  $(".dialog-body", dialog).scrollTop = 0;
}

export function confirmThen({ title, text, action }, proceed) {
  const dialog = $("#confirm");
  $("[data-text]", dialog).textContent = text;
  $("[type=submit]", dialog).textContent = action;
  openForm(dialog, title, proceed);
}

/** Put this, or nothing, in the place of all that the form has said so far. */
function tell(form, message) {
  for (const version of form.querySelectorAll(".theirs")) version.remove();
  fill($("[data-problem]", form), message).hidden = !message;
}

const smallButton = (text, onclick) => el("button.button.small", { onclick }, text);

function restored(form, draft) {
  const discard = smallButton("Discard", () => {
    draft.revert();
    tell(form, null);
    $("[autofocus]", form)?.focus();
  });
  const text = el("span.grow", "What you had not saved is restored.");
  return notice("info", el("div.row", text, discard));
}

/** Focus the field at fault, and call it by its label rather than by the API's name. */
function pointOut({ message, problems }, form) {
  const control = form.elements[problems?.[0]?.field];
  if (!control) return message;
  control.focus();
  return `${control.labels[0].textContent}: ${problems[0].message}`;
}

function showConflict(form, draft, { message, fields }) {
  tell(form, notice("danger", `${message} Compare the two versions, and save again.`));
  const versions = fields.map(({ control, theirs }) => {
    const take = smallButton("Use theirs", () => {
      draft.revert([control.name]);
      version.remove();
      control.focus();
    });
    const option = [...(control.options ?? [])].find((each) => each.value === theirs);
    const version = el(
      "div.theirs",
      { role: "group", "aria-label": "Their version" },
      el("div.row", el("span.label.grow", "Their version"), take),
      el("p.verbatim", option?.text ?? String(theirs ?? "(empty)")),
    );
    control.after(version);
    return version;
  });
  fields[0].control.focus();
  versions[0].scrollIntoView({ block: "nearest" });
}

function noteInterruption() {
  if (!(latest?.dialog.open && latest.draft.isEdited && latest.opener)) return;
  const { id, dataset } = latest.opener;
  const opener = dataset.key ? `[data-key="${CSS.escape(dataset.key)}"]` : id && `#${id}`;
  if (opener) remember(INTERRUPTED, { address: location.href, opener });
}

/** After a reload or a sign-in, press the button that opened the dialog, once the page has it. */
function reopenInterrupted() {
  const { address, opener } = recall(INTERRUPTED) ?? {};
  remember(INTERRUPTED, null);
  if (address !== location.href) return;
  const changes = new MutationObserver(press);
  const giveUp = () => changes.disconnect();

  function press() {
    if (!$(opener)) return;
    giveUp();
    $(opener).click();
  }

  addEventListener("DOMContentLoaded", () => {
    changes.observe(document.body, { childList: true, subtree: true });
    for (const type of ["pointerdown", "keydown"]) addEventListener(type, giveUp, { once: true });
    press();
  });
}
