import { artifacts } from "../chat/artifacts.js";
import { api, path } from "../lib/api.js";
import { onReconnect } from "../lib/connection.js";
import { confirmThen } from "../lib/dialog.js";
import { $, arrange, el, fill, oncePerFrame } from "../lib/dom.js";
import { Draft } from "../lib/drafts.js";
import { duration, number, when } from "../lib/format.js";
import { figures, loadingState, notice, onClick, reporting, showError } from "../lib/parts.js";
import { pauseForm } from "../lib/pause.js";
import { follow } from "../lib/stream.js";
import { whyFailed } from "../lib/wording.js";
import { LaneView, showStatus } from "./lanes.js";
import { StepView } from "./steps.js";
import { Trace } from "./trace.js";

const address = path`runs/${new URLSearchParams(location.search).get("id") || "none"}`;
const views = new WeakMap();
const notStarted = el("li.muted.padded", "Nothing has happened yet.");
const redraw = oncePerFrame(draw);
const sender = $("#send");
const unsent = new Draft(sender, address);

let trace = null;
let following = null;
let chosen = null;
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
onClick("#retry", retry);
sender.addEventListener("submit", reporting(send));
onReconnect(() => $("#run").hidden && load());
setInterval(() => trace && !trace.endedAt && redraw(), 500);
setInterval(() => trace?.mayBeQueued && !document.hidden && readAgain(trace), 2000);
load();

async function load() {
  fill($("#state"), loadingState());
  try {
    const run = await api.get(address);
    [trace, chosen] = [new Trace(run), null];
    $("#name").textContent = trace.nameOf(run.agent);
    $("#conversation").hidden = !run.conversationId;
    $("#conversation").href = path`chat?id=${run.conversationId}`;
    fill(
      $("#about"),
      "Started ",
      when(run.createdAt),
      run.startedBy && ` by ${run.startedBy}`,
      " · ",
      el("code", run.id),
    );
    listen();
  } catch (error) {
    fail(error);
  }
}

/** The stream reports whatever keeps this from being read. */
async function readAgain(shown) {
  shown.run = await api.get(address).catch(() => shown.run);
}

function fail(error) {
  following?.abort();
  trace = null;
  $("#run").hidden = true;
  showError($("#state"), error, load);
}

/** A waiting run's stream ends, so after an answer this opens it again without the usual delay. */
function listen() {
  if (!trace) return;
  following?.abort();
  following = new AbortController();
  const onEvent = (signal) => {
    trace.add(signal);
    clockOffset = Math.max(clockOffset, Date.parse(signal.time) - Date.now());
    redraw();
    if (["run.waiting", "run.finished"].includes(signal.type)) showResults(trace);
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
  const { status, usage, startedAt, endedAt, run } = trace;
  const elapsed = (endedAt ?? Date.now() + clockOffset) - startedAt;
  fill($("#state"));
  $("#run").hidden = false;
  $("#cancel").hidden = Boolean(endedAt);
  // A chat's run is continued in its chat, and one of the host's only by the host.
  $("#retry").hidden = !run.startedBy || status !== "failed";
  sender.hidden = !run.startedBy || Boolean(endedAt);
  sender.elements.text.placeholder = `A message to ${addressee()?.name ?? "the agent in charge"}`;
  sender.elements.text.ariaLabel = sender.elements.text.placeholder;
  showStatus($("#status"), status);
  const tiles = figures([
    ["Duration", duration(elapsed)],
    ["Cost", usage.dollars],
    ["Model requests", number(usage.requests)],
    ["Tokens in", number(usage.inputTokens)],
    ["Tokens out", number(usage.outputTokens)],
    ["Tool calls", number(trace.toolCalls)],
    ["Restarts", number(trace.restarts)],
  ]);
  fill($("#figures"), tiles);
  arrange($("#attention"), [...problems(), ...[...trace.pauses.values()].map(showPause)]);
  const laneView = (lane) => viewOf(lane, () => new LaneView(lane, () => choose(lane)));
  const showLane = (lane) => laneView(lane).show(lane, trace, elapsed, lane === chosen);
  arrange($("#tree"), [...trace.tree()].map(showLane));
  const steps = trace.steps.filter(({ lane }) => !chosen || lane === chosen);
  const rows = steps.map((step) => viewOf(step, () => new StepView()).show(step, startedAt));
  arrange($("#timeline"), rows.length ? rows : [notStarted]);
}

function* problems() {
  const { status, error, warnings } = trace;
  if (status === "failed") yield viewOf(error, () => notice("danger", whyFailed(error)));
  for (const each of warnings) yield viewOf(each, () => notice("warn", whyFailed(each)));
}

function showPause(pause) {
  const { name } = trace.lanes.get(pause.agentPath);
  return viewOf(pause, () =>
    pause.isDecided
      ? notice("info", `Decided. ${name} goes on once the other work has stopped.`)
      : pauseForm(pause, name, answer),
  );
}

async function showResults(shown) {
  try {
    const { items } = await api.list(`${address}/artifacts`);
    fill($("#files"), artifacts(address, items, shown.sources));
  } catch (error) {
    showError($("#files"), error, () => showResults(shown));
  }
  $("#results").hidden = !$("#files").childElementCount;
}

function choose(lane) {
  chosen = chosen === lane ? null : lane;
  draw();
}

/** The agent that is chosen in the tree, if it can still read a message. */
const addressee = () => (chosen && !chosen.endedAt ? chosen : null);

async function send() {
  const { text } = sender.elements;
  if (sender.ariaBusy) return;
  sender.ariaBusy = text.readOnly = true;
  try {
    await api.post(`${address}/messages`, { text: text.value, agentPath: addressee()?.path });
    unsent.revert();
    listen();
  } finally {
    sender.ariaBusy = null;
    text.readOnly = false;
  }
}

async function retry() {
  const { id } = await api.post(`${address}/retry`);
  location.assign(path`run?id=${id}`);
}

async function answer(fields) {
  await api.post(`${address}/answer`, fields);
  trace?.decide(fields.pauseId);
  redraw();
  if (document.activeElement === document.body) $("#main").focus({ preventScroll: true });
  listen();
}
