// One message of a conversation. A reply shows its text as that is written.

import { api, path, session } from "../lib/api.js";
import { arrange, el, fill, icon, refill } from "../lib/dom.js";
import { pretty, when } from "../lib/format.js";
import { setMarkdown } from "../lib/markdown.js";
import { avatar, badge, kindBadge, notice } from "../lib/parts.js";
import { pauseForm } from "../lib/pause.js";
import { artifacts } from "./artifacts.js";

export class PersonMessage {
  constructor(message, agents) {
    const mentioned = agents.filter((agent) => message.mentions.includes(agent.id));
    const by = el(
      "p.row.hint",
      message.senderName === session.user ? "You" : message.senderName,
      when(message.createdAt),
    );
    const bubble = el("p.bubble.verbatim", withMentions(message.message, mentioned));
    const parts = [bubble, artifacts(message), notices(message), by];
    this.element = el("article.message.mine", el("div.stack", parts));
  }

  update() {}
}

const notices = (message) => message.notices.map((text) => notice("warn", text));

/** A question or an approval that was closed, and who closed it. */
function exchange({ kind, agent, tool, arguments: given, decision, text, by }) {
  const outcome =
    decision === "expired" ? "Nobody answered in time" : `${by ?? "Somebody"} ${decision}`;
  return el(
    "div.exchange.stack",
    el("p.label", kind === "question" ? `${agent} asked` : `${agent} wanted to run ${tool}`),
    kind === "question" ? el("p.verbatim", given.question) : el("pre.code", pretty(given)),
    el("p.verbatim", el("span.label", outcome), text ? `: ${text}` : "."),
  );
}

// The same spellings that the server takes as a mention.
function spellings(name) {
  const forms = [name, name.replace(/['’]/g, "")].map((form) => `@${form}`.toLowerCase());
  return forms.flatMap((form) => [" ", "-", "_", ""].map((gap) => form.replaceAll(" ", gap)));
}

function withMentions(text, agents) {
  if (!agents.length) return text;
  const byText = new Map(
    agents.flatMap((agent) => spellings(agent.name).map((spelling) => [spelling, agent])),
  );
  const longestFirst = [...byText.keys()].sort((a, b) => b.length - a.length);
  const pattern = longestFirst.map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  return text.split(new RegExp(`(${pattern})`, "i")).map((part) => {
    const type = byText.get(part.toLowerCase())?.agentType;
    return type ? el(type === "Custom" ? "span.mention.custom" : "span.mention", part) : part;
  });
}

export class Reply {
  #agents;
  #message;
  #draft = "";
  #consulting = new Set();
  #shown = { text: "", files: "[[],[]]" };
  #forms = new Map();
  #answered = new Set();
  #head = el("header.row");
  #consulted = el("div.chips");
  #exchanges = el("div.stack");
  #text = el("div.markdown");
  #files = el("div.stack");
  #pauses = el("div.stack");
  #notes = el("div.stack");

  constructor(message, agents) {
    this.#agents = agents;
    const speaker = agents.find((agent) => agent.id === message.agentId) ?? {
      ...message,
      name: message.senderName,
    };
    const above = [this.#head, this.#consulted, this.#exchanges];
    const parts = [...above, this.#text, this.#files, this.#pauses, this.#notes];
    this.element = el(
      "article.message",
      { "aria-label": message.senderName },
      avatar(speaker, "medium"),
      el("div.stack", parts),
    );
  }

  update(message) {
    this.#message = message;
    const { senderName, agentType, createdAt, runId, status, failures, error } = message;
    this.element.dataset.status = status;
    this.element.ariaBusy = status === "writing"; // So a screen reader waits for the whole reply.
    refill(
      this.#head,
      el("h3.clip", senderName),
      agentType && kindBadge(agentType),
      when(createdAt),
      runId && el("a.trace", { href: path`run?id=${runId}`, "data-key": "run" }, "View run"),
    );
    fill(
      this.#notes,
      status === "writing" &&
        el("p.row.hint", el("span.dot.pulse", { "data-tone": "good" }), "Working"),
      status === "cancelled" && el("p", badge("plain", icon("stop"), "Stopped")),
      status === "failed" && notice("danger", `No answer: ${error?.message ?? "the run failed"}`),
      status === "partial" &&
        failures.map((each) => notice("warn", `${each.agent}: ${each.message}`)),
      notices(message),
    );
    fill(this.#exchanges, message.answered.map(exchange));
    const files = JSON.stringify([message.artifacts, message.sources]);
    if (files !== this.#shown.files) fill(this.#files, artifacts(message));
    this.#shown.files = files;
    this.#showPauses();
    this.#showConsulted();
    this.#showText();
  }

  hear({ type, text, pauseId }) {
    if (type === "answered") {
      this.#answered.add(pauseId);
      this.#showPauses();
    } else if (type === "consulting") {
      this.#consulting.add(text);
      this.#showConsulted();
    } else {
      this.#draft = type === "delta" ? this.#draft + text : "";
      this.#showText();
    }
  }

  #showText() {
    const { status, message } = this.#message;
    const text = ["writing", "waiting", "cancelled"].includes(status) ? this.#draft : message;
    if (text !== this.#shown.text) setMarkdown(this.#text, (this.#shown.text = text));
  }

  /** After one answer the reply is at work again and lists no pauses, but the other forms must stay. */
  #showPauses() {
    const { status, pauses } = this.#message;
    if (status !== "writing") {
      const form = (pause) =>
        this.#forms.get(pause.id) ?? pauseForm(pause, pause.agent, (given) => this.#answer(given));
      this.#forms = new Map(pauses.map((pause) => [pause.id, form(pause)]));
    }
    const unanswered = [...this.#forms].filter(([id]) => !this.#answered.has(id));
    arrange(
      this.#pauses,
      unanswered.map(([, form]) => form),
    );
  }

  async #answer(given) {
    await api.post(path`conversations/${this.#message.conversationId}/answer`, given);
    this.hear({ type: "answered", pauseId: given.pauseId });
    if (document.activeElement === document.body) {
      this.element.closest(".thread")?.querySelector(".pause input, textarea").focus();
    }
  }

  #showConsulted() {
    const { status, agentsConsulted, failures } = this.#message;
    const isLive = status === "writing";
    const chips = [...new Set([...agentsConsulted, ...(isLive ? this.#consulting : [])])].map(
      (name) => {
        const agent = this.#agents.find((each) => each.name === name) ?? { name };
        const hasFailed = failures.some((each) => each.agent === name);
        return el(
          hasFailed ? "span.chip.failed" : "span.chip",
          avatar(agent, "tiny"),
          el("span.clip", name),
          hasFailed && "(failed)",
        );
      },
    );
    fill(
      this.#consulted,
      chips.length > 0 && [el("span.hint", isLive ? "Consulting" : "Consulted"), chips],
    );
  }
}
