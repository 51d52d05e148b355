import { api, path } from "../lib/api.js";
import { openForm } from "../lib/dialog.js";
import { $, el, fillOptions, refill } from "../lib/dom.js";
import { filterBy } from "../lib/filters.js";
import { duration, number, when } from "../lib/format.js";
import { keepLoaded } from "../lib/load.js";
import { emptyState, moreButton, onClick, statusBadge, table } from "../lib/parts.js";
import { Usage } from "../lib/usage.js";
import { agentName, whyFailed, whyRetrying } from "../lib/wording.js";

const PAGE_SIZE = 50;
const ENDED = ["completed", "failed", "cancelled"];

// The filters are in the address, and the place in the list is in the history entry.
const filter = filterBy($("#status"), () => showUpTo(PAGE_SIZE));
const search = filterBy($("#search"), () => showUpTo(PAGE_SIZE));
let { wanted = PAGE_SIZE, scrolled = null } = history.state ?? {};

const filters = () => ({ status: filter.value, q: search.value.trim() });
let latest = null;

/** A search may read every run, so it is not repeated with each refresh. */
async function read() {
  const asked = { wanted, ...filters() };
  const key = JSON.stringify(asked);
  if (!asked.q || latest?.key !== key)
    latest = { key, ...asked, ...(await api.list("runs", asked)) };
  return latest;
}
const reload = keepLoaded($("#runs"), read, show, { every: 2000 });
const scrollers = [$("#runs"), $("#main"), document.scrollingElement];

function remember() {
  history.replaceState({ wanted, scrolled: scrollers.map((each) => each.scrollTop) }, "");
}

function showUpTo(count) {
  wanted = count;
  remember();
  reload();
}

for (const event of ["scrollend", "click"]) addEventListener(event, remember, { capture: true });

onClick("#start", startRun);

async function startRun() {
  const { items } = await api.list("definitions");
  if (!items.length)
    throw new Error("This server offers no agents to run directly. Use the chat instead.");
  const { agent, prompt } = $("#starter form").elements;
  const names = items.map(({ name }) => name);
  fillOptions(agent, names, agentName);
  agent.onchange = () =>
    ($("#starter-agent-hint").textContent = items[agent.selectedIndex].description);
  agent.onchange();
  openForm($("#starter"), "New run", async () => {
    const { id } = await api.post("runs", { agent: agent.value, prompt: prompt.value });
    location.assign(path`run?id=${id}`);
  });
}

function show({ status, q, items, nextCursor }) {
  if (!items.length) return refill($("#runs"), noRuns(status, q));
  const headings = [
    "Agent",
    "Status",
    el("th.muted.wide-only", "Started"),
    el("th.number.wide-only", "Duration"),
    el("th.number.wide-only", "Tokens"),
    el("th.number.wide-only", "Cost"),
  ];
  const more = nextCursor && moreButton(() => showUpTo(wanted + PAGE_SIZE));
  refill($("#runs"), el("div.run-list", table("Runs", headings, items.map(row))), more);
  scrolled?.forEach((top, index) => (scrollers[index].scrollTop = top));
  scrolled = null;
}

function noRuns(status, q) {
  if (q) return emptyState("search", "No runs match", "Try other words, or another status.");
  if (status) return emptyState("search", `No ${status} runs`, "Try another status.");
  const start = el("a.button", { href: "chat" }, "Start a conversation");
  return emptyState("runs", "No runs yet", "Each reply in a chat is a run.", start);
}

function row(run) {
  const { id, agent, agentNames, prompt, status, output, error, usage, createdAt, updatedAt } = run;
  const gist =
    typeof output === "string"
      ? output.trim().split("\n", 1)[0].slice(0, 200).replace(/[*`#]/g, "")
      : status === "failed"
        ? whyFailed(error)
        : run.retrying && whyRetrying(run.retrying);
  return [
    [
      el("a", { href: path`run?id=${id}`, "data-key": id }, agentName(agent, agentNames)),
      prompt && el("p.clip", { title: prompt }, prompt),
      gist && el("p.hint.clip", gist),
    ],
    statusBadge(run.retrying ? "retrying" : status),
    when(createdAt),
    ENDED.includes(status) && duration(Date.parse(updatedAt) - Date.parse(createdAt)),
    usage && number(usage.totalTokens),
    usage && new Usage().add(usage).dollars,
  ];
}
