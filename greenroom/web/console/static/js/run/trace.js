// A run as a fold over its signals: a lane for each agent, and the steps in order.

import { Usage } from "../lib/usage.js";
import { agentName } from "../lib/wording.js";

/** Each process that takes a run up numbers its signals from a multiple of this. */
const CLAIM_SPAN = 1e9;
/** Only an agent that has its worker sends these. */
const AT_WORK = /^(model|tool)\./;

export class Trace {
  lanes = new Map();
  steps = [];
  pauses = new Map();
  usage = new Usage();
  toolCalls = 0;
  /** The sequence of the last signal. */
  sequence = 0;
  startedAt = null;
  endedAt = null;
  error = null;
  warnings = [];
  /** What the API last said of the run. It knows two things that no signal does. */
  run;
  #status = "running";
  #lastWork = 0;
  #calls = new Map();
  #asked = new Map();
  #replies = new Map();
  #messages = new Map();

  constructor(run) {
    this.run = run;
  }

  add({ type, time, agentPath: path, sequence, data }) {
    const at = Date.parse(time);
    const lane = this.lanes.get(path);
    const step = (kind, fields = {}) => {
      this.steps.push({ lane, ...fields, kind, at, version: 0 });
      return this.steps.at(-1);
    };
    this.startedAt ??= at;
    // In a run from before recoveries were recorded, only the numbers tell of one.
    const hasNewOwner = Math.floor(sequence / CLAIM_SPAN) > Math.floor(this.sequence / CLAIM_SPAN);
    if (
      type === "run.recovered" ||
      (hasNewOwner && this.lanes.size && this.#status === "running")
    ) {
      this.#dropDrafts();
      step("recovered", { lane: null });
    }
    if (this.#status === "waiting") this.#status = "running";
    if (AT_WORK.test(type)) this.#lastWork = sequence;
    this.sequence = sequence ?? this.sequence;

    const [area, event] = type.split(".");
    const handle = {
      run: this.#run,
      conversation: this.#conversation,
      model: this.#model,
      tool: this.#tool,
      pause: this.#pause,
      agent: this.#agent,
    }[area];
    handle?.call(this, event, data, { at, path, sequence, step, lane });
  }

  get status() {
    const { status, lastEventId } = this.run;
    const isQueued = status === "queued" && this.#lastWork <= lastEventId;
    if (this.#status !== "running") return this.#status;
    return isQueued ? "queued" : this.steps.at(-1)?.kind === "retry" ? "retrying" : "running";
  }

  /** No signal says that a run waits for a worker, so while this holds, `run` must be read again. */
  get mayBeQueued() {
    return (
      this.status === "queued" || (this.status === "running" && this.#lastWork < this.sequence)
    );
  }

  get restarts() {
    return this.steps.filter(({ kind }) => kind === "recovered" || kind === "restarted").length;
  }

  /** The queries that the agents' last replies rest on. */
  get sources() {
    return [...this.lanes.values()].flatMap((lane) => lane.sources);
  }

  /** Each lane, followed by those that it delegated to. */
  *tree(lanes = [...this.lanes.values()].filter((lane) => !lane.depth)) {
    for (const lane of lanes) {
      yield lane;
      yield* this.tree(lane.children);
    }
  }

  /** What people call the agent with this name in the run. */
  nameOf(handle) {
    return agentName(handle, this.run.agentNames);
  }

  /** An answer reaches the journal only when the agent takes it up, which may be much later. */
  decide(pauseId) {
    const pause = this.pauses.get(pauseId);
    if (pause) this.pauses.set(pauseId, { ...pause, isDecided: true });
  }

  #run(event, data, { at, step }) {
    if (event === "started" && data.retryOf) step("retried", data);
    if (event !== "waiting" && event !== "finished") return;
    this.#status = data.status;
    Object.assign(this, { error: data.error, warnings: data.warnings });
    if (event === "waiting") {
      // A call that ended after another had paused left its agent marked as running.
      for (const lane of this.lanes.values()) if (!lane.endedAt) lane.status = "waiting";
      return;
    }
    this.endedAt = at;
    this.pauses.clear();
    this.#dropDrafts();
    for (const lane of this.lanes.values())
      if (!lane.endedAt) Object.assign(lane, { status: data.status, endedAt: at });
    for (const unread of this.#messages.values()) change(unread, { isLost: true });
  }

  #conversation(event, data, { at, path, step, lane }) {
    if (event === "started") {
      const started = this.#addLane(path, data, at);
      step(started.continues ? "continued" : "prompt", { lane: started, text: data.prompt });
    } else if (event === "finished") {
      Object.assign(lane, { status: data.handedTo ? "handed_off" : data.status, endedAt: at });
      if (data.status !== "completed") step("ended", data);
    } else if (event === "message_received") {
      const by = this.lanes.get(data.by)?.name ?? data.by;
      this.#messages.set(data.id, step("message", { text: data.text, by }));
    } else if (event === "messages_read") {
      for (const id of data.ids.filter((each) => this.#messages.has(each))) {
        change(this.#messages.get(id), { isRead: true });
        this.#messages.delete(id);
      }
    } else if (event === "handed_off") {
      step(event, { to: this.nameOf(data.agent) });
    } else {
      if (event === "summarised") this.#charge(lane, data.usage);
      step(event, data);
    }
  }

  #addLane(path, { agent, parent: above, callId, description, continues, resumes }, at) {
    const parent = this.lanes.get(above);
    const number = path.match(/#(\d+)$/)?.[1];
    const lane = {
      path,
      agent,
      name: this.nameOf(agent) + (number ? ` (${number})` : ""),
      description,
      parent,
      callId,
      continues: this.lanes.get(continues),
      resumes: this.lanes.get(resumes),
      isInBackground: this.lanes.get(continues)?.isInBackground,
      depth: parent ? parent.depth + 1 : 0,
      children: [],
      status: "running",
      startedAt: at,
      endedAt: null,
      usage: new Usage(),
      todos: [],
      sources: [],
    };
    this.lanes.set(path, lane);
    parent?.children.push(lane);
    return lane;
  }

  #model(event, data, { at, path, step, lane }) {
    const draft = this.#replies.get(path);
    if (event === "delta" || event === "reasoning") {
      const reply = draft ?? step("reply", { text: "", reasoning: "" });
      const field = event === "delta" ? "text" : "reasoning";
      this.#replies.set(path, reply);
      change(reply, { [field]: reply[field] + data.text });
    } else if (event === "replied") {
      // It takes the place and the time at which it was recorded, as it would after a reload.
      this.#dropDrafts(path);
      this.steps.push(draft ?? { kind: "reply", lane, version: 0 });
      change(this.steps.at(-1), { ...data, at });
      for (const call of data.toolCalls) this.#asked.set(`${path} ${call.callId}`, call);
      Object.assign(lane, { sources: data.sources, status: "running" });
      this.#charge(lane, data.usage);
    } else if (event === "discarded") {
      this.#charge(lane, data.usage);
    } else if (["requested", "reset", "retry"].includes(event)) {
      this.#dropDrafts(path);
      if (event === "retry") step("retry", { reason: data.kind, wait: data.wait });
    }
  }

  #charge(lane, usage) {
    lane.usage.add(usage);
    this.usage.add(usage);
  }

  #tool(event, data, { at, path, step, lane }) {
    const key = `${path} ${data.callId}`;
    lane.status = event === "waiting" ? "waiting" : "running";
    if (event === "waiting") return;
    if (!this.#calls.has(key)) this.#calls.set(key, step("tool", this.#asked.get(key)));
    this.toolCalls = this.#calls.size;
    const call = this.#calls.get(key);
    change(call, { ...data, endedAt: event === "finished" ? at : null });
    if (event === "detached") {
      call.isInBackground = true;
      for (const child of lane.children) child.isInBackground ||= child.callId === data.callId;
    }
    if (call.tool === "TodoWrite" && call.outcome === "ok" && Array.isArray(call.arguments?.todos))
      lane.todos = call.arguments.todos;
  }

  #pause(event, data, { sequence, step, lane }) {
    if (event === "opened") {
      const { lastEventId, pauses } = this.run;
      const isOpen = sequence > lastEventId || pauses.some(({ id }) => id === data.pause.id);
      this.pauses.set(data.pause.id, data.pause);
      if (!isOpen) this.decide(data.pause.id);
    } else this.pauses.delete(data.pauseId);
    if (lane && !lane.endedAt) lane.status = event === "opened" ? "waiting" : "running";
    step(event, data);
  }

  #agent(event, _data, { step }) {
    if (event === "crashed" || event === "restarted") step(event);
  }

  /** Text that was being written, by one agent or by all, and will never be finished. */
  #dropDrafts(path = null) {
    for (const [writer, reply] of this.#replies) {
      if (path !== null && path !== writer) continue;
      this.steps.splice(this.steps.lastIndexOf(reply), 1);
      this.#replies.delete(writer);
    }
  }
}

function change(step, fields) {
  Object.assign(step, fields, { version: step.version + 1 });
}
