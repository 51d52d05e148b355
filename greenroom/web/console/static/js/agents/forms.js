// The dialogs of built-in and custom agents. Each control is named after the API's field.

import { api, path, session } from "../lib/api.js";
import { openForm } from "../lib/dialog.js";
import { $, el, fill, icon } from "../lib/dom.js";
import { label } from "../lib/format.js";
import { badge, toast } from "../lib/parts.js";

/** With no agent, create one. */
export function editAgent(agent, reload) {
  const dialog = $(agent?.agentType === "BuiltIn" ? "#built-in-dialog" : "#custom-dialog");
  const form = $("form", dialog);
  const controls = [...form.elements].filter((control) => control.name);
  form.reset();
  for (const control of controls) {
    if (agent) write(control, agent[control.name]);
    control.disabled = !session.isAdmin;
  }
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

  form.oninput = () => showSliders(form);
  showSliders(form);

  const before = new Map(controls.map((control) => [control, read(control)]));
  openForm(dialog, agent?.name ?? "New agent", async () => {
    // Only what was edited is sent, so that somebody else's change to another field survives.
    const edited = controls.filter((control) => !agent || read(control) !== before.get(control));
    const fields = Object.fromEntries(edited.map((control) => [control.name, read(control)]));
    if ("modelId" in fields) fields.modelDisplayName = null;
    const saved = await (agent
      ? api.put(path`ai-agents/${agent.id}`, fields)
      : api.post("ai-agents", fields));
    await reload();
    toast("good", `Saved ${saved.name}.`);
    return $(`[data-key="Edit${CSS.escape(saved.id)}"]`);
  });
}

function showSliders(form) {
  for (const slider of form.querySelectorAll("[type=range]"))
    slider.previousElementSibling.textContent = slider.value;
}

function read(control) {
  if (control.type === "checkbox") return control.checked;
  if (control.value === "") return null;
  return ["number", "range"].includes(control.type) ? control.valueAsNumber : control.value;
}

function write(control, value) {
  if (control.type === "checkbox") control.checked = value;
  else if (control.type === "color")
    control.value = value?.replace(/^#(.)(.)(.)$/, "#$1$1$2$2$3$3") ?? control.value;
  else {
    const isUnlisted =
      control.options && ![...control.options].some((option) => option.value === value);
    if (isUnlisted) control.append(el("option", value));
    control.value = value ?? "";
  }
}
