// How each step of a run looks on the timeline.

import { $, arrange, el, fill, icon } from "../lib/dom.js";
import { runLink } from "../lib/entries.js";
import { counted, dotted, duration, pretty } from "../lib/format.js";
import { setMarkdown } from "../lib/markdown.js";
import { badge, statusBadge, toneOf } from "../lib/parts.js";
import { Thinking } from "../lib/thinking.js";
import { Usage } from "../lib/usage.js";
import { whyFailed, whyRetrying } from "../lib/wording.js";

const words = (text) => text && el("p.verbatim", text);
const folded = (summary, ...children) => el("details", el("summary", summary), children);

function spent(model, usage) {
  const { cost, dollars } = new Usage().add(usage);
  const text = dotted(model, counted(usage.totalTokens, "token"), cost !== null && dollars);
  return el("span.hint", text);
}

/** By kind of step: its icon, tone, what follows the agent's name, and what goes below. */
const LOOKS = {
  prompt: ({ text, lane }) => [
    "branch",
    "plain",
    lane.parent ? `was asked by ${lane.parent.name}` : "was asked",
    words(text),
  ],
  continued: ({ lane }) => [
    "switch",
    "plain",
    lane.continues.agent === lane.agent
      ? "went on for a late message"
      : "took the conversation over",
  ],
  handed_off: ({ to }) => ["switch", "plain", `handed the conversation to ${to}`],
  message: ({ lane, text, by, isRead, isLost }) => [
    "send",
    isLost ? "warn" : "info",
    [
      `${lane ? "got a message" : "A message came"}${by ? ` from ${by}` : ""}`,
      !isRead && (isLost ? badge("warn", "Never read") : badge("plain", "Not read yet")),
    ],
    words(text),
  ],
  reply: ({ text, model, usage }) =>
    usage
      ? ["chat", "good", [text ? "replied" : "chose tools", spent(model, usage)]]
      : ["chat", "info", text ? "is writing" : "is thinking"],
  tool: ({ tool, arguments: given, outcome = "running", text, at, endedAt, isInBackground }) => [
    "tool",
    toneOf(outcome),
    [
      "called",
      el("code", tool),
      isInBackground && el("span", "in the background"),
      outcome !== "ok" && statusBadge(outcome),
      endedAt && el("span.hint", duration(endedAt - at)),
    ],
    folded(
      "Arguments and result",
      given && el("pre.code", pretty(given)),
      text && el("pre.code", text),
    ),
  ],
  opened: ({ pause }) =>
    pause.kind === "question"
      ? ["question", "warn", "asked a question", words(pause.arguments.question)]
      : ["shield", "warn", ["asked for approval of", el("code", pause.tool)]],
  answered: ({ decision, by, text }) => [
    "people",
    toneOf(decision),
    decision === "expired" ? "got no answer in time" : `was ${decision}${by ? ` by ${by}` : ""}`,
    words(text),
  ],
  ended: ({ status, error }) =>
    status === "failed"
      ? [
          "alert",
          "danger",
          "failed",
          [words(whyFailed(error)), error && folded("Details", el("pre.code", error.message))],
        ]
      : ["stop", "plain", "was cancelled"],
  compacted: ({ dropped }) => [
    "restart",
    "plain",
    `dropped ${counted(dropped, "old message")} to fit the context`,
  ],
  summarised: ({ text, usage }) => [
    "restart",
    "plain",
    ["summarised its earlier messages to fit the context", spent(null, usage)],
    folded("Summary", words(text)),
  ],
  output_rejected: ({ feedback }) => [
    "alert",
    "warn",
    "was asked to mend its answer",
    words(feedback),
  ],
  retry: ({ reason, wait }) => [
    "restart",
    "warn",
    `will ask the model in ${duration(wait * 1000)}`,
    words(whyRetrying(reason)),
  ],
  crashed: () => ["alert", "danger", "crashed"],
  restarted: () => ["restart", "warn", "was restarted by its supervisor"],
  recovered: () => ["restart", "warn", "The run had been interrupted, and went on from here"],
  retried: ({ retryOf }) => [
    "restart",
    "plain",
    ["This continues ", runLink(retryOf, "a run that failed")],
    words("It begins with that run's good steps, which are not done or paid for again."),
  ],
};

export class StepView {
  #time = el("span.number");
  #mark = el("span.step-icon");
  #line = el("p.step-line");
  #body = el("div.stack");
  element = el("li.step", this.#time, this.#mark, this.#body);
  #version = null;
  #reply = null;

  show(step, startedAt) {
    if (step.version === this.#version) return this.element;
    this.#version = step.version;
    const [picture, tone, action, detail] = LOOKS[step.kind]?.(step) ?? [
      "pulse",
      "plain",
      step.kind,
    ];
    this.#time.textContent = duration(step.at - startedAt);
    fill(this.#mark, icon(picture)).dataset.tone = tone;
    fill(this.#line, step.lane && el("span.label", step.lane.name), " ", action);
    if (step.kind === "reply") this.#showReply(step);
    else this.#showDetail(detail);
    return this.element;
  }

  #showReply({ reasoning, text }) {
    const { thinking, words } = (this.#reply ??= {
      thinking: new Thinking(),
      words: el("div.markdown"),
    });
    arrange(this.#body, [
      this.#line,
      thinking.show(reasoning),
      ...(text ? [setMarkdown(words, text)] : []),
    ]);
  }

  /** A call's details stay open, and keep the keyboard, when its result arrives. */
  #showDetail(detail) {
    const before = $("details", this.#body);
    const hadFocus = before?.contains(document.activeElement);
    fill(this.#body, this.#line, detail || null);
    if (before?.open) $("details", this.#body).open = true;
    if (hadFocus) $("summary", this.#body).focus({ preventScroll: true });
  }
}
