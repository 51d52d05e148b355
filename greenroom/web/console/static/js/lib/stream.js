// Server-sent events that outlast a restart. EventSource would hide why one was refused, and give up on a proxy's 502.

import { parseJson, request } from "./api.js";
import { delay, reconnected } from "./connection.js";

/**
 * Call `onEvent(data)` for each event, resuming after the last one whenever the stream ends.
 * It returns when `signal` aborts or `isOver()`, and throws if the server refuses. Once it has
 * been open, it waits out the refusals that may pass.
 */
export async function follow(address, { after, signal, onEvent, onOpen, isOver }) {
  let wait = 250;
  let hasOpened = false;
  while (!signal?.aborted) {
    const hidden = await whileVisible();
    const either = AbortSignal.any([hidden.signal, signal ?? hidden.signal]);
    try {
      const headers = after == null ? {} : { "Last-Event-ID": after };
      const response = await request("GET", address, { headers, signal: either });
      hasOpened = true;
      onOpen?.();
      for await (const event of events(response.body)) {
        either.throwIfAborted();
        after = event.id ?? after;
        const data = parseJson(event.data ?? "null");
        // After an error the stream ends, and the next request finds out whether the fault lasts.
        if (!data || (data.type === "error" && data.error)) continue;
        wait = 250;
        onEvent(data);
      }
      if (response.status === 204 || isOver?.()) return;
    } catch (error) {
      if (either.aborted) continue;
      const mayPass = error.status === 429 || error.status >= 500;
      if (error.status && !(hasOpened && mayPass)) throw error;
      await reconnected();
    } finally {
      hidden.abort();
    }
    await delay(wait);
    wait = Math.min(wait * 2, 3000);
  }
}

/** A browser has six connections for all of a site's tabs, so hidden ones give theirs up. */
async function whileVisible() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
  const hidden = new AbortController();
  document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
  return hidden;
}

async function* events(body) {
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      // The API writes each event's JSON on one line.
      const fields = block.split("\n").map((line) => line.match(/^(\w+): ?(.*)$/s)?.slice(1) ?? []);
      yield Object.fromEntries(fields);
    }
  }
}
