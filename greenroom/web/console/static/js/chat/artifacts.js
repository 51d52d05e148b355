// A message's files: charts as pictures, results as tables, and the rest as downloads.

import { path, request, url } from "../lib/api.js";
import { el, fill, icon } from "../lib/dom.js";
import { counted, fileSize, number } from "../lib/format.js";
import { errorState, loadingState, table } from "../lib/parts.js";

const SHOWN_ROWS = 100;

export function artifacts({ conversationId, artifacts: files, sources }) {
  const address = (file) => url(path`conversations/${conversationId}/artifacts/${file.name}`);
  const charts = files.filter((file) => file.kind === "chart" && file.mediaType === "image/png");
  const results = files.filter((file) => file.kind === "result");
  // Without sources, the last result is the likeliest to be what the answer is about.
  const sourceOf = (file) => sources.find(({ handle }) => file.name === handle);
  const main = results.some(sourceOf) ? results.filter(sourceOf) : results.slice(-1);
  const others = results.filter((file) => !main.includes(file));
  const shown = (file) => [result(file, address(file)), sourceOf(file) && query(sourceOf(file))];
  const downloads = files.filter((file) => file.kind !== "result");
  return [
    charts.map((file) => chart(file, address(file))),
    main.map(shown),
    others.length > 0 &&
      el(
        "details",
        el("summary.hint", counted(others.length, "other result")),
        others.map(shown),
      ),
    el(
      "div.chips",
      downloads.map((file) => download(file, address(file))),
    ),
  ];
}

const query = (source) => el("details", el("summary.hint", "Query"), el("pre.code", source.query));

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
function result(file, address) {
  const figure = el("figure", loadingState());
  async function load() {
    try {
      const text = await (await request("GET", address)).text();
      fill(figure, resultTable(file, JSON.parse(text, keepDigits)));
    } catch (error) {
      fill(figure, errorState(error, load));
    }
  }
  new IntersectionObserver((entries, observer) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    load();
  }).observe(figure);
  return figure;
}

/** A JavaScript number would round a long id or an exact decimal. */
function keepDigits(_key, value, context) {
  return typeof value === "number" ? { digits: context?.source ?? String(value) } : value;
}

function resultTable(file, { columns, rows, cut }) {
  const shown = rows.slice(0, SHOWN_ROWS);
  const style = columns.map((_, index) =>
    shown.some((row) => row[index]?.digits) ? ".number" : "",
  );
  const headings = columns.map((name, index) => el(`th${style[index]}`, name));
  const cell = (value, index) =>
    el(
      `td${style[index]}`,
      value === null ? el("span.muted", "null") : (value.digits ?? String(value)),
    );
  const notes = [
    file.name,
    counted(rows.length, "row"),
    rows.length > shown.length && `the first ${number(shown.length)} are shown`,
    cut && `incomplete: cut at ${cut}`,
  ];
  return [
    el(
      "div.scroll.framed",
      { tabindex: 0 },
      table(
        file.name,
        headings,
        shown.map((row) => el("tr", row.map(cell))),
      ),
    ),
    el("figcaption.hint", notes.filter(Boolean).join(" · ")),
  ];
}
