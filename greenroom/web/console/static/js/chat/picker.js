// Choosing who takes part in a conversation.

import { api } from "../lib/api.js";
import { openForm } from "../lib/dialog.js";
import { $, el, fill } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { avatar, badge, emptyState, loadingState, showError } from "../lib/parts.js";
import { folded } from "./mentions.js";

const dialog = $("#picker");
const choices = $("[data-choices]", dialog);
const { search, title, ids } = $("form", dialog).elements;

let agents = null;
let chosen = new Set();

/** With no conversation, it sets up a new one. `save` gets the API's fields. */
export function pickParticipants(conversation, save) {
  const present = conversation?.participants.map((each) => each.id);
  const record = { title: conversation?.title, ids: present?.join(" ") };
  $("[type=submit]", dialog).textContent = conversation ? "Save changes" : "Start conversation";
  openForm(
    dialog,
    conversation ? "Participants" : "New conversation",
    // Only what was edited is sent, so that somebody else's change to the other field stays.
    ({ edits }) =>
      save({
        ...("title" in edits && { title: title.value.trim() || null }),
        ...("ids" in edits && { participantIds: [...chosen] }),
      }),
    { record, name: conversation?.id },
  );
  load();
}

async function load() {
  agents = null;
  fill(choices, loadingState());
  try {
    agents = (await api.list("ai-agents")).items;
    showChosen();
  } catch (error) {
    showError(choices, error, load);
  }
}

/** The ticks are held in a hidden field, which makes them part of the form's draft. */
function showChosen() {
  // One that was deleted since could be neither saved nor unticked.
  const exists = (id) => id && (!agents || agents.some((agent) => agent.id === id));
  chosen = new Set(ids.value.split(" ").filter(exists));
  count();
  draw();
}

function draw() {
  if (!agents) return;
  const words = folded(search.value).split(/\s+/);
  const found = agents.filter((agent) => {
    const text = folded(`${agent.name} ${agent.roleTitle} ${agent.expertiseAreas ?? ""}`);
    return words.every((word) => text.includes(word));
  });
  const group = (name, type) => {
    const members = found.filter((agent) => agent.agentType === type);
    return (
      members.length > 0 &&
      el("fieldset", el("legend.label", name), el("div.card", members.map(choice)))
    );
  };
  const nobody = emptyState(
    "search",
    "No agent matches",
    "Try a name, a role or an area of expertise.",
  );
  fill(choices, found.length ? [group("Built-in", "BuiltIn"), group("Custom", "Custom")] : nobody);
}

function choice(agent) {
  const onchange = ({ target }) => {
    if (target.checked) chosen.add(agent.id);
    else chosen.delete(agent.id);
    ids.value = [...chosen].join(" ");
    ids.dispatchEvent(new Event("input", { bubbles: true }));
    count();
  };
  const checked = chosen.has(agent.id);
  return el(
    "label.choice.row",
    el("input", { type: "checkbox", checked, disabled: !agent.isActive && !checked, onchange }),
    avatar(agent, "medium"),
    el("span.grow", el("span.label.clip", agent.name), el("span.hint.clip", agent.roleTitle)),
    !agent.isActive && badge("plain", "Inactive"),
  );
}

function count() {
  const none = "With nobody chosen, the assistant answers and consults the specialists for you.";
  $("[data-count]", dialog).textContent = chosen.size
    ? `${counted(chosen.size, "agent")} chosen.`
    : none;
}

ids.addEventListener("change", showChosen);
search.addEventListener("input", draw);
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault(); // Enter picks the first match, and does not close the dialog.
  if (search.value.trim()) $("input:enabled", choices)?.click();
  search.select();
});
