import { api, path, session } from "../lib/api.js";
import { confirmThen, openForm } from "../lib/dialog.js";
import { $, el } from "../lib/dom.js";
import { actionButton, afterChange, facts, runLink } from "../lib/entries.js";
import { filterBy } from "../lib/filters.js";
import { label, when } from "../lib/format.js";
import { keepListed } from "../lib/load.js";
import { badge, emptyState } from "../lib/parts.js";
import { listWithNames } from "../lib/specialists.js";

const STATUSES = {
  proposed: ["info", "To decide"],
  accepted: ["good", "Accepted"],
  rejected: ["plain", "Rejected"],
};
const OUTCOMES = { cleared: "good", improved: "good", unchanged: "plain", worsened: "danger" };

const filter = filterBy($("#status"), () => reload.fromStart());
const reload = keepListed($("#recommendations"), read, draw, { every: 10_000 });

async function read(wanted) {
  const status = filter.value;
  return { status, ...(await listWithNames("recommendations", { wanted, status })) };
}

function draw({ items, status, names }) {
  if (items.length) return items.map((each) => entry(each, names));
  const title = { proposed: "Nothing to decide", "": "No recommendations yet" }[status];
  const text = "Ask a specialist what to do about a problem, and what it proposes is listed here.";
  const ask = el("a.button", { href: "chat" }, "Start a conversation");
  return el("div.card", emptyState("spark", title ?? `None has been ${status}`, text, ask));
}

function entry(recommendation, names) {
  const { id, status, specialistKey, runId, decidedBy, decidedAt, reason } = recommendation;
  return el(
    "article.card.entry",
    { "aria-label": recommendation.subject },
    el(
      "header.row.wrap",
      badge(...STATUSES[status]),
      facts(
        names[specialistKey] ?? label(specialistKey),
        when(recommendation.createdAt),
        session.isAdmin && runId && runLink(runId),
      ),
    ),
    el("p.headline", recommendation.text),
    el("p.muted", recommendation.finding),
    decidedAt &&
      el(
        "div.advice",
        facts([label(status), decidedBy && ` by ${decidedBy}`], when(decidedAt)),
        el("p.verbatim", reason),
      ),
    el(
      "footer.row.wrap",
      status === "accepted" ? outcome(recommendation) : facts(),
      el(
        "div.row",
        status === "proposed" && [
          actionButton("Accept", id, () => decide(recommendation, "Accept", "accepted")),
          actionButton("Reject", id, () => decide(recommendation, "Reject", "rejected")),
        ],
        actionButton("Delete", id, () => remove(id), "button.button.quiet.small"),
      ),
    ),
  );
}

function outcome({ outcome, figureBefore, figureAfter }) {
  if (!outcome) return facts("The outcome shows once new data is imported.");
  const moved = figureAfter ? `${figureBefore} → ${figureAfter}` : `It was ${figureBefore}`;
  return [badge(OUTCOMES[outcome], label(outcome)), facts(moved)];
}

function decide({ id, text }, verb, status) {
  const dialog = $("#decision");
  $("[data-text]", dialog).textContent = text;
  $("[type=submit]", dialog).textContent = verb;
  const save = ({ values }) =>
    afterChange(
      api.post(path`recommendations/${id}/decision`, { status, ...values }),
      reload,
      `${label(status)}. The specialist will remember why.`,
    );
  openForm(dialog, `${verb} this recommendation`, save, { name: id });
}

function remove(id) {
  const text = "The specialist also forgets any decision on it. This cannot be undone.";
  confirmThen({ title: "Delete this recommendation?", text, action: "Delete" }, () =>
    afterChange(api.delete(path`recommendations/${id}`), reload, "Deleted."),
  );
}
