// The count of unread alerts in the sidebar.

import { api } from "../lib/api.js";
import { $, el, fill } from "../lib/dom.js";
import { keepLoaded } from "../lib/load.js";

const MOST_SHOWN = 99;

const read = async () => (await api.get("alerts?status=open&limit=1")).total;

function show(count) {
  const text = count > MOST_SHOWN ? `${MOST_SHOWN}+` : String(count);
  fill($("#unread"), text, el("span.unseen", " unread")).hidden = !count;
}

// A failure is drawn off the page: the count stays as it was, and the Alerts page says why.
export const reloadUnread = keepLoaded(el("div"), read, show, { every: 15_000 });
