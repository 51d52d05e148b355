// The dialogs of built-in and custom agents. Each control is named after the API's field.

import { api, path, session } from "../lib/api.js";
import { openForm } from "../lib/dialog.js";
import { $, fill, icon } from "../lib/dom.js";
import { label } from "../lib/format.js";
import { badge, toast } from "../lib/parts.js";

/** With no agent, create one. */
export function editAgent(agent, reload) {
  const dialog = $(agent?.agentType === "BuiltIn" ? "#built-in-dialog" : "#custom-dialog");
  const form = $("form", dialog);
  for (const control of form.querySelectorAll("[name]")) control.disabled = !session.isAdmin;
  if (agent?.agentType === "BuiltIn") {
    fill(
      $("[data-scopes]"),
      agent.contextScopes.map((scope) => badge("good", icon("data"), label(scope))),
    );
  }
  Object.assign($("[type=submit]", form), {
    hidden: !session.isAdmin,
    textContent: agent ? "Save changes" : "Create agent",
  });
  form.oninput = form.onchange = () => showSliders(form);

  async function save(draft) {
    const saved = await (agent
      ? update(agent, draft, reload)
      : api.post("ai-agents", draft.values));
    await reload();
    toast("good", `Saved ${saved.name}.`);
    return $(`[data-key="Edit${CSS.escape(saved.id)}"]`);
  }
  openForm(dialog, agent?.name ?? "New agent", save, { record: agent ?? {}, name: agent?.id });
}

/** Only what was edited is sent, so that somebody else's change to another field survives. */
async function update({ id }, draft, reload) {
  const fields = { ...draft.edits, expected: draft.origins };
  if ("modelId" in fields) fields.modelDisplayName = null;
  try {
    return await api.put(path`ai-agents/${id}`, fields);
  } catch (error) {
    if (error.status === 409) {
      reload();
      const { items } = await api.list("ai-agents");
      for (const agent of items) if (agent.id === id) draft.rebase(agent);
    }
    throw error;
  }
}

function showSliders(form) {
  for (const slider of form.querySelectorAll("[type=range]"))
    slider.previousElementSibling.textContent = slider.value;
}
