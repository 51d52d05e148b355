// Completing @mentions in a text area, names with spaces included.

import { el, fill } from "../lib/dom.js";
import { avatar, kindBadge } from "../lib/parts.js";

export const folded = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("’", "'").toLowerCase();

export function completeMentions(input, list, candidates) {
  let matches = [];
  let chosen = 0;
  let start = 0;

  function search() {
    // An @ that follows a letter is part of an address.
    const typed = input.value
      .slice(0, input.selectionStart)
      .match(/(?<![\p{L}\p{N}])@([^@\n]{0,100})$/u);
    const begins = (agent) => ` ${folded(agent.name)}`.includes(` ${folded(typed[1])}`);
    start = typed?.index;
    show(typed ? candidates().filter(begins) : [], 0);
  }

  function show(agents, index) {
    [matches, chosen] = [agents, index];
    fill(list, matches.map(option)).hidden = !matches.length;
    const active = list.children[chosen];
    if (active) input.setAttribute("aria-activedescendant", active.id);
    else input.removeAttribute("aria-activedescendant");
    active?.scrollIntoView({ block: "nearest" });
  }

  function option(agent, index) {
    const attributes = {
      role: "option",
      id: `${list.id}-${index}`,
      "aria-selected": String(index === chosen),
    };
    return el(
      "li.row",
      { ...attributes, onclick: () => accept(agent) },
      avatar(agent, "tiny"),
      el("span.grow.clip", agent.name),
      kindBadge(agent.agentType),
    );
  }

  function accept(agent) {
    input.setRangeText(`@${agent.name} `, start, input.selectionStart, "end");
    show([], 0);
  }

  input.addEventListener("input", search);
  input.addEventListener("click", search);
  input.addEventListener("blur", () => show([], 0));
  input.addEventListener(
    "keyup",
    ({ key }) => ["ArrowLeft", "ArrowRight", "Home", "End"].includes(key) && search(),
  );
  list.addEventListener("mousedown", (event) => event.preventDefault()); // The text area keeps the focus.
  input.addEventListener("keydown", (event) => {
    if (!matches.length || event.isComposing || event.shiftKey) return;
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    if (step !== undefined) show(matches, (chosen + step) % matches.length);
    else if (event.key === "Enter" || event.key === "Tab") accept(matches[chosen]);
    else if (event.key === "Escape") show([], 0);
    else return;
    event.preventDefault();
  });
}
