// Whether the server answers, and waiting until it does again.

import { $ } from "./dom.js";

const listeners = [];
let recovery = null;

export const delay = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export const onReconnect = (listener) => listeners.push(listener);

/** Call it when a request got no answer. All callers share one series of tries. */
export function reconnected() {
  recovery ??= recover();
  return recovery;
}

async function recover() {
  for (let wait = 250; !(await answers()); wait = Math.min(wait * 2, 3000)) {
    $("#offline").hidden = false;
    await delay(wait);
  }
  const wasDown = !$("#offline").hidden;
  $("#offline").hidden = true;
  recovery = null;
  if (wasDown) for (const listener of listeners) listener();
}

async function answers() {
  const options = { method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(5000) };
  return fetch(import.meta.url, options).then(
    (response) => response.status < 500,
    () => false,
  );
}
