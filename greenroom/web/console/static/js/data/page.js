import { api, path, session, url } from "../lib/api.js";
import { disclosure } from "../lib/disclosure.js";
import { $, el, fill } from "../lib/dom.js";
import { causes } from "../lib/entries.js";
import { label, number } from "../lib/format.js";
import { keepListed, keepLoaded } from "../lib/load.js";
import { badge, emptyState, figures, toneOf } from "../lib/parts.js";
import { offerImport, offerScopes } from "./import.js";

const reloadRecords = keepLoaded($("#records"), () => api.get("data"), showRecords);
const reloadHealth = keepListed(
  $("#health"),
  (wanted) => api.list("data/health-signals", { wanted }),
  drawHealth,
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
  fill($("#records"), hasAny ? el("dl.figures", figures(items.map(count))) : none);
  if (!session.isAdmin) return;
  $("#export").hidden = !hasAny;
  offerScopes(items.map((each) => each.scope));
}

function count({ scope, records }) {
  return [el("a", { href: path`records?scope=${scope}` }, label(scope)), number(records)];
}

function drawHealth({ items }) {
  const text =
    "Overloaded people, slipping goals and other problems in the records are listed here.";
  return items.length
    ? el("ul.plain", items.map(finding))
    : emptyState("check", "Nothing to report", text);
}

function finding({ severity, message, kind, key }) {
  async function explain() {
    const { items } = await api.page("data/explain", null, { subject: key });
    return causes(items[0].chain);
  }
  return el(
    "li.finding",
    badge(toneOf(severity), label(severity)),
    el("div", el("p", message), disclosure(key, "Causes", explain)),
    el("span.hint", label(kind)),
  );
}
