import { api, path, session } from "../lib/api.js";
import { confirmThen, openForm } from "../lib/dialog.js";
import { $, el, fillOptions } from "../lib/dom.js";
import { actionButton, afterChange, facts, runLink } from "../lib/entries.js";
import { when } from "../lib/format.js";
import { keepListed } from "../lib/load.js";
import { emptyState, notice, onClick } from "../lib/parts.js";
import { agentName, plainly } from "../lib/wording.js";
import { inWords } from "./cron.js";

const EXAMPLES = ["0 * * * *", "0 9 * * *", "0 9 * * MON-FRI", "0 9 * * MON", "0 9 1 * *"];

const dialog = $("#schedule");
const read = (wanted) => api.list("schedules", { wanted });
const reload = session.isAdmin && keepListed($("#schedules"), read, draw, { every: 5000 });

if (session.isAdmin) prepareForm();

function prepareForm() {
  const { cron } = $("form", dialog).elements;
  const hint = $("#schedule-cron-hint");
  const format = hint.textContent;
  cron.oninput = cron.onchange = () => (hint.textContent = inWords(cron.value) ?? format);
  fillOptions($("#times"), EXAMPLES, inWords);
  fillOptions($("#zones"), ["UTC", ...Intl.supportedValuesOf("timeZone")]);
  onClick("#add", () => edit(null));
}

function draw({ items }) {
  const text = "Have an agent do something every hour, day or week.";
  return items.length
    ? items.map(entry)
    : el("div.card", emptyState("clock", "No schedules yet", text));
}

function entry(schedule) {
  const { id, agent, prompt, cron, timezone, nextAt, lastAt, lastRunId, lastError } = schedule;
  return el(
    "article.card.entry",
    { "aria-label": id },
    el(
      "header",
      el("h2", id),
      facts(agentName(agent), inWords(cron) ?? el("code", cron), timezone),
    ),
    el("p.clamp", prompt),
    lastError && notice("warn", `It could not start last time: ${plainly(lastError)}`),
    el(
      "footer.row.wrap",
      facts(
        ["Next ", when(nextAt)],
        lastAt && ["Last ", when(lastAt)],
        lastRunId && runLink(lastRunId),
      ),
      el(
        "div.row",
        actionButton("Edit", id, () => edit(schedule)),
        actionButton("Delete", id, () => remove(id), "button.button.quiet.small"),
      ),
    ),
  );
}

/** With no schedule, add one. */
async function edit(schedule) {
  const { items } = await api.list("definitions");
  if (!items.length) throw new Error("This server offers no agents to run directly.");
  const { id, agent } = $("form", dialog).elements;
  const names = items.map(({ name }) => name);
  fillOptions(agent, names, agentName);
  id.readOnly = Boolean(schedule);
  $("[data-replaces]", dialog).hidden = !schedule;
  const record = schedule ?? { timezone: Intl.DateTimeFormat().resolvedOptions().timeZone };
  const title = schedule ? `Edit ${schedule.id}` : "New schedule";
  openForm(dialog, title, (draft) => save(draft, schedule), { record });
}

/** The API replaces a schedule whole, so this first looks at what it would replace. */
async function save(draft, edited) {
  const { values, edits } = draft;
  const stored = (await read()).items.find((each) => each.id === values.id);
  if (stored && !edited) throw new Error(`There is already a schedule named ${values.id}.`);
  if (stored) draft.rebase(stored);
  const merged = { ...values, ...stored, ...edits };
  const body = Object.fromEntries(Object.keys(values).map((name) => [name, merged[name]]));
  await afterChange(api.post("schedules", body), reload, `Saved ${values.id}.`);
}

function remove(id) {
  const text = "It starts no more runs. One that is under way goes on.";
  confirmThen({ title: `Delete ${id}?`, text, action: "Delete" }, () =>
    afterChange(api.delete(path`schedules/${id}`), reload, `Deleted ${id}.`),
  );
}
