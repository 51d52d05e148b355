// A conversation's messages and its composer, kept up to date by its event stream.

import { api, path } from "../lib/api.js";
import { onReconnect } from "../lib/connection.js";
import { $, arrange, el, fill, followEnd } from "../lib/dom.js";
import { loadingState, reporting, showError } from "../lib/parts.js";
import { follow } from "../lib/stream.js";
import { Composer } from "./composer.js";
import { PersonMessage, Reply } from "./message.js";

export class Thread {
  conversation = null;
  #options;
  #list;
  #toEnd;
  #id = null;
  #agents = [];
  #entries = new Map();
  #earlier = null;
  #closing = new AbortController();
  #hasFailed = false;
  #memoryMark = el("p.hint.memory-mark", "The agents no longer remember what is above.");

  /**
   * `empty(conversation)` is shown until the first message. `create()` makes the conversation, for a
   * thread that was opened with none. `onChange()` hears when one loads, or a turn begins or ends.
   */
  constructor(root, options) {
    this.#options = options;
    this.#list = $(".messages", root);
    this.#toEnd = followEnd($(".thread-scroll", root), this.#list);
    this.composer = new Composer($(".composer", root), {
      send: (draft) => this.#send(draft),
      stop: () => api.post(path`conversations/${this.#id}/stop`),
      mentionable: () => this.#mentionable(),
    });
    onReconnect(() => this.#hasFailed && this.open(this.#id));
  }

  async open(id) {
    this.composer.open(id);
    await this.#load(id);
  }

  close() {
    this.#closing.abort();
  }

  async #load(id) {
    this.close();
    const { signal } = (this.#closing = new AbortController());
    this.#id = id;
    this.#entries.clear();
    this.conversation = this.#earlier = null;
    this.composer.busy = this.#hasFailed = false;
    if (!id) return this.#showBlank();
    fill(this.#list, loadingState());
    const fail = (error) => {
      if (signal.aborted) return;
      this.#hasFailed = true;
      this.conversation = null;
      showError(this.#list, error, () => this.open(id));
      this.#options.onChange?.(error);
    };
    try {
      // The revision is read before the messages, so the stream repeats a change rather than miss one.
      const [conversation, agents] = await Promise.all([
        api.get(path`conversations/${id}`),
        api.list("ai-agents"),
      ]);
      const latest = await api.page(path`conversations/${id}/messages`);
      signal.throwIfAborted();
      this.conversation = conversation;
      this.#agents = agents.items;
      this.#earlier = latest.nextCursor;
      this.#put(latest.items);
      this.#toEnd();
      this.#options.onChange?.();
      const onEvent = (event) => this.#hear(event);
      follow(path`conversations/${id}/events?forever=true`, {
        after: conversation.revision,
        signal,
        onEvent,
      }).catch(fail);
    } catch (error) {
      fail(error);
    }
  }

  async #showBlank() {
    this.#draw();
    // They serve only to complete mentions, so a failure can wait until the first message.
    const agents = this.#options.create && (await api.list("ai-agents").catch(() => null));
    if (agents) this.#agents = agents.items;
  }

  #hear(event) {
    if (event.type === "message") {
      this.#put([event.message]);
      this.#options.onChange?.();
    } else {
      [...this.#entries.values()]
        .find(({ message }) => message.id === event.messageId)
        ?.view.hear(event);
    }
  }

  /** Where the assistant answers, any agent can be called in. */
  #mentionable() {
    const { participants = [] } = this.conversation ?? {};
    const full = (each) => this.#agents.find((agent) => agent.id === each.id) ?? each;
    const present = participants.length ? participants : this.#agents;
    return present.filter((each) => each.isActive).map(full);
  }

  async #send({ text, files, key }) {
    if (!this.#id) {
      const created = await this.#options.create();
      this.composer.moveTo(created);
      await this.#load(created);
    }
    const id = this.#id;
    const stored = files.length
      ? (await api.upload(path`conversations/${id}/attachments`, files)).items
      : [];
    const attachments = [...new Set(stored.map((file) => file.name))];
    const turn = await api.post(path`conversations/${id}/messages`, {
      message: text,
      attachments,
      idempotencyKey: key,
      whenBusy: "steer",
    });
    this.composer.clear(id);
    if (id !== this.conversation?.id) return;
    this.#put(turn.messages);
    this.#toEnd();
  }

  #put(messages) {
    for (const message of messages) {
      const known = this.#entries.get(message.position);
      if (known && known.message.revision >= message.revision) continue;
      const View = message.senderType === "user" ? PersonMessage : Reply;
      const view = known?.message.id === message.id ? known.view : new View(message, this.#agents);
      view.update(message);
      this.#entries.set(message.position, { message, view });
    }
    this.#draw();
  }

  #draw() {
    const entries = [...this.#entries.values()].sort(
      (a, b) => a.message.position - b.message.position,
    );
    const elements = entries.map(({ view }) => view.element);
    const forgotten = this.#forgotten(entries);
    if (forgotten) elements.splice(forgotten, 0, this.#memoryMark);
    const onclick = reporting(() => this.#showEarlier());
    if (this.#earlier)
      elements.unshift(el("button.button.small.more", { onclick }, "Show earlier messages"));
    arrange(this.#list, elements.length ? elements : [this.#options.empty(this.conversation)]);
    this.composer.busy = entries.some(({ message }) =>
      ["writing", "waiting"].includes(message.status),
    );
  }

  /** How many of these messages an agent would not be shown with one that is sent now. */
  #forgotten(entries) {
    const { memorySeconds, memoryMessages } = this.conversation ?? {};
    const since = Date.now() - 1000 * (memorySeconds ?? Infinity);
    const first = entries.at(-1)?.message.position + 2 - memoryMessages;
    const isOld = ({ message }) =>
      message.position < first || Date.parse(message.createdAt) < since;
    return entries.filter(isOld).length;
  }

  async #showEarlier() {
    const [first, { signal }] = [$(".message", this.#list), this.#closing];
    const page = await api.page(path`conversations/${this.#id}/messages`, this.#earlier);
    if (signal.aborted) return;
    this.#earlier = page.nextCursor;
    this.#put(page.items);
    this.#list.parentElement.focus({ preventScroll: true });
    first.scrollIntoView({ block: "center" });
  }
}
