// Markdown, which the server parses. Only the elements listed here are ever built from it.

import { api } from "./api.js";
import { delay, onReconnect } from "./connection.js";
import { el, fill } from "./dom.js";

const ALLOWED = new Set(
  "p br hr em strong s code blockquote ul ol li thead tbody tr th td".split(" "),
);
const ENDPOINT = new URL("markdown", location.href);
const BATCH_TEXTS = 100;
const BATCH_CHARACTERS = 100_000;

const waiting = new Map();
let working = false;

/** The text shows at once as it is, and stays so if it is too long or the server is away. */
export function setMarkdown(element, text) {
  if (!text || text.length > BATCH_CHARACTERS || !element.firstElementChild) {
    element.classList.add("unrendered");
    element.textContent = text;
  }
  if (!text || text.length > BATCH_CHARACTERS) waiting.delete(element);
  else waiting.set(element, text);
  work();
  return element;
}

export const markdown = (text) => setMarkdown(el("div.markdown"), text);

onReconnect(work);

async function work() {
  if (working) return;
  working = true;
  await null; // So that one drawing of the page makes one request.
  while (waiting.size && (await render(nextBatch()))) await delay(150);
  working = false;
}

function nextBatch() {
  let room = BATCH_CHARACTERS;
  return [...waiting].slice(0, BATCH_TEXTS).filter(([, text]) => (room -= text.length) >= 0);
}

async function render(batch) {
  const texts = batch.map(([, text]) => text.toWellFormed());
  const trees = await api.post(ENDPOINT, { texts }).catch(() => null);
  batch.forEach(([element, text], index) => {
    if (!waiting.has(element)) return; // It was emptied, or grew too long, meanwhile.
    element.classList.toggle("unrendered", !trees);
    fill(element, trees ? trees[index].map(build) : waiting.get(element));
    if (trees && waiting.get(element) === text) waiting.delete(element);
  });
  return Boolean(trees);
}

function build(node) {
  if (typeof node === "string") return node;
  const { tag, href, start, align } = node;
  const children = node.children.map(build);
  if (tag === "a")
    return el("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
  if (tag === "pre") return el("pre.code", children);
  if (tag === "table") return el("div.scroll.framed", el("table", children));
  if (/^h[1-6]$/.test(tag)) return el(`h${Math.min(6, Number(tag[1]) + 2)}`, children);
  return el(ALLOWED.has(tag) ? tag : "span", { start, class: align && `align-${align}` }, children);
}
