// A question or an approval, answered where it appears.

import { api, path } from "./api.js";
import { el, fill, icon } from "./dom.js";
import { pretty } from "./format.js";
import { notice } from "./parts.js";

export function pauseForm(runId, pause, asker) {
  const isQuestion = pause.kind === "question";
  const name = isQuestion ? "Your answer" : "Reason, if you deny it";
  const input = el("input.input", { "aria-label": name, placeholder: name, required: isQuestion, autocomplete: "off" });
  const problem = el("div", { hidden: true });

  async function send(answer) {
    controls.disabled = problem.hidden = true;
    try {
      await api.post(path`runs/${runId}/pauses/${pause.id}/answer`, answer);
    } catch (error) {
      controls.disabled = false;
      fill(problem, notice("danger", error.message)).hidden = false;
    }
  }

  const button = (style, text, answer) => el(style, { type: "button", onclick: () => send(answer()) }, text);
  // An approval has no submit button, so that Enter in the reason never approves.
  const buttons = isQuestion
    ? [el("button.button.primary", "Answer"), button("button.button", "Skip", () => ({ decision: "deny" }))]
    : [
        button("button.button.primary", "Approve", () => ({ decision: "approve" })),
        button("button.button", "Deny", () => ({ decision: "deny", text: input.value })),
      ];
  const controls = el("fieldset.row.wrap", input, buttons);
  const title = isQuestion ? `${asker} asks` : `${asker} wants to run ${pause.tool}`;
  const onsubmit = (event) => {
    event.preventDefault();
    if (isQuestion) send({ decision: "answer", text: input.value });
  };
  return el(
    "form.pause.stack",
    { "aria-label": title, onsubmit },
    el("p.row.label", icon(isQuestion ? "question" : "shield"), el("span.grow", title)),
    isQuestion ? el("p.verbatim", pause.arguments.question) : el("pre.code", pretty(pause.arguments)),
    controls,
    problem,
  );
}
