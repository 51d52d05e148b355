// One message of a conversation. A reply shows its text as that is written.

import { api, path, session } from "../lib/api.js";
import { arrange, el, fill, icon, refill } from "../lib/dom.js";
import { dotted, pretty, when } from "../lib/format.js";
import { markdown, setMarkdown } from "../lib/markdown.js";
import { avatar, badge, kindBadge, notice, reporting } from "../lib/parts.js";
import { pauseForm } from "../lib/pause.js";
import { Thinking } from "../lib/thinking.js";
import { agentName, whyFailed, whyRetrying, withoutKinds } from "../lib/wording.js";
import { artifacts } from "./artifacts.js";

export class PersonMessage {
  constructor(message, agents) {
    const mentioned = agents.filter((agent) => message.mentions.includes(agent.id));
    const by = el("p.row.hint", sender(message), when(message.createdAt));
    const bubble = el("p.bubble.verbatim", withMentions(message.message, mentioned));
    const parts = [bubble, files(message), notices(message), by];
    this.element = el("article.message.mine", el("div.stack", parts));
  }

  update() {}
}

const addressOf = (message) => path`conversations/${message.conversationId}`;
const files = (message) => artifacts(addressOf(message), message.artifacts, message.sources);
const sender = ({ senderName }) => (senderName === session.user ? "You" : senderName);
const notices = (message) => message.notices.map((text) => notice("warn", text));

/** What a person said while the reply was being written, after what the agent had said by then. */
function followUp(sent, note) {
  const by = el("p.hint", dotted(sender(sent), note));
  const own = el("div.stack.follow-up", el("p.bubble.verbatim", sent.message), by);
  return [sent.after ? markdown(sent.after) : null, own];
}

/** A question or an approval that was closed, and who closed it. */
function exchange({ kind, agent, tool, arguments: given, decision, text, by }) {
  const asker = agentName(agent);
  const outcome =
    decision === "expired" ? "Nobody answered in time" : `${by ?? "Somebody"} ${decision}`;
  return el(
    "div.exchange.stack",
    el("p.label", kind === "question" ? `${asker} asked` : `${asker} wanted to run ${tool}`),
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
  /** Of the request that the model is answering now. The stream sends them, and nothing stores them. */
  #draft = { text: "", reasoning: "", retrying: null };
  /** Of the requests that it has answered. The stream is ahead of the stored message. */
  #reasoning = "";
  #followUps = new Map();
  #consulting = new Set();
  #shown = new Map();
  #forms = new Map();
  #answered = new Set();
  #head = el("header.row");
  #consulted = el("div.chips");
  #thinking = new Thinking();
  #exchanges = el("div.stack");
  #read = el("div.stack");
  #text = el("div.markdown");
  #files = el("div.stack.results");
  #pauses = el("div.stack");
  #notes = el("div.stack");
  #unread = el("div.stack");

  constructor(message, agents) {
    this.#agents = agents;
    const speaker = agents.find((agent) => agent.id === message.agentId) ?? {
      ...message,
      name: message.senderName,
    };
    const above = [
      this.#head,
      this.#consulted,
      this.#thinking.element,
      this.#exchanges,
      this.#read,
    ];
    const parts = [...above, this.#text, this.#files, this.#pauses, this.#notes, this.#unread];
    this.element = el(
      "article.message",
      { "aria-label": message.senderName },
      avatar(speaker, "medium"),
      el("div.stack", parts),
    );
  }

  update(message) {
    this.#message = message;
    const { senderName, agentType, createdAt, runId, status } = message;
    this.element.dataset.status = status;
    this.element.ariaBusy = status === "writing"; // So a screen reader waits for the whole reply.
    refill(
      this.#head,
      el("h3.clip", senderName),
      agentType && kindBadge(agentType),
      when(createdAt),
      runId && el("a.trace", { href: path`run?id=${runId}`, "data-key": "run" }, "View run"),
    );
    if (status !== "writing") this.#reasoning = message.reasoning;
    // What a stopped reply had written stays on this page, though it is not stored.
    if (status !== "writing" && status !== "cancelled") this.#draft.reasoning = "";
    this.#reasoning ||= message.reasoning;
    this.#addFollowUps(message.followUps);
    this.#draw();
  }

  hear({ type, text, pauseId, reasoning, followUps }) {
    const draft = this.#draft;
    draft.retrying = type === "retrying" ? text : null;
    if (type === "answered") this.#answered.add(pauseId);
    else if (type === "consulting") this.#consulting.add(text);
    else if (type === "delta") draft.text += text;
    else if (type === "thinking") draft.reasoning += text;
    else if (type === "reset") draft.text = draft.reasoning = "";
    else if (type === "progress") {
      if (reasoning !== this.#reasoning) [this.#reasoning, draft.reasoning] = [reasoning, ""];
      if (followUps.some(({ after }) => after === draft.text)) draft.text = "";
      this.#addFollowUps(followUps);
    }
    this.#draw();
  }

  #addFollowUps(followUps) {
    for (const each of followUps)
      if (!this.#followUps.get(each.id)?.isRead) this.#followUps.set(each.id, each);
  }

  #draw() {
    const message = this.#message;
    const { status, senderName, answered, artifacts, sources } = message;
    const isDraft = ["writing", "waiting", "cancelled"].includes(status);
    const text = isDraft ? this.#draft.text : withoutKinds(message.message);
    const read = [...this.#followUps.values()].filter(({ isRead }) => isRead);
    const unread = [...this.#followUps.values()].filter(({ isRead }) => !isRead);
    const note = status === "writing" ? `${senderName} will read it next` : "Not answered";
    this.#thinking.show([this.#reasoning, this.#draft.reasoning].filter(Boolean).join("\n\n"));
    if (this.#isNew(this.#text, text)) setMarkdown(this.#text, text);
    this.#show(this.#exchanges, answered, () => answered.map(exchange));
    this.#show(this.#read, read, () => read.map((each) => followUp(each)));
    this.#show(this.#files, [artifacts, sources], () => files(message));
    this.#show(this.#notes, [message.revision, this.#draft.retrying], () => this.#outcome());
    this.#show(this.#unread, [unread, note], () => unread.map((each) => followUp(each, note)));
    this.#show(this.#consulted, [message.revision, this.#consulting.size], () => this.#chips());
    this.#showPauses();
  }

  /** A part is made again only when what it shows has changed, so it keeps its scroll and focus. */
  #show(part, basis, make) {
    if (this.#isNew(part, JSON.stringify(basis))) fill(part, make());
  }

  #isNew(part, basis) {
    return basis !== (this.#shown.get(part) ?? "") && Boolean(this.#shown.set(part, basis));
  }

  #outcome() {
    const { status, failures, error } = this.#message;
    const { retrying } = this.#draft;
    const doing = retrying ? `${whyRetrying(retrying)} Trying again.` : "Working";
    const onclick = reporting(() => this.#retry());
    return [
      status === "writing" &&
        el("p.row.hint", el("span.dot.pulse", { "data-tone": retrying ? "warn" : "good" }), doing),
      status === "cancelled" && el("p", badge("plain", icon("stop"), "Stopped")),
      status === "failed" && [
        notice("danger", `No answer. ${whyFailed(error)}`),
        el("p.retry", el("button.button.small", { onclick }, icon("restart"), "Retry")),
      ],
      status === "partial" &&
        failures.map((each) => notice("warn", `${agentName(each.agent)}: ${whyFailed(each)}`)),
      notices(this.#message),
    ];
  }

  async #retry() {
    this.element.closest(".thread").querySelector("textarea").focus();
    await api.post(`${addressOf(this.#message)}/retry`);
  }

  /** After one answer the reply is at work again and lists no pauses, but the other forms must stay. */
  #showPauses() {
    const { status, pauses } = this.#message;
    if (status !== "writing") {
      const form = (pause) =>
        this.#forms.get(pause.id) ??
        pauseForm(pause, agentName(pause.agent), (given) => this.#answer(given));
      this.#forms = new Map(pauses.map((pause) => [pause.id, form(pause)]));
    }
    const unanswered = [...this.#forms].filter(([id]) => !this.#answered.has(id));
    arrange(
      this.#pauses,
      unanswered.map(([, form]) => form),
    );
  }

  async #answer(given) {
    await api.post(`${addressOf(this.#message)}/answer`, given);
    this.hear({ type: "answered", pauseId: given.pauseId });
    if (document.activeElement === document.body) {
      this.element.closest(".thread")?.querySelector(".pause input, textarea").focus();
    }
  }

  #chips() {
    const { status, agentsConsulted, failures } = this.#message;
    const isLive = status === "writing";
    const names = [...new Set([...agentsConsulted, ...(isLive ? this.#consulting : [])])];
    const chips = names.map((name) => {
      const agent = this.#agents.find((each) => each.name === name) ?? { name };
      const hasFailed = failures.some((each) => each.agent === name);
      return el(
        hasFailed ? "span.chip.failed" : "span.chip",
        avatar(agent, "tiny"),
        el("span.clip", agentName(name)),
        hasFailed && "(failed)",
      );
    });
    return chips.length > 0 && [el("span.hint", isLive ? "Consulting" : "Consulted"), chips];
  }
}
