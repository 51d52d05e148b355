// What is on every page: the account, unread alerts, the assistant, and a guard on double clicks.

import "./alerts/unread.js";
import "./chat/assistant.js";
import { api, apiUrl, session } from "./lib/api.js";
import { $ } from "./lib/dom.js";
import { forgetDrafts } from "./lib/drafts.js";
import { onClick } from "./lib/parts.js";
import { chooseOrganization } from "./organizations.js";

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

onClick("#sign-out", async () => {
  await api.delete(apiUrl("session"));
  sessionStorage.removeItem("greenroom.assistant");
  forgetDrafts();
  location.assign("sign-in");
});

onClick("#switch", chooseOrganization);
