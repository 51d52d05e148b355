import { api, session } from "../lib/api.js";
import { $, el, fill } from "../lib/dom.js";
import { filterBy } from "../lib/filters.js";
import { firstOfLast, number } from "../lib/format.js";
import { keepLoaded } from "../lib/load.js";
import { emptyState, figures, table } from "../lib/parts.js";
import { Usage } from "../lib/usage.js";
import { agentName } from "../lib/wording.js";

const DAY_NAME = { month: "short", day: "numeric", timeZone: "UTC" };

const period = $("#period");

if (session.isAdmin) {
  filterBy(period, () => reload());
  const reload = keepLoaded($("#usage"), read, show, { every: 10_000 });
}

function read() {
  return api.list("usage", { since: firstOfLast(period.value) });
}

function show({ items }) {
  if (!items.length) {
    const state = emptyState("runs", "Nothing was used", "No model was asked in this period.");
    return fill($("#usage"), el("div.card", state));
  }
  const total = items.reduce((sum, { usage }) => sum.add(usage), new Usage());
  // The bars compare cost, unless that would leave out a model whose price is not known.
  const measure =
    items.every(({ usage }) => usage.cost !== null) && total.cost ? "cost" : "totalTokens";
  const largestFirst = (sums) => sums.sort(([, a], [, b]) => b[measure] - a[measure]);
  const days = sumsBy(items, ({ day }) => day).reverse();
  const unpriced = new Set(
    items.filter(({ usage }) => usage.cost === null).map(({ model }) => model),
  );
  const tiles = figures([
    ["Cost", total.dollars],
    ["Model requests", number(total.requests)],
    ["Tokens in", number(total.inputTokens)],
    ["Tokens out", number(total.outputTokens)],
  ]);
  fill(
    $("#usage"),
    el("dl.card.padded.figures", tiles),
    unpriced.size > 0 && el("p.hint", `No price is known for ${[...unpriced].join(", ")}.`),
    breakdown("Model", largestFirst(sumsBy(items, ({ model }) => model)), measure),
    breakdown("Agent", largestFirst(sumsBy(items, ({ agent }) => agentName(agent))), measure),
    breakdown(
      "Day",
      days.map(([day, sum]) => [new Date(day).toLocaleDateString([], DAY_NAME), sum]),
      measure,
    ),
  );
}

function sumsBy(items, nameOf) {
  const sums = new Map();
  for (const item of items)
    sums.set(nameOf(item), (sums.get(nameOf(item)) ?? new Usage()).add(item.usage));
  return [...sums];
}

function breakdown(heading, sums, measure) {
  const most = Math.max(...sums.map(([, sum]) => sum[measure]));
  const rows = sums.map(([name, sum]) => {
    const bar = el("div.track", { "data-tone": "good" }, el("i"));
    bar.style.setProperty("--length", sum[measure] / (most || 1));
    const title = el("td.clip", { title: name }, name);
    return [title, bar, number(sum.requests), number(sum.totalTokens), sum.dollars];
  });
  const headings = [
    heading,
    el("th.wide-only", measure === "cost" ? "By cost" : "By tokens"),
    el("th.number.wide-only", "Requests"),
    el("th.number", "Tokens"),
    el("th.number", "Cost"),
  ];
  return el("div.card.breakdown", table(`Usage by ${heading.toLowerCase()}`, headings, rows));
}
