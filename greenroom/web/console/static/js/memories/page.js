import { api, path, session } from "../lib/api.js";
import { confirmThen, openForm } from "../lib/dialog.js";
import { $, el, fillOptions } from "../lib/dom.js";
import { actionButton, afterChange, facts } from "../lib/entries.js";
import { filterBy } from "../lib/filters.js";
import { label, when } from "../lib/format.js";
import { keepListed } from "../lib/load.js";
import { emptyState, onClick } from "../lib/parts.js";
import { listWithNames, specialistNames } from "../lib/specialists.js";

const OWN = `user:${session.user}`;
const OF_SPECIALISTS = /^org(:|$)/;

const subjects = $("#subject");
const readShared = (wanted) => listWithNames("ai/memories", { wanted });
const reloadShared = keepListed($("#shared"), readShared, drawShared);
const reloadNotes = keepListed($("#notes"), readNotes, drawNotes);

onClick("#prefer", addPreference);

function drawShared({ items, names }) {
  const none = "Add a preference, or accept or reject a recommendation.";
  if (!items.length) return emptyState("spark", "Nothing is remembered yet", none);
  const whose = (key) => (key ? (names[key] ?? label(key)) : "All specialists");
  const rows = items.map((each) =>
    row(each, whose(each.specialistKey), path`ai/memories/${each.id}`, reloadShared),
  );
  return el("ul.plain.rows", rows);
}

async function readNotes(wanted) {
  if (session.isAdmin && !subjects.options.length) await offerSubjects();
  const subject = subjects.value || OWN;
  return { subject, ...(await api.list("memories", { wanted, subject })) };
}

async function offerSubjects() {
  const { items } = await api.list("memories/subjects");
  const others = items.filter((subject) => subject !== OWN && !OF_SPECIALISTS.test(subject));
  const about = (subject) => `About ${subject ? subject.replace(/^user:/, "") : "you"}`;
  fillOptions(subjects, ["", ...others], about).hidden = !others.length;
  filterBy(subjects, () => reloadNotes.fromStart());
}

function drawNotes({ items, subject }) {
  const all = path`memories?subject=${subject}`;
  Object.assign($("#erase"), {
    hidden: !items.length,
    onclick: () => forget("Forget all these notes?", "This cannot be undone.", all, reloadNotes),
  });
  const none = "An agent that has memory keeps a note when it learns something lasting.";
  if (!items.length) return emptyState("pen", "No notes", none);
  const rows = items.map((note) =>
    row(note, null, path`memories/${note.id}?subject=${subject}`, reloadNotes),
  );
  return el("ul.plain.rows", rows);
}

function row({ id, text, createdAt }, whose, address, reload) {
  const ask = () => forget("Forget this?", text, address, reload);
  return el(
    "li.row",
    el("div.grow", el("p.verbatim", text), facts(whose, when(createdAt))),
    actionButton("Forget", id, ask, "button.button.quiet.small"),
  );
}

function forget(title, text, address, reload) {
  confirmThen({ title, text, action: "Forget" }, () =>
    afterChange(api.delete(address), reload, "Forgotten."),
  );
}

async function addPreference() {
  const names = { "": "All specialists", ...(await specialistNames()) };
  fillOptions($("#preference select"), Object.keys(names), (key) => names[key]);
  openForm($("#preference"), "New preference", ({ values }) =>
    afterChange(api.post("ai/memories", values), reloadShared, "The specialists will know it."),
  );
}
