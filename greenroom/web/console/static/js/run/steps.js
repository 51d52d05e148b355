// How each step of a run looks on the timeline.

import { $, el, icon, refill } from "../lib/dom.js";
import { counted, duration, pretty } from "../lib/format.js";
import { setMarkdown } from "../lib/markdown.js";
import { statusBadge, toneOf } from "../lib/parts.js";

const words = (text) => text && el("p.verbatim", text);

/** By kind of step: its icon, tone, what follows the agent's name, and what goes below. */
const LOOKS = {
  prompt: ({ text, from }) => [
    "branch",
    "plain",
    from ? `was asked by ${from}` : "was asked",
    words(text),
  ],
  reply: ({ text, model, usage }) => [
    "chat",
    usage ? "good" : "info",
    usage
      ? [
          text ? "replied" : "chose tools",
          el("span.hint", `${model} · ${counted(usage.totalTokens, "token")}`),
        ]
      : "is writing",
  ],
  tool: ({ tool, arguments: given, outcome = "running", text, at, endedAt }) => [
    "tool",
    toneOf(outcome),
    [
      "called",
      el("code", tool),
      outcome !== "ok" && statusBadge(outcome),
      endedAt && el("span.hint", duration(endedAt - at)),
    ],
    el(
      "details",
      el("summary", { "data-key": "details" }, "Arguments and result"),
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
      ? ["alert", "danger", "failed", words(error?.message)]
      : ["stop", "plain", "was cancelled"],
  compacted: ({ dropped }) => [
    "restart",
    "plain",
    `dropped ${counted(dropped, "old message")} to fit the context`,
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
    `will ask the model again in ${duration(wait * 1000)}`,
    words(reason === "rate_limited" ? "The provider asked it to slow down." : "The request failed."),
  ],
  crashed: () => ["alert", "danger", "crashed"],
  restarted: () => ["restart", "warn", "was restarted by its supervisor"],
  resumed: () => ["restart", "warn", "The run was interrupted after this, and continued from its journal"],
};

export class StepView {
  element = el("li.step");
  #version = null;
  #text = el("div.markdown");

  show(step, startedAt) {
    if (step.version === this.#version) return this.element;
    this.#version = step.version;
    const [picture, tone, action, detail] = LOOKS[step.kind]?.(step) ?? [
      "pulse",
      "plain",
      step.kind,
    ];
    if ($("details[open]", this.element)) detail.open = true;
    const hasText = step.kind === "reply" && step.text !== "";
    refill(
      this.element,
      el("span.number", duration(step.at - startedAt)),
      el("span.step-icon", { "data-tone": tone }, icon(picture)),
      el(
        "div.stack",
        el("p.row.wrap", step.path && el("span.label", step.path.split("/").at(-1)), " ", action),
        hasText ? setMarkdown(this.#text, step.text) : detail || null,
      ),
    );
    return this.element;
  }
}
