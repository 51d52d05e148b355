// A run as a fold over its signals: a lane for each agent, and the steps in order.

/** Each process that takes a run up numbers its signals from a multiple of this. */
const CLAIM_SPAN = 1e9;
/** These are not recorded, so nothing that must look the same after a reload may rest on them. */
const LIVE_ONLY = /^(model\.(?!replied)|agent\.|run\.gap)/;

export class Trace {
  lanes = new Map();
  steps = [];
  pauses = new Map();
  usage = { requests: 0, inputTokens: 0, outputTokens: 0 };
  toolCalls = 0;
  /** The sequence of the last signal. */
  sequence = 0;
  startedAt = null;
  endedAt = null;
  error = null;
  #calls = new Map();
  #asked = new Map();
  #replies = new Map();
  #lastRecordedAt = null;
  #loaded;

  /** `run` is what the API said of it just before the first signal was asked for. */
  constructor(run) {
    this.status = run.status === "queued" ? "queued" : "running";
    this.#loaded = run;
  }

  add({ type, time, agentPath: path, sequence, data }) {
    const at = Date.parse(time);
    const step = (kind, fields = {}) => {
      this.steps.push({ kind, at, path, version: 0, ...fields });
      return this.steps.at(-1);
    };
    this.startedAt ??= at;
    const claims = Math.floor(sequence / CLAIM_SPAN) - Math.floor(this.sequence / CLAIM_SPAN);
    // A run that waited was taken up once without having been interrupted.
    const interruptions = this.lanes.size ? claims - (this.status === "waiting" ? 1 : 0) : 0;
    for (let count = 0; count < interruptions; count++) {
      this.#dropDrafts();
      step("resumed", { path: null, at: this.#lastRecordedAt });
    }
    if (!LIVE_ONLY.test(type)) this.#lastRecordedAt = at;
    // A conversation is recorded before it has its worker.
    if (this.status === "waiting" || (path && type !== "conversation.started"))
      this.status = "running";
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
    handle?.call(this, event, data, { at, path, sequence, step, lane: this.lanes.get(path) });
  }

  get restarts() {
    return this.steps.filter(({ kind }) => kind === "resumed" || kind === "restarted").length;
  }

  /** Each lane, followed by those that it delegated to. */
  *tree(lanes = [...this.lanes.values()].filter((lane) => !lane.depth)) {
    for (const lane of lanes) {
      yield lane;
      yield* this.tree(lane.children);
    }
  }

  #run(event, data, { at }) {
    if (event !== "waiting" && event !== "finished") return;
    Object.assign(this, {
      status: data.status,
      error: data.error,
      endedAt: event === "finished" ? at : null,
    });
    if (event === "waiting") return;
    this.pauses.clear();
    this.#dropDrafts();
    for (const lane of this.lanes.values())
      if (!lane.endedAt) Object.assign(lane, { status: data.status, endedAt: at });
  }

  #conversation(event, data, { at, path, step, lane }) {
    if (event === "started") {
      const parent = this.lanes.get(data.parent);
      const name = path.split("/").at(-1);
      const depth = parent ? parent.depth + 1 : 0;
      this.lanes.set(path, {
        path,
        name,
        depth,
        children: [],
        status: "running",
        startedAt: at,
        endedAt: null,
        tokens: 0,
        todos: [],
      });
      parent?.children.push(this.lanes.get(path));
      step("prompt", { text: data.prompt, from: parent?.name });
    } else if (event === "finished") {
      Object.assign(lane, { status: data.status, endedAt: at });
      if (data.status !== "completed") step("ended", data);
    } else {
      step(event, data);
    }
  }

  #model(event, data, { at, path, step, lane }) {
    const draft = this.#replies.get(path);
    if (event === "delta") {
      const reply = draft ?? step("reply", { text: "" });
      this.#replies.set(path, reply);
      change(reply, { text: reply.text + data.text });
    } else if (event === "replied") {
      // It takes the place and the time at which it was recorded, as it would after a reload.
      this.#dropDrafts(path);
      this.steps.push(draft ?? { kind: "reply", path, version: 0 });
      change(this.steps.at(-1), { ...data, at });
      for (const call of data.toolCalls) this.#asked.set(`${path} ${call.callId}`, call);
      lane.tokens += data.usage.totalTokens;
      for (const name of Object.keys(this.usage)) this.usage[name] += data.usage[name];
    } else if (["requested", "reset", "retry"].includes(event)) {
      this.#dropDrafts(path);
      if (event === "retry") step("retry", { ...data, kind: "retry", reason: data.kind });
    }
  }

  #tool(event, data, { at, path, step, lane }) {
    const key = `${path} ${data.callId}`;
    lane.status = event === "waiting" ? "waiting" : "running";
    if (event === "waiting") return;
    if (!this.#calls.has(key)) this.#calls.set(key, step("tool", this.#asked.get(key)));
    this.toolCalls = this.#calls.size;
    change(this.#calls.get(key), { ...data, endedAt: event === "finished" ? at : null });
    const { tool, outcome, arguments: given } = this.#calls.get(key);
    if (tool === "TodoWrite" && outcome === "ok" && Array.isArray(given?.todos))
      lane.todos = given.todos;
  }

  #pause(event, data, { sequence, step, lane }) {
    if (event === "opened") {
      const { lastEventId, pauses } = this.#loaded;
      const isOpen = sequence > lastEventId || pauses.some(({ id }) => id === data.pause.id);
      this.pauses.set(data.pause.id, data.pause);
      if (!isOpen) this.decide(data.pause.id);
    } else this.pauses.delete(data.pauseId);
    if (lane && !lane.endedAt) lane.status = event === "opened" ? "waiting" : "running";
    step(event, data);
  }

  /** An answer reaches the journal only when the agent takes it up, which may be much later. */
  decide(pauseId) {
    const pause = this.pauses.get(pauseId);
    if (pause) this.pauses.set(pauseId, { ...pause, isDecided: true });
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
