import { api, session } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { disclosure } from "../lib/disclosure.js";
import { $, el } from "../lib/dom.js";
import { actionButton, afterChange, facts, recordLink } from "../lib/entries.js";
import { filterBy } from "../lib/filters.js";
import { counted, firstOfLast, label, valueText } from "../lib/format.js";
import { keepListed } from "../lib/load.js";
import { emptyState, table } from "../lib/parts.js";
import { dayOf, trendList } from "./trends.js";

const period = filterBy($("#days"), () => reload());
const reloadTrends = keepListed($("#trends"), readTrends, drawTrends, { size: 10 });
const reloadImports = keepListed($("#imports"), readImports, drawImports, { size: 5 });
const reload = () => Promise.all([reloadTrends.fromStart(), reloadImports.fromStart()]);

function since() {
  return period.value && firstOfLast(period.value);
}

async function readTrends(wanted) {
  const { findings } = await api.page("data/trends", null, { since: since() });
  return { items: findings.slice(0, wanted), nextCursor: findings.length > wanted };
}

function drawTrends({ items }) {
  const text = "A trend shows when an import makes a problem begin, move or clear.";
  return items.length ? trendList(items) : emptyState("pulse", "Nothing has moved", text);
}

function readImports(wanted) {
  return api.list("data/changes", { wanted, since: since() });
}

function drawImports({ items }) {
  const text = "Each import that changes a record is listed here, with the old and new values.";
  return items.length ? items.map(entry) : el("div.card", emptyState("upload", "No imports", text));
}

function entry(changes, index) {
  const { number, end, by, findings, recordCount } = changes;
  const isLast = index === 0;
  return el(
    "article.card.entry",
    { "aria-label": `Import ${number}` },
    el(
      "header.row",
      el("div.grow", el("h3", dayOf(end)), facts(`Import ${number}`, by && `By ${by}`)),
      isLast && session.isAdmin && actionButton("Undo", number, () => undo(changes)),
    ),
    findings.length > 0 &&
      disclosure(`findings ${number}`, counted(findings.length, "health signal"), () =>
        el("div.card", trendList(findings)),
      ),
    disclosure(`records ${number}`, counted(recordCount, "record"), () => recordTable(changes), {
      open: isLast && recordCount <= 20,
    }),
  );
}

/** The API gives an import's records in parts. */
function recordTable({ number, records, recordCount }) {
  const tableOf = (some) => table("Records", ["Record", "Change"], some.map(row));
  const shown = tableOf(records);
  const [body] = shown.tBodies;
  const more = actionButton("Show more", number, async () => {
    const recordOffset = body.rows.length;
    const { items } = await api.page("data/changes", number + 1, { limit: 1, recordOffset });
    if (items[0]?.number !== number) return reload();
    if (recordOffset === body.rows.length)
      body.append(...tableOf(items[0].records).tBodies[0].rows);
    more.hidden = body.rows.length >= recordCount;
  });
  more.classList.add("more");
  return el("div.scroll.framed.changes", shown, records.length < recordCount && more);
}

function row({ scope, id, name, change, fields }) {
  const title = change === "removed" ? name : recordLink(scope, id, name);
  const moved = ({ field, old, new: now }) =>
    el(
      "p",
      el("span.muted", `${label(field)}: `),
      change === "changed"
        ? [el("del", valueText(old) || "empty"), " → ", el("ins", valueText(now) || "empty")]
        : valueText(old ?? now),
    );
  const values = fields.filter(({ field }) => change === "changed" || field !== "name").map(moved);
  return [
    [title, el("p.hint", label(scope))],
    change === "changed" ? values : [el("p.label", label(change)), el("div.values", values)],
  ];
}

function undo({ number, end, recordCount }) {
  const text = `This takes back its changes to ${counted(recordCount, "record")}. To have them again, import the files again.`;
  confirmThen({ title: `Undo the import of ${dayOf(end)}?`, text, action: "Undo import" }, () =>
    afterChange(api.post(`data/undo?number=${number}`), reload, "The import is undone."),
  );
}
