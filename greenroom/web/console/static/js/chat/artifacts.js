// The files of a message or a run: charts as pictures, results as tables, and the rest as downloads.

import { path, request, url } from "../lib/api.js";
import { el, icon } from "../lib/dom.js";
import { counted, dotted, fileSize, label, number } from "../lib/format.js";
import { loadInto, loadingState, table } from "../lib/parts.js";

const SHOWN_ROWS = 100;

/** `owner` is the address of the conversation or run. `sources` are what its answer rests on. */
export function artifacts(owner, files, sources = []) {
  const address = (file) => url(owner + path`/artifacts/${file.name}`);
  const ofKind = (...kinds) => files.filter(({ kind }) => kinds.includes(kind));
  const charts = ofKind("chart").filter((file) => file.mediaType === "image/png");
  const results = ofKind("result");
  const sourceOf = (file) => sources.find(({ handle }) => file.name === handle);
  // Without sources, the last result is the likeliest to be what the answer is about.
  const main = results.some(sourceOf) ? results.filter(sourceOf) : results.slice(-1);
  const others = results.filter((file) => !main.includes(file));
  // A source may be a result of an earlier reply, or one that was not stored.
  const elsewhere = sources.filter(({ handle }) => !results.some(({ name }) => name === handle));
  const shown = (file) => result(file, address(file), sourceOf(file));
  const downloads = ofKind("attachment", "chart").map((file) => download(file, address(file)));
  return [
    charts.map((file) => chart(file, address(file))),
    main.map(shown),
    [...new Set(elsewhere.map(({ query }) => query))].filter(Boolean).map(query),
    others.length > 0 &&
      el(
        "details.others",
        el("summary.hint", counted(others.length, "other result")),
        others.map(shown),
      ),
    ofKind("export").map((file) => deliverable(file, address(file))),
    downloads.length > 0 && el("div.chips", downloads),
  ];
}

const query = (sql) => el("details", el("summary.hint", "SQL"), el("pre.code", sql));

/** A report or an export is what was asked for, so it stands out from the other files. */
function deliverable({ name, size }, href) {
  const format = name.split(".").at(-1).toUpperCase();
  return el(
    "a.card.row.deliverable",
    { href, download: name },
    icon("file"),
    el("span.grow", el("span.label.clip", name), el("span.hint", `${format} · ${fileSize(size)}`)),
    icon("download"),
  );
}

function chart(file, src) {
  return el(
    "figure.chart",
    el("img", { src, alt: `Chart: ${file.name.replace(/\.png$/, "").replaceAll("-", " ")}` }),
  );
}

function download(file, href) {
  const name = el("span.clip", file.name);
  return el(
    "a.chip",
    { href, download: file.name },
    icon("file"),
    name,
    el("span.muted", fileSize(file.size)),
  );
}

/** A result may have 16 MB, so it is fetched only when it scrolls into view. */
function result(file, address, source) {
  const figure = el("figure.result", loadingState());
  async function read() {
    const saved = JSON.parse(await (await request("GET", address)).text(), keepDigits);
    const sql = source?.query || saved.sql;
    return [resultTable(file, saved), sql ? query(sql) : null];
  }
  new IntersectionObserver((entries, observer) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    loadInto(figure, read);
  }).observe(figure);
  return figure;
}

/** A JavaScript number would round a long id or an exact decimal. */
function keepDigits(_key, value, context) {
  return typeof value === "number" ? { digits: context?.source ?? String(value) } : value;
}

function resultTable(file, { columns, rows, cut }) {
  const shown = rows.slice(0, SHOWN_ROWS);
  const isNumber = (index) => shown.some((row) => row[index]?.digits);
  const headings = columns.map((name, index) => el(isNumber(index) ? "th.number" : "th", name));
  const cell = (value) =>
    value === null ? el("span.muted", "null") : (value.digits ?? String(value));
  const cells = shown.map((row) => row.map(cell));
  const notes = dotted(
    label(file.name),
    counted(rows.length, "row"),
    rows.length > shown.length && `the first ${number(shown.length)} are shown`,
    cut && `incomplete: cut at ${cut}`,
  );
  return [
    el("div.scroll.framed", { tabindex: 0 }, table(file.name, headings, cells)),
    el("p.hint", notes),
  ];
}
