// The server writes for programs: ids, kinds of error and names of options. This says it for people.

import { capitalised } from "./format.js";

const ADMIN = "Whoever runs this server can mend that.";

const FAILURES = {
  connection_failed: "The model could not be reached. Try again in a moment.",
  model_timeout: "The model took too long to answer. Try again.",
  server_error: "The model's provider had a fault. Try again in a moment.",
  rate_limited: "The model's provider is busy. Try again in a moment.",
  bad_response: "The model's reply could not be read. Try again.",
  bad_request: "The model's provider did not accept the request.",
  response_too_large: "The model's reply was too large.",
  context_overflow: "This is more than the model can read. Ask for less, or start a new chat.",
  context_failed: "The organization's data could not be loaded. Try again.",
  refused: "The model's provider withheld the answer.",
  truncated: "The reply was cut off at its limit of length.",
  empty_reply: "The model's reply was empty.",
  invalid_output: "The model's answer was not in the form that was asked for.",
  too_many_calls: "The model asked for too many things at once.",
  max_turns: "The agent used up its steps before it had an answer.",
  not_started: "The agent could not be started.",
  unread: "The run ended before a message was read.",
  unauthorized: `The model's provider did not accept this server's key. ${ADMIN}`,
  quota_exceeded: `The account with the model's provider is out of credit. ${ADMIN}`,
  model_not_found: `The provider does not have the chosen model. ${ADMIN}`,
  crash_loop: `The server kept stopping while it worked on this. ${ADMIN}`,
  ...alike("no_endpoint no_model missing_extra", `No model is set up. ${ADMIN}`),
  ...alike("bad_proxy endpoint_failed endpoint_refused", `The model cannot be reached. ${ADMIN}`),
  ...alike("unavailable gateway_closed interrupted", "The server could not go on. Try again."),
  ...alike("crashed internal store", "Something went wrong on the server. Its log has the cause."),
};

const REWORDINGS = [
  [/^(participantIds|attachments|provider|name): /, ""],
  [/Give the file's date_order: .*?"month-first"/g, "Choose day first or month first under Dates"],
  [/Give the file's decimal_mark: .*?","/g, "Choose 1.5 or 1,5 under Decimals"],
  [/give its encoding: .*/, "choose its encoding under Text"],
  [/is not that of a scope/, "is not that of a kind of record"],
  [/give its scope:/, "choose one under Contents:"],
  [/^it gave no answer \((\w+)\)$/, (_, kind) => FAILURES[kind] ?? "the specialist gave none"],
  [/has the scopes of this finding/, "can read the data behind this alert"],
  [/^pause \S+ has/, "this has"],
  [/^session .* (has the unfinished|is busy with) run \S+$/, "this session is still at work"],
  [/^session .* has moved on to run \S+$/, "its session has had a later run"],
  [/\brun run_\w+/g, "this run"],
  [/was not started by POST \/runs/, "belongs to a chat or to the server"],
  [/; see GET \/definitions$/, ""],
  [/ agent '[\w-]{32,}'$/, " such agent any more"],
  [/no endpoint is named/, "no provider is named"],
  [/^attachments need artifact storage.*/, "this server has nowhere to keep files"],
  [/^this (session|conversation|run) (has|made) no artifact ('.*?').*/, "the file $3 is gone"],
  [/^the body is over/, "this is over"],
  [/^the store is/, "the server's database is"],
  [/\b(a|the) tenant\b/, "an organization"],
  [/event streams open$/, "live views open; close some tabs"],
];

const ACRONYMS = /^(ai|bi|ceo|cfo|coo|cto|hr|qa|sql)$/;

function alike(kinds, sentence) {
  return Object.fromEntries(kinds.split(" ").map((kind) => [kind, sentence]));
}

/** A message of the API, in the words that the pages use. */
export const plainly = (message) =>
  REWORDINGS.reduce((text, [found, words]) => text.replace(found, words), message);

/** Why a run or an agent failed. A host's own kinds, such as a guardrail's, keep their text. */
export function whyFailed(error) {
  if (!error) return "The run failed.";
  if (error.kind === "budget") return spentBudget(error.message);
  return Object.hasOwn(FAILURES, error.kind) ? FAILURES[error.kind] : capitalised(error.message);
}

/** Why a request to the model is about to be made again. */
export const whyRetrying = (kind) =>
  kind === "rate_limited" ? "The model's provider is busy." : "The request to the model failed.";

function spentBudget(message) {
  const [, owner, resource, limit] = message.match(/^(\w+) .*budget: (\w+)=(\S+)$/) ?? [];
  if (!limit) return `A limit on cost is set, and the model's price is not known. ${ADMIN}`;
  const who = { tenant: "The organization", agent: "An agent" }[owner] ?? "This run";
  const dollars = resource === "cost" ? { style: "currency", currency: "USD" } : {};
  const amount = Number(limit).toLocaleString("en", { ...dollars, maximumFractionDigits: 6 });
  const unit = { cost: "", depth: " levels of delegation" }[resource] ?? ` ${resource}`;
  return `${who} has reached its limit of ${amount}${unit}.`;
}

/** The name of an agent, or of the last in a path: `lead/sql-analyst#2` is "SQL Analyst". */
export function agentName(name, known = {}) {
  if (Object.hasOwn(known, name)) return known[name];
  const handle = name.match(/^(?:[\w#-]+\/)*([a-z\d]+(?:[-_][a-z\d]+)*)(?:#\d+)?$/)?.[1];
  const word = (each) => (ACRONYMS.test(each) ? each.toUpperCase() : capitalised(each));
  return handle ? handle.split(/[-_]/).map(word).join(" ") : name;
}

/** A reply's text, without the kinds of error in its closing note that it is partial. */
export const withoutKinds = (text) =>
  text.replace(/This answer is partial: [^\n]*$/, (note) =>
    note.replace(/ \([a-z_]+\)/g, "").replace(/(?<=: |; )\S+(?= gave no answer)/g, agentName),
  );
