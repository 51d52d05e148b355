// Switching between organizations, which a server with no keys allows.

import { api, apiUrl, path, session } from "./lib/api.js";
import { openForm } from "./lib/dialog.js";
import { $, fillOptions } from "./lib/dom.js";

export async function chooseOrganization() {
  const { items } = await api.list(apiUrl("session/organizations"));
  const names = [...new Set([...items, session.organization])];
  const { organization: chosen, name: typed } = $("#switcher form").elements;
  fillOptions(chosen, [...names, ""], (name) => name || "Another…");
  chosen.onchange = () => (typed.disabled = typed.parentElement.hidden = Boolean(chosen.value));
  const save = () => open(chosen.value || resolve(typed.value.trim(), names));
  const record = { organization: session.organization };
  openForm($("#switcher"), "Switch organization", save, { record });
}

/** A name that differs from a known one only in case means that one. */
function resolve(name, known) {
  if (/^\.{0,2}$|\//.test(name)) throw new Error("A name needs some text, and no slash.");
  if (known.includes(name)) return name;
  return known.find((each) => each.toLowerCase() === name.toLowerCase()) ?? name;
}

async function open(name) {
  await api.get(apiUrl(path`organizations/${name}/ai-agents?limit=1`));
  localStorage.setItem("greenroom.organization", name);
  sessionStorage.removeItem("greenroom.assistant");
  location.assign("./");
}
