// What is on every page: the account, and the floating assistant.

import "./chat/assistant.js";
import { api, apiUrl, session } from "./lib/api.js";
import { openForm } from "./lib/dialog.js";
import { $ } from "./lib/dom.js";
import { reporting } from "./lib/parts.js";

$("#organization").textContent = session.organization;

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
    await api.get(apiUrl(`organizations/${encodeURIComponent(name)}/ai-agents?limit=1`));
    localStorage.setItem("greenroom.organization", name);
    sessionStorage.removeItem("greenroom.assistant");
    location.assign("./");
  });
  input.select();
});
