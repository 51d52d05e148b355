// A question or an approval, answered where it appears.

import { session } from "./api.js";
import { el, fill, icon } from "./dom.js";
import { Draft } from "./drafts.js";
import { pretty } from "./format.js";
import { notice } from "./parts.js";

/** `post` sends the answer's fields to the API. */
export function pauseForm(pause, asker, post) {
  const isQuestion = pause.kind === "question";
  const name = isQuestion ? "Your answer" : "Reason, if you deny it";
  const input = el("input.input", {
    name: "text",
    "aria-label": name,
    placeholder: name,
    required: isQuestion,
    pattern: isQuestion && ".*\\S.*",
    autocomplete: "off",
  });
  const problem = el("div", { hidden: true });

  async function send(answer) {
    const focused = document.activeElement;
    controls.disabled = problem.hidden = true;
    try {
      await post({ pauseId: pause.id, ...answer });
      draft.end();
    } catch (error) {
      controls.disabled = false;
      focused.focus();
      fill(problem, notice("danger", error.message)).hidden = false;
    }
  }

  const button = (style, text, onclick) => el(style, { onclick }, text);
  const approve = () => send({ approve: true });
  const deny = () => send({ approve: false, text: input.value.trim() || null });
  // An approval has no submit button, so that Enter in the reason never approves.
  const buttons = isQuestion
    ? [
        el("button.button.primary", { type: "submit" }, "Answer"),
        button("button.button", "Skip", () => send({ approve: false })),
      ]
    : [
        session.isAdmin && button("button.button.primary", "Approve", approve),
        button("button.button", "Deny", deny),
      ];
  const controls = el("fieldset.row.wrap", input, el("div.row", buttons));
  const title = isQuestion ? `${asker} asks` : `${asker} wants to run ${pause.tool}`;
  const onsubmit = () => isQuestion && send({ text: input.value });
  const form = el(
    "form.pause.stack",
    { "aria-label": title, onsubmit },
    el("p.row.label", icon(isQuestion ? "question" : "shield"), el("span.grow", title)),
    isQuestion
      ? el("p.verbatim", pause.arguments.question)
      : el("pre.code", pretty(pause.arguments)),
    controls,
    !isQuestion && !session.isAdmin && el("p.hint", "Only an admin can approve it."),
    problem,
  );
  const draft = new Draft(form, `pause ${pause.id}`);
  return form;
}
