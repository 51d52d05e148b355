import { api } from "../lib/api.js";
import { $, el, fill, refill } from "../lib/dom.js";
import { actionButton, facts, recordLink } from "../lib/entries.js";
import { filterBy, filters, setFilters } from "../lib/filters.js";
import { counted, label, number, valueText } from "../lib/format.js";
import { keepLoaded } from "../lib/load.js";
import { emptyState, table } from "../lib/parts.js";

const PAGE_SIZE = 50;

const scopes = $("#scope");
const search = filterBy($("#search"), () => go({ id: null }));
const reload = keepLoaded($("#records"), read, show);

/** Any change but a turn of the page goes back to the first. */
function go(changes) {
  setFilters({ cursor: null, ...changes });
  return reload();
}

async function read() {
  if (!scopes.options.length) await offerScopes();
  const { q, id, sortBy, descending, cursor } = filters();
  const asked = { scope: scopes.value, q, id, sortBy, descending };
  const found = await api.page("data/records", cursor, { ...asked, limit: PAGE_SIZE });
  return { ...found, ...asked, start: Number(cursor ?? 0) };
}

async function offerScopes() {
  const { items } = await api.get("data");
  const option = ({ scope, records }) =>
    el("option", { value: scope }, `${label(scope)} (${number(records)})`);
  fill(scopes, items.map(option)).selectedIndex = Math.max(
    items.findIndex((each) => each.records),
    0,
  );
  filterBy(scopes, () => {
    search.value = "";
    go({ q: null, id: null, sortBy: null, descending: null });
  });
}

function show(found) {
  const { scope, items, columns } = found;
  if (!items.length) return refill($("#records"), nothing(found));
  const headings = columns.map(({ name }) => heading(name, found));
  const rows = items.map(({ values }) => columns.map((each) => cell(each, values[each.name])));
  const scroller = { tabindex: 0, role: "group", "aria-label": "Table" };
  const left = $("#records .scroll")?.scrollLeft;
  refill(
    $("#records"),
    el("div.scroll.record-table", scroller, table(label(scope), headings, rows)),
    footer(found),
  );
  $("#records .scroll").scrollLeft = found.sortBy ? left : 0;
}

function heading(name, { items, sortBy, descending }) {
  const isNumber = items.some(({ values }) => typeof values[name] === "number");
  const order = name === sortBy && (descending ? "descending" : "ascending");
  const sort = () => go({ sortBy: name, descending: order === "ascending" });
  return el(
    isNumber ? "th.number" : "th",
    { "aria-sort": order },
    actionButton(label(name), "column", sort, "button.sorter"),
  );
}

function cell({ refersTo }, value) {
  if (!refersTo) return el("span", valueText(value));
  const links = value.map(({ id, name }, index) => [
    index > 0 && ", ",
    recordLink(refersTo, id, name),
  ]);
  return el("span", links);
}

function footer({ items, start, total, nextCursor, withheld, id }) {
  const shown = `${number(start + 1)} to ${number(start + items.length)} of `;
  const turn = (text, cursor) =>
    actionButton(text, "page", async () => {
      await go({ cursor });
      $("#records .scroll")?.focus();
    });
  return el(
    "footer.row.wrap",
    facts(
      [items.length < total && shown, counted(total, "record")],
      withheld.length > 0 && "Only admins see pay",
    ),
    id && showAll(),
    start > 0 && turn("Previous", Math.max(start - PAGE_SIZE, 0)),
    nextCursor && turn("Next", nextCursor),
  );
}

function showAll() {
  return actionButton("Show all", "records", () => {
    search.value = "";
    search.focus();
    return go({ id: null, q: null });
  });
}

function nothing({ scope, q, id, start }) {
  if (id) return emptyState("search", "No such record", "An import has removed it.", showAll());
  if (q || start) return emptyState("search", "No records match", "Try other words.", showAll());
  const toImport = el("a.button", { href: "data" }, "Go to Data");
  const title = `No ${label(scope).toLowerCase()} yet`;
  return emptyState("data", title, "Records come from the files that an admin imports.", toImport);
}
