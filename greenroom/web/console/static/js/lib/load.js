// Keeping a part of a page up to date, with its error state.

import { delay, onReconnect } from "./connection.js";
import { fill, refill } from "./dom.js";
import { loadingState, moreButton, showError } from "./parts.js";

const PAGE_SIZE = 50;

/**
 * Show what `read` returns now, after a reconnect, `every` so many milliseconds, and on each call of
 * the function returned. An answer that is unchanged or overtaken is not shown.
 */
export function keepLoaded(element, read, show, { every } = {}) {
  let latest = 0;
  let shown = null;

  async function load() {
    const turn = ++latest;
    try {
      const value = await read();
      const text = JSON.stringify(value);
      if (turn !== latest || text === shown) return;
      shown = text;
      show(value);
    } catch (error) {
      // While the server is away, the banner says so and the last answer stays.
      if (turn !== latest || (error.status === 0 && shown) || shown === error.message) return;
      shown = error.message;
      showError(element, error, retry);
    }
  }

  function retry() {
    shown = null;
    fill(element, loadingState());
    load();
  }

  async function poll() {
    await load();
    while (every) {
      await delay(every);
      if (!document.hidden) await load();
    }
  }

  onReconnect(load);
  poll();
  return load;
}

/**
 * Like `keepLoaded`, for a list that ends in "Show more". `read(wanted)` gives that many items, and
 * `draw` turns its answer into elements. `fromStart` on the function returned forgets the growth.
 */
export function keepListed(element, read, draw, { size = PAGE_SIZE, ...options } = {}) {
  let wanted = size;
  const showUpTo = (count) => {
    wanted = count;
    return load();
  };
  const more = () => showUpTo(wanted + size);
  const show = (found) => refill(element, draw(found), found.nextCursor && moreButton(more));
  const load = keepLoaded(element, () => read(wanted), show, options);
  return Object.assign(load, { fromStart: () => showUpTo(size) });
}
