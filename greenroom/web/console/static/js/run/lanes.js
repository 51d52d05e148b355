// How each agent of a run looks in the tree: its time, its cost and its to-do list.

import { el, fill, icon } from "../lib/dom.js";
import { counted, dotted, duration } from "../lib/format.js";
import { badge, statusBadge, toneOf } from "../lib/parts.js";

const TODO_LOOKS = new Map([
  ["in_progress", ["info", "Doing"]],
  ["completed", ["good", "Done"]],
  ["cancelled", ["plain", "Dropped"]],
]);

export function showStatus(element, status) {
  if (element.dataset.status !== status) fill(element, statusBadge(status)).dataset.status = status;
}

export class LaneView {
  #status = el("span.row");
  #track = el("span.track", el("i"));
  #spent = el("span.number.hint");
  #about = el("span.hint.clip.lane-about");
  #todos = el("div.todos");
  #shownTodos = null;
  #button;

  constructor({ name, depth }, onclick) {
    const title = el("span.row", depth > 0 && icon("branch"), el("span.label.clip", name));
    const parts = [title, this.#status, this.#track, this.#spent, this.#about];
    this.#button = el("button.lane", { onclick }, parts);
    this.element = el("li", { "aria-level": depth + 1 }, this.#button, this.#todos);
    this.element.style.setProperty("--depth", depth);
  }

  show(lane, trace, elapsed, isChosen) {
    const length = (lane.endedAt ?? trace.startedAt + elapsed) - lane.startedAt;
    const { cost, dollars, totalTokens } = lane.usage;
    const status = trace.status === "queued" && !lane.endedAt ? "queued" : lane.status;
    this.#button.ariaPressed = isChosen;
    this.#button.style.setProperty("--from", (lane.startedAt - trace.startedAt) / (elapsed || 1));
    this.#button.style.setProperty("--length", length / (elapsed || 1));
    showStatus(this.#status, status);
    this.#track.dataset.tone = toneOf(status);
    write(this.#spent, duration(length), counted(totalTokens, "token"), cost !== null && dollars);
    write(this.#about, origin(lane), lane.isInBackground && "In the background", lane.description);
    if (lane.todos !== this.#shownTodos) fill(this.#todos, todoList(lane));
    this.#shownTodos = lane.todos;
    return this.element;
  }
}

/** Text that is replaced between the press and the release of a button would lose the click. */
function write(element, ...phrases) {
  const text = dotted(...phrases);
  if (element.textContent !== text) element.textContent = text;
}

function origin({ agent, continues, resumes }) {
  if (continues)
    return continues.agent === agent
      ? "Went on for a late message"
      : `Took over from ${continues.name}`;
  return resumes && `Follows up ${resumes.name}`;
}

function todoList({ name, todos }) {
  const done = todos.filter((todo) => todo?.status === "completed").length;
  const items = todos.map((todo) => {
    const [tone, label] = TODO_LOOKS.get(todo?.status) ?? ["plain", "To do"];
    return el("li.todo", badge(tone, label), el("span", String(todo?.content)));
  });
  return (
    todos.length > 0 && [
      el("p.hint", `${done} of ${todos.length} done`),
      el("ul.plain", { "aria-label": `To-do list of ${name}` }, items),
    ]
  );
}
