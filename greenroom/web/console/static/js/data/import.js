// Importing files, and showing what changed or which rows are wrong.

import { api } from "../lib/api.js";
import { $, el, fill } from "../lib/dom.js";
import { counted, label, number } from "../lib/format.js";
import { notice, table } from "../lib/parts.js";

const form = $("#import");
const COUNTS = ["records", "added", "changed", "removed"];
const MOST_PROBLEMS = 100; // The server stops checking there.

export function offerScopes(scopes) {
  const options = scopes.map((scope) =>
    el("option", { value: scope }, `Contents: ${label(scope).toLowerCase()}`),
  );
  fill(form.elements.scope, el("option", { value: "" }, "Contents: by name"), options);
}

export function offerImport(onImported) {
  const { files: chooser } = form.elements;
  const [outcome, controls, prompt] = [
    $("#outcome"),
    $("#import-controls"),
    $("#chosen").textContent,
  ];
  let files = [];
  let isSending = false;

  function choose(chosen) {
    files = chosen;
    $("#chosen").textContent = files.map((file) => file.name).join(", ") || prompt;
    controls.hidden = !files.length;
  }

  chooser.addEventListener("change", () => {
    choose([...chooser.files]);
    chooser.value = ""; // So that choosing the same file again, once mended, counts as a change.
    outcome.hidden = true;
  });

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSending) return;
    const dryRun = event.submitter?.name === "check";
    const options = [...new FormData(form)].filter(([name, value]) => name !== "files" && value);
    isSending = true;
    fill(outcome, el("p.row.muted", el("span.dot.pulse"), "Reading the files…")).hidden = false;
    try {
      const report = await api.upload(
        `data/import?${new URLSearchParams([...options, ["dryRun", dryRun]])}`,
        files,
      );
      fill(outcome, changes(report, dryRun));
      if (dryRun) return;
      choose([]);
      form.reset();
      chooser.focus();
      await onImported();
    } catch (error) {
      fill(
        outcome,
        error.problems?.[0]?.file ? problems(error.problems) : notice("danger", error.message),
      );
    } finally {
      isSending = false;
    }
  });
}

function changes(report, dryRun) {
  const rows = report.changes.map((each) =>
    el(
      "tr",
      el("td", label(each.scope)),
      COUNTS.map((name) => el("td.number", number(each[name]))),
    ),
  );
  const total = counted(
    report.changes.reduce((sum, each) => sum + each.records, 0),
    "record",
  );
  return [
    notice(
      "good",
      dryRun
        ? `The files are in order, with ${total}. Nothing has been changed yet.`
        : `Imported ${total}.`,
    ),
    el(
      "div.scroll.framed",
      table("Changes", ["Kind", ...COUNTS.map((name) => el("th.number", label(name)))], rows),
    ),
    report.notes.length > 0 && notice("warn", report.notes.join("\n")),
  ];
}

function problems(found) {
  const rows = found.map(({ file, sheet, line, column, message }) =>
    el(
      "tr",
      el("td.unbroken", file),
      el("td.unbroken", sheet),
      el("td.number", line),
      el("td", column),
      el("td.problem-text", message),
    ),
  );
  return [
    notice(
      "danger",
      `Nothing was imported. Mend ${counted(found.length, "problem")}, and choose the files again.`,
      found.length >= MOST_PROBLEMS && " Checking stopped there, so there may be more.",
    ),
    el(
      "div.scroll.framed.problems",
      table("Problems", ["File", "Sheet", el("th.number", "Line"), "Column", "Problem"], rows),
    ),
  ];
}
