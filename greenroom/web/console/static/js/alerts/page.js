import { api, path } from "../lib/api.js";
import { openForm } from "../lib/dialog.js";
import { disclosure } from "../lib/disclosure.js";
import { $, el } from "../lib/dom.js";
import { actionButton, afterChange, causes, facts } from "../lib/entries.js";
import { filterBy } from "../lib/filters.js";
import { DAY, counted, label, when } from "../lib/format.js";
import { keepListed } from "../lib/load.js";
import { markdown } from "../lib/markdown.js";
import { badge, emptyState, onClick, toneOf } from "../lib/parts.js";
import { plainly } from "../lib/wording.js";
import { reloadUnread } from "./unread.js";

const filter = filterBy($("#status"), () => reloadList.fromStart());
const reloadList = keepListed($("#alerts"), read, draw, { every: 5000 });
const reload = () => Promise.all([reloadList(), reloadUnread()]);

onClick("#settings", editSettings);

async function read(wanted) {
  const status = filter.value === "all" ? null : filter.value;
  return { status, ...(await api.list("alerts", { wanted, status })) };
}

function draw({ status, items }) {
  reloadUnread();
  if (items.length) return items.map(entry);
  const title = status ? `No ${status === "open" ? "unread" : status} alerts` : "No alerts yet";
  const text = "Your data is checked after each import, and every night.";
  return el("div.card", emptyState("bell", title, text));
}

function entry(alert, index) {
  const { id, status, severity, timesWorsened, chain } = alert;
  return el(
    "article.card.entry",
    { "aria-label": alert.subject },
    el(
      "header.row.wrap",
      badge(status === "closed" ? "plain" : toneOf(severity), label(severity)),
      facts(
        label(alert.kind),
        when(alert.createdAt),
        timesWorsened > 0 && `Worsened ${counted(timesWorsened, "time")}`,
      ),
    ),
    el("p.headline", alert.message),
    chain.length > 0 && disclosure(`why ${id}`, "Causes", () => causes(chain), { open: !index }),
    alert.advice && advice(alert.advice),
    el("footer.row.wrap", facts(standing(alert)), status !== "closed" && actions(alert)),
  );
}

function advice({ status, text }) {
  if (status === "given") return el("div.advice", el("p.label", "Advice"), markdown(text));
  if (status === "pending") return el("p.hint", "Advice is being written.");
  return el("p.hint", `No advice: ${plainly(text)}`);
}

function standing({ status, handledBy, snoozedUntil, updatedAt }) {
  if (status === "open") return "Unread";
  if (status === "closed") return ["Closed ", when(updatedAt), ", when the problem cleared"];
  return [
    label(status),
    handledBy && ` by ${handledBy}`,
    snoozedUntil && [" until ", when(snoozedUntil)],
  ];
}

function actions({ id, status, subject }) {
  const post = (verb, done, body) =>
    afterChange(api.post(path`alerts/${id}/${verb}`, body), reload, done);
  const snooze = ({ values: { days } }) =>
    post("snooze", "Snoozed.", { until: new Date(Date.now() + days * DAY) });
  return el(
    "div.row",
    status !== "acknowledged" &&
      actionButton("Acknowledge", id, () =>
        post("acknowledge", "Acknowledged. It comes back if it gets worse."),
      ),
    actionButton("Snooze", id, () => openForm($("#snoozer"), `Snooze ${subject}`, snooze)),
    status !== "dismissed" &&
      actionButton("Dismiss", id, () =>
        post("dismiss", "Dismissed. It stays quiet even if it gets worse."),
      ),
  );
}

async function editSettings() {
  async function save(draft) {
    const { edits } = draft;
    draft.rebase(await api.get("settings"));
    await afterChange(api.put("settings", edits), reload, "Saved the settings.");
  }
  openForm($("#settings-dialog"), "Settings", save, { record: await api.get("settings") });
}
