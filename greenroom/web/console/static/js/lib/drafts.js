// What is typed into a form, kept in the tab until it is sent or given up.

import { session } from "./api.js";
import { el } from "./dom.js";
import { toast } from "./parts.js";

const PREFIX = "greenroom.draft";
const NOT_KEPT = ["file", "password", "search", "submit", "button"];

let drafts = new WeakMap();

addEventListener("input", ({ target }) => drafts.get(target.form)?.keep());
// A script that types, as the completion of a mention does, sends no event.
addEventListener("pagehide", () => {
  for (const form of document.forms) if (drafts.get(form)?.isEdited) drafts.get(form).keep();
});

/** Somebody else has changed fields that this person has too. Each has its `control` and `theirs`. */
export class EditConflict extends Error {
  constructor(fields) {
    super("Somebody else has changed this meanwhile, so nothing was saved.");
    this.fields = fields;
  }
}

/**
 * A draft is a person's edits to a form's named controls. It outlasts a closed dialog, a reload and
 * a new sign-in. Each edit remembers the value that it began from, which is how a conflict shows.
 */
export class Draft {
  #form;
  #name;
  #controls;
  #record;
  #unedited;
  #origins;

  /** Fill the form with `record`, and then with the edits that were kept under this name. */
  constructor(form, name, record = {}) {
    this.#form = form;
    this.#name = name;
    this.#controls = [...form.elements].filter(
      (each) => each.name && !NOT_KEPT.includes(each.type),
    );
    const { edits = {}, origins = {} } = recall(name) ?? {};
    this.#fill(record, edits, origins);
    drafts.set(form, this);
  }

  get values() {
    return Object.fromEntries(this.#controls.map((control) => [control.name, read(control)]));
  }

  get edits() {
    const differs = ([name, value]) => value !== this.#unedited[name];
    return Object.fromEntries(Object.entries(this.values).filter(differs));
  }

  get isEdited() {
    return Object.keys(this.edits).length > 0;
  }

  /** What the record had in each edited field when its edit began. */
  get origins() {
    const began = { ...this.#record, ...this.#origins };
    return Object.fromEntries(Object.keys(this.edits).map((name) => [name, began[name] ?? null]));
  }

  keep() {
    remember(this.#name, this.isEdited ? { edits: this.edits, origins: this.origins } : null);
  }

  /** Call it once the edits are sent or given up. The form may show another draft by then. */
  end() {
    remember(this.#name, null);
    if (drafts.get(this.#form) === this) drafts.delete(this.#form);
  }

  /** Take back the edits to these fields, or all. */
  revert(names = Object.keys(this.edits)) {
    const others = (fields) =>
      Object.fromEntries(Object.entries(fields).filter(([name]) => !names.includes(name)));
    this.#fill(this.#record, others(this.edits), others(this.origins));
    this.keep();
  }

  /**
   * Carry the edits over to the record as it is now, and throw `EditConflict` if any clash with it.
   * A clash that the person has been shown does not count again.
   */
  rebase(record) {
    const isShown = drafts.get(this.#form) === this && this.#form.checkVisibility();
    const { edits = {}, origins } = isShown ? this : (recall(this.#name) ?? {});
    const clashes = ({ name }) =>
      name in edits && ![origins[name], edits[name]].includes(record[name]);
    const fields = this.#controls.filter(clashes);
    if (isShown) {
      this.#fill(record, edits, {});
      this.keep();
    }
    if (fields.length)
      throw new EditConflict(fields.map((control) => ({ control, theirs: record[control.name] })));
  }

  #fill(record, edits, origins) {
    const show = (values) => {
      for (const control of this.#controls)
        if (control.name in values) write(control, values[control.name]);
    };
    this.#form.reset();
    show(record);
    [this.#record, this.#unedited, this.#origins] = [record, this.values, origins];
    show(edits);
    for (const control of this.#controls)
      control.dispatchEvent(new Event("change", { bubbles: true }));
  }
}

/** Whoever signs in next at this tab, or another organization, gets none of it. */
const keyOf = (name) => JSON.stringify([PREFIX, session.organization, session.user, name]);

export const recall = (name) => JSON.parse(sessionStorage.getItem(keyOf(name)));

export function remember(name, value) {
  sessionStorage.removeItem(keyOf(name));
  try {
    if (value) sessionStorage.setItem(keyOf(name), JSON.stringify(value));
  } catch {
    toast("warn", "This is too long for the browser to keep. It will be lost if you leave.");
  }
}

export function forgetDrafts() {
  drafts = new WeakMap();
  for (const key of Object.keys(sessionStorage))
    if (key.startsWith(`["${PREFIX}"`)) sessionStorage.removeItem(key);
}

function read(control) {
  if (control.type === "checkbox") return control.checked;
  if (control.value === "") return null;
  return ["number", "range"].includes(control.type) ? control.valueAsNumber : control.value;
}

function write(control, value) {
  if (control.type === "checkbox") control.checked = value;
  else if (control.type === "color")
    control.value = value?.replace(/^#(.)(.)(.)$/, "#$1$1$2$2$3$3") ?? control.value;
  else {
    const isUnlisted =
      value && control.options && ![...control.options].some((option) => option.value === value);
    if (isUnlisted) control.append(el("option", value));
    control.value = value ?? "";
  }
}
