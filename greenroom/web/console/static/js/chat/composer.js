// The box in which a message is written. A message that could not be sent stays in it.

import { $, el, fill, icon, iconButton } from "../lib/dom.js";
import { Draft, remember } from "../lib/drafts.js";
import { notice } from "../lib/parts.js";
import { completeMentions } from "./mentions.js";

export class Composer {
  #form;
  #id;
  #draft;
  #files = [];
  #waiting = new Map();
  #isBusy = false;
  #key = newKey();

  constructor(form, { send, stop, mentionable }) {
    this.#form = form;
    this.input = $("textarea", form);
    const chooser = $("[type=file]", form);
    completeMentions(this.input, $(".suggestions", form), mentionable);

    this.input.addEventListener("input", () => (this.#key = newKey()));
    this.input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.defaultPrevented)
        return;
      event.preventDefault();
      form.requestSubmit();
    });
    form.addEventListener("submit", () => {
      this.input.focus();
      this.#submit(send);
    });
    $("[data-stop]", form).addEventListener("click", () => {
      this.input.focus();
      stop().catch((error) => this.#complain("danger", error.message));
    });
    $("[data-attach]", form).addEventListener("click", () => chooser.click());
    chooser.addEventListener("change", () => {
      this.#setFiles([...this.#files, ...chooser.files]);
      chooser.value = "";
    });
    form.parentElement.addEventListener("dragover", (event) => event.preventDefault());
    form.parentElement.addEventListener("drop", (event) => {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      this.#setFiles([...this.#files, ...event.dataTransfer.files]);
    });
  }

  /** While a turn is open it can be stopped, and a message goes to the agent that is writing. */
  set busy(isBusy) {
    if (this.#isBusy && !isBusy) this.#complain();
    this.#isBusy = isBusy;
    const stop = $("[data-stop]", this.#form);
    if (!isBusy && document.activeElement === stop) this.input.focus();
    stop.hidden = !isBusy;
  }

  /** Show what has been written for this conversation. Files wait only until the page is left. */
  open(id) {
    this.#draft?.keep();
    this.#waiting.set(this.#id, this.#files);
    this.#id = id;
    this.#draft = new Draft(this.#form, this.#draftName(id));
    this.#begin(this.#waiting.get(id) ?? []);
  }

  /** What was written for no conversation now belongs to the one that was made for it. */
  moveTo(id) {
    const text = this.input.value;
    this.#draft.end();
    this.#waiting.delete(this.#id);
    this.#id = id;
    this.#draft = new Draft(this.#form, this.#draftName(id));
    this.input.value = text;
    this.#draft.keep();
  }

  /** A conversation's message has been sent. Another one may be open by now. */
  clear(id) {
    remember(this.#draftName(id), null);
    this.#waiting.delete(id);
    if (id !== this.#id) return;
    this.#draft.revert();
    this.#begin([]);
  }

  #draftName(id) {
    return `${this.#form.parentElement.id} ${id}`;
  }

  #begin(files) {
    this.#key = newKey();
    this.#setFiles(files);
    this.#complain();
  }

  async #submit(send) {
    const [text, files] = [this.input.value, this.#files];
    if (this.#form.ariaBusy || !(text.trim() || files.length)) return;
    if ($(".pause", this.#form.parentElement))
      return this.#complain("warn", "Answer in the form above, or stop the reply.");
    if (this.#isBusy && files.length)
      return this.#complain("warn", "Wait for the reply, or stop it, before you send files.");
    if (!text.trim()) return this.#complain("warn", "Write what you want done with the files.");
    this.#form.ariaBusy = this.input.readOnly = true;
    try {
      await send({ text, files, key: this.#key });
    } catch (error) {
      this.#complain("danger", error.message);
    } finally {
      this.#form.ariaBusy = null;
      this.input.readOnly = false;
    }
  }

  #setFiles(files) {
    this.#files = files;
    const chip = (file) => {
      const remove = () => {
        this.#setFiles(files.filter((other) => other !== file));
        this.input.focus();
      };
      return el(
        "li.chip",
        icon("file"),
        el("span.clip", file.name),
        iconButton("close", `Remove ${file.name}`, remove),
      );
    };
    fill($("[data-files]", this.#form), files.map(chip));
  }

  #complain(tone, text) {
    fill($("[data-problem]", this.#form), text && notice(tone, text));
  }
}

/** Sending again after a lost answer uses the same key, so the message is not posted twice. */
function newKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
