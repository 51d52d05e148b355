import { api, session, url } from "../lib/api.js";
import { $, el, fill, refill } from "../lib/dom.js";
import { label, number } from "../lib/format.js";
import { keepLoaded } from "../lib/load.js";
import { badge, emptyState, figures, toneOf } from "../lib/parts.js";
import { offerImport, offerScopes } from "./import.js";

const PAGE_SIZE = 50;
let wanted = PAGE_SIZE;

const reloadRecords = keepLoaded($("#records"), () => api.get("data"), showRecords);
const reloadHealth = keepLoaded(
  $("#health"),
  () => api.list("data/health-signals", { wanted }),
  showHealth,
);

$("#template").href = url("data/template");
if (session.isAdmin) {
  $("#export").href = url("data/template?fill=current");
  offerImport(() => Promise.all([reloadRecords(), reloadHealth()]));
}

function showRecords({ items }) {
  const hasAny = items.some((each) => each.records);
  const sample = el(
    "a.button",
    { href: url("data/template?fill=sample"), download: true },
    "Download a sample company",
  );
  const none = emptyState(
    "data",
    "No records yet",
    "Fill in the template and import it, or try an invented company first.",
    sample,
  );
  fill(
    $("#records"),
    hasAny
      ? el("dl.figures", figures(items.map((each) => [label(each.scope), number(each.records)])))
      : none,
  );
  if (!session.isAdmin) return;
  $("#export").hidden = !hasAny;
  offerScopes(items.map((each) => each.scope));
}

function showHealth({ items, nextCursor }) {
  const onclick = () => {
    wanted += PAGE_SIZE;
    reloadHealth();
  };
  const none = emptyState(
    "check",
    "Nothing to report",
    "Overloaded people, slipping goals and other problems in the records are listed here.",
  );
  const more =
    nextCursor &&
    el("button.button.small.more", { type: "button", "data-key": "more", onclick }, "Show more");
  refill($("#health"), items.length ? el("ul.plain", items.map(finding)) : none, more);
}

function finding({ severity, message, kind }) {
  return el(
    "li.finding",
    badge(toneOf(severity), label(severity)),
    el("p", message),
    el("span.hint", label(kind)),
  );
}
