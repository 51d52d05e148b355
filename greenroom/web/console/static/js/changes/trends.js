// How findings moved, each with a bar for every version of the data.

import { el } from "../lib/dom.js";
import { facts } from "../lib/entries.js";
import { label } from "../lib/format.js";
import { badge, toneOf } from "../lib/parts.js";

const MOVEMENTS = {
  worsened: ["danger", "Worsened"],
  began: ["warn", "New"],
  cleared: ["good", "Cleared"],
  improved: ["good", "Improved"],
  changed: ["plain", "Changed"],
};

/** An import that was given a date has the first moment of that day in UTC. */
export function dayOf(moment) {
  if (!moment) return "Earlier";
  const timeZone = moment.endsWith("T00:00:00Z") ? "UTC" : undefined;
  return new Date(moment).toLocaleDateString([], { dateStyle: "medium", timeZone });
}

export const trendList = (trends) => el("ul.plain.rows", trends.map(trend));

function trend({ change, subject, kind, points }) {
  const [first, last] = [points[0], points.at(-1)].map(figureOf);
  return el(
    "li.trend",
    badge(...MOVEMENTS[change]),
    el("div", el("p.label", subject), facts(label(kind), `${first} → ${last}`)),
    bars(points),
  );
}

const figureOf = ({ figure }) => figure ?? "no problem";

function bars(points) {
  const most = Math.max(...points.map(({ value }) => Math.abs(value)));
  const words = points.map((point) => `${dayOf(point.at)}: ${figureOf(point)}`);
  const bar = ({ value, severity }, index) => {
    const element = el("i", { "data-tone": toneOf(severity), title: words[index] });
    element.style.setProperty("--share", Math.abs(value) / most || 0);
    return element;
  };
  return el("span.bars", { role: "img", "aria-label": words.join("; ") }, points.map(bar));
}
