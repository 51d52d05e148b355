// What is on every page: the account, the floating assistant, and a guard on double clicks.

import "./chat/assistant.js";
import { api, apiUrl, session } from "./lib/api.js";
import { openForm } from "./lib/dialog.js";
import { $ } from "./lib/dom.js";
import { reporting } from "./lib/parts.js";

$("#organization").textContent = session.organization;

// A pressed button may give way at once, as Send does to Stop and one approval to the next.
let pressed = null;
addEventListener(
  "click",
  (event) => {
    const button = event.target.closest("button");
    if (event.detail <= 1) pressed = button;
    if (!button || button === pressed) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

$("#sign-out")?.addEventListener(
  "click",
  reporting(async () => {
    await api.delete(apiUrl("session"));
    sessionStorage.removeItem("greenroom.assistant");
    location.assign("sign-in");
  }),
);

$("#switch")?.addEventListener("click", () => {
  const input = $("#switcher input");
  input.value = session.organization;
  openForm($("#switcher"), "Switch organization", async () => {
    const name = input.value.trim();
    if (/^\.{0,2}$|\//.test(name)) throw new Error("A name needs some text, and no slash.");
    await api.get(apiUrl(`organizations/${encodeURIComponent(name)}/ai-agents?limit=1`));
    localStorage.setItem("greenroom.organization", name);
    sessionStorage.removeItem("greenroom.assistant");
    location.assign("./");
  });
  input.select();
});
