// Importing files, and showing what changed or which rows are wrong.

import { api } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { $, el, fill, fillOptions } from "../lib/dom.js";
import { counted, label, number } from "../lib/format.js";
import { notice, table } from "../lib/parts.js";

const form = $("#import");
const COUNTS = ["records", "added", "changed", "removed"];
const MOST_PROBLEMS = 100; // The server stops checking there.

export function offerScopes(scopes) {
  if (form.elements.scope.options.length) return;
  const contents = (scope) => `Contents: ${scope ? label(scope).toLowerCase() : "by name"}`;
  fillOptions(form.elements.scope, ["", ...scopes], contents);
}

/** A plan is some files with their options. A preview and a confirmation belong to one plan. */
export function offerImport(onImported) {
  const { files: chooser } = form.elements;
  const prompt = $("#chosen").textContent;
  let plan = { files: [] };
  let isSending = false;

  function replan(files) {
    const options = [...new FormData(form)].filter(([name, value]) => name !== "files" && value);
    plan = { files, options: Object.fromEntries(options), preview: null };
    $("#chosen").textContent = files.map((file) => file.name).join(", ") || prompt;
    $("#import-controls").hidden = !files.length;
    tell(null);
  }

  async function check(asked, { thenImport }) {
    if (!(thenImport && asked.preview)) asked.preview = await send(asked, { dryRun: true });
    if (asked !== plan) return;
    const { preview } = asked;
    tell(changes(preview, true));
    if (!thenImport) return;
    if (!total(preview, "removed")) return carryOut(asked);
    confirmThen(warning(preview), async () => void attempt(() => carryOut(asked)));
  }

  /** The server refuses to delete more than the preview said, should the data have changed. */
  async function carryOut(asked) {
    const maxRemoved = total(asked.preview, "removed");
    asked.preview = null;
    const report = await send(asked, { maxRemoved });
    if (asked === plan) {
      form.reset();
      replan([]);
      chooser.focus();
    }
    tell(changes(report, false));
    await onImported();
  }

  async function attempt(work) {
    if (isSending) return;
    isSending = true;
    try {
      await work();
    } catch (error) {
      tell(error.problems?.[0]?.file ? problems(error.problems) : notice("danger", error.message));
    } finally {
      isSending = false;
    }
  }

  form.addEventListener("change", ({ target }) => {
    replan(target === chooser ? [...chooser.files] : plan.files);
    chooser.value = ""; // So that choosing the same file again, once mended, counts as a change.
  });
  form.addEventListener("submit", (event) => {
    attempt(() => check(plan, { thenImport: event.submitter?.name !== "check" }));
  });
}

function tell(outcome) {
  fill($("#outcome"), outcome).hidden = !outcome;
}

function send({ files, options }, more) {
  tell(el("p.row.muted", el("span.dot.pulse"), "Reading the files…"));
  return api.upload(`data/import?${new URLSearchParams({ ...options, ...more })}`, files);
}

const total = (report, count) => report.changes.reduce((sum, each) => sum + each[count], 0);

function warning(preview) {
  const kinds = preview.changes
    .filter((each) => each.removed)
    .map(({ scope, removed }) => `${label(scope).toLowerCase()} (${number(removed)})`);
  return {
    title: `Delete ${counted(total(preview, "removed"), "record")}?`,
    text: `The import deletes what the files lack: ${new Intl.ListFormat("en").format(kinds)}.`,
    action: "Import and delete",
  };
}

function changes(report, dryRun) {
  const row = (each) => [label(each.scope), ...COUNTS.map((name) => number(each[name]))];
  const headings = ["Kind", ...COUNTS.map((name) => el("th.number", label(name)))];
  const records = counted(total(report, "records"), "record");
  const removed = total(report, "removed");
  const loss = removed ? `Importing them deletes ${counted(removed, "record")}. ` : "";
  return [
    dryRun
      ? notice(
          removed ? "warn" : "good",
          `The files are in order, with ${records}. ${loss}Nothing has been changed yet.`,
        )
      : notice("good", `Imported ${records}. `, el("a", { href: "changes" }, "See what changed")),
    el("div.scroll.framed", table("Changes", headings, report.changes.map(row))),
    report.notes.length > 0 && notice("warn", report.notes.join("\n")),
  ];
}

function problems(found) {
  const row = ({ file, sheet, line, column, message }) => [file, sheet, line, column, message];
  const headings = [
    el("th.unbroken", "File"),
    el("th.unbroken", "Sheet"),
    el("th.number", "Line"),
    "Column",
    el("th.problem-text", "Problem"),
  ];
  return [
    notice(
      "danger",
      `Nothing was imported. Mend ${counted(found.length, "problem")}, and choose the files again.`,
      found.length >= MOST_PROBLEMS && " Checking stopped there, so there may be more.",
    ),
    el("div.scroll.framed.problems", table("Problems", headings, found.map(row))),
  ];
}
