import { api, path } from "../lib/api.js";
import { onReconnect } from "../lib/connection.js";
import { confirmThen } from "../lib/dialog.js";
import { $, arrange, el, fill, icon, oncePerFrame } from "../lib/dom.js";
import { counted, duration, number, when } from "../lib/format.js";
import { errorState, figures, loadingState, notice, statusBadge, toneOf } from "../lib/parts.js";
import { pauseForm } from "../lib/pause.js";
import { follow } from "../lib/stream.js";
import { StepView } from "./steps.js";
import { Trace } from "./trace.js";

const TODO_LOOKS = new Map([
  ["in_progress", ["info", "Doing"]],
  ["completed", ["good", "Done"]],
  ["cancelled", ["plain", "Dropped"]],
]);

const address = path`runs/${new URLSearchParams(location.search).get("id") || "none"}`;
const views = new WeakMap();
const notStarted = el("li.muted.padded", "Nothing has happened yet.");
const redraw = oncePerFrame(draw);

let trace = null;
let following = null;
let chosenPath = null;
let clockOffset = 0;

/** What `make` returned for this part of the trace before, so that it keeps focus and what was typed. */
const viewOf = (part, make) => views.get(part) ?? views.set(part, make()).get(part);

$("#cancel").addEventListener("click", () => {
  const text = "Every agent in it stops. What its tools have already done stays done.";
  confirmThen({ title: "Cancel this run?", text, action: "Stop the run" }, async () => {
    await api.post(`${address}/cancel`);
    listen();
    return $("#main");
  });
});
onReconnect(() => $("#run").hidden && load());
setInterval(() => trace && !trace.endedAt && redraw(), 500);
load();

async function load() {
  fill($("#state"), loadingState());
  try {
    const run = await api.get(address);
    $("#name").textContent = run.agent;
    fill(
      $("#about"),
      "Started ",
      when(run.createdAt),
      run.startedBy && ` by ${run.startedBy}`,
      " · ",
      el("code", run.id),
    );
    trace = new Trace(run);
    listen();
  } catch (error) {
    fail(error);
  }
}

function fail(error) {
  following?.abort();
  trace = null;
  $("#run").hidden = true;
  fill($("#state"), errorState(error, load));
}

/** A waiting run's stream ends, so after an answer this opens it again without the usual delay. */
function listen() {
  following?.abort();
  following = new AbortController();
  const onEvent = (signal) => {
    trace.add(signal);
    clockOffset = Math.max(clockOffset, Date.parse(signal.time) - Date.now());
    redraw();
  };
  const options = {
    after: trace.sequence,
    signal: following.signal,
    onEvent,
    isOver: () => trace.endedAt,
  };
  follow(`${address}/events`, options).catch(fail);
}

function draw() {
  if (!trace) return;
  const { status, usage, startedAt, endedAt, error } = trace;
  const elapsed = (endedAt ?? Date.now() + clockOffset) - startedAt;
  fill($("#state"));
  $("#run").hidden = false;
  $("#cancel").hidden = Boolean(endedAt);
  showStatus($("#status"), status);
  const tiles = figures([
    ["Duration", duration(elapsed)],
    ["Model requests", number(usage.requests)],
    ["Tokens in", number(usage.inputTokens)],
    ["Tokens out", number(usage.outputTokens)],
    ["Tool calls", number(trace.toolCalls)],
    ["Restarts", number(trace.restarts)],
  ]);
  fill($("#figures"), tiles);

  const forms = [...trace.pauses.values()].map((pause) =>
    viewOf(pause, () =>
      pause.isDecided
        ? notice("info", `Decided. ${pause.agentPath} goes on once the other work has stopped.`)
        : pauseForm(pause, pause.agentPath, answer),
    ),
  );
  const failure =
    status === "failed"
      ? [viewOf(error, () => notice("danger", `${error.message} (${error.kind})`))]
      : [];
  arrange($("#attention"), [...failure, ...forms]);
  arrange(
    $("#tree"),
    [...trace.tree()].map((lane) => showLane(lane, elapsed)),
  );
  const planners = [...trace.tree()].filter(
    (lane) => lane.todos.length && (!chosenPath || lane.path === chosenPath),
  );
  $("#todos").hidden = !planners.length;
  arrange(
    $("#todo-lists"),
    planners.map((lane) => viewOf(lane.todos, () => todoList(lane))),
  );
  const steps = trace.steps.filter((step) => !chosenPath || step.path === chosenPath);
  const rows = steps.map((step) => viewOf(step, () => new StepView()).show(step, startedAt));
  arrange($("#timeline"), rows.length ? rows : [notStarted]);
}

async function answer(fields) {
  await api.post(`${address}/answer`, fields);
  trace?.decide(fields.pauseId);
  redraw();
  if (document.activeElement === document.body) $("#main").focus({ preventScroll: true });
  listen();
}

function showStatus(element, status) {
  if (element.dataset.status !== status) fill(element, statusBadge(status)).dataset.status = status;
}

function todoList({ name, todos }) {
  const done = todos.filter((todo) => todo?.status === "completed").length;
  const items = todos.map((todo) => {
    const [tone, label] = TODO_LOOKS.get(todo?.status) ?? ["plain", "To do"];
    const badge = el("span.badge", { "data-tone": tone }, label);
    return el("li.todo", badge, el("span", String(todo?.content)));
  });
  return el(
    "div",
    el("p.row", el("span.label.clip", name), el("span.hint", `${done} of ${todos.length} done`)),
    el("ul.plain", items),
  );
}

function showLane(lane, elapsed) {
  const item = viewOf(lane, () => laneItem(lane));
  const [button, length] = [
    item.firstChild,
    (lane.endedAt ?? trace.startedAt + elapsed) - lane.startedAt,
  ];
  const [, status, track, cost] = button.children;
  button.ariaPressed = lane.path === chosenPath;
  button.style.setProperty("--from", (lane.startedAt - trace.startedAt) / (elapsed || 1));
  button.style.setProperty("--length", length / (elapsed || 1));
  showStatus(status, trace.status === "queued" ? "queued" : lane.status);
  track.dataset.tone = toneOf(lane.status);
  cost.textContent = `${duration(length)} · ${counted(lane.tokens, "token")}`;
  return item;
}

function laneItem({ path: own, name, depth }) {
  const onclick = () => {
    chosenPath = chosenPath === own ? null : own;
    draw();
  };
  const title = el("span.row", depth > 0 && icon("branch"), el("span.label.clip", name));
  const button = el(
    "button.lane",
    { type: "button", onclick },
    title,
    el("span.row"),
    el("span.track", el("i")),
    el("span.number.hint"),
  );
  button.style.setProperty("--depth", depth);
  return el("li", { "aria-level": depth + 1 }, button);
}
