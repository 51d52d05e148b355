import { api, path, session } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { $, el, icon, refill } from "../lib/dom.js";
import { label } from "../lib/format.js";
import { keepLoaded } from "../lib/load.js";
import { avatar, emptyState, kindBadge, toast } from "../lib/parts.js";
import { editAgent } from "./forms.js";

const SHOWN_SCOPES = 3;

const reload = keepLoaded($("#built-in"), read, show);
const edit = (agent) => editAgent(agent, reload);
const add = () => edit(null);

$("#add")?.addEventListener("click", add);

async function read() {
  try {
    return (await api.list("ai-agents")).items;
  } catch (error) {
    if (error.status !== 0 || $("#custom .skeleton")) $("#custom").parentElement.hidden = true;
    throw error;
  }
}

function show(agents) {
  const cards = (type) => agents.filter((agent) => agent.agentType === type).map(card);
  const custom = cards("Custom");
  refill($("#built-in"), cards("BuiltIn"));
  refill(
    $("#custom"),
    custom.length ? [custom, addButton("button.card.add-card", "Add another")] : noCustomAgents(),
  );
  $("#custom").parentElement.hidden = false;
}

function addButton(selector, text) {
  return session.isAdmin && el(selector, { "data-key": "add", onclick: add }, icon("plus"), text);
}

function noCustomAgents() {
  const text = "Give a point of view its own voice, such as a cautious CFO or a devil's advocate.";
  return el(
    "div.card.whole-row",
    emptyState("pen", "No custom agents yet", text, addButton("button.button", "Create one")),
  );
}

function card(agent) {
  const isCustom = agent.agentType === "Custom";
  const isManaged = isCustom && session.isAdmin;
  const action = (selector, verb, act, content = verb) => {
    const names = { "aria-label": `${verb} ${agent.name}`, "data-key": verb + agent.id };
    return el(selector, { ...names, onclick: () => act(agent) }, content);
  };
  return el(
    agent.isActive ? "article.card.agent" : "article.card.agent.inactive",
    { "aria-label": agent.name },
    el("header.row", avatar(agent), kindBadge(agent.agentType)),
    el(
      "div",
      el("h3.clamp", { title: agent.name }, agent.name),
      el("p.muted.small.clamp", agent.roleTitle),
    ),
    el("div.chips", (isCustom ? traits(agent) : scopes(agent)).filter(Boolean).map(chip)),
    el(
      "footer.row",
      el(
        "span.grow.row.small.muted",
        el("span.dot", { "data-tone": agent.isActive ? "good" : "plain" }),
        agent.isActive ? "Active" : "Inactive",
      ),
      isManaged && action("button.button.quiet.square.small", "Delete", remove, icon("trash")),
      action("button.button.small", session.isAdmin ? "Edit" : "View", edit),
    ),
  );
}

const chip = (text) => el("span.chip", el("span.clip", text));

function scopes({ contextScopes, customInstructions }) {
  const more = contextScopes.length - SHOWN_SCOPES;
  const shown = contextScopes.slice(0, SHOWN_SCOPES).map(label);
  return [...shown, more > 0 && `${more} more`, customInstructions && "Has instructions"];
}

function traits(agent) {
  const model = agent.modelDisplayName ?? agent.modelId;
  return [agent.communicationStyle, model, agent.canCallBuiltInAgents && "Consults built-ins"];
}

function remove(agent) {
  const text =
    "It leaves every conversation, and what it has said stays there. This cannot be undone.";
  confirmThen({ title: `Delete ${agent.name}?`, text, action: "Delete" }, async () => {
    await api.delete(path`ai-agents/${agent.id}`);
    await reload();
    toast("good", `Deleted ${agent.name}.`);
    return $("#add");
  });
}
