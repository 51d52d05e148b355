import { $, fill } from "./lib/dom.js";
import { notice } from "./lib/parts.js";

const { api, next, fromElsewhere } = document.body.dataset;
const form = $("form");

// A link from another site arrives without the cookie. Following it again from here sends it.
if (fromElsewhere !== undefined) location.replace(next);

async function signIn() {
  const response = await fetch(`${api}session`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ apiKey: form.elements.apiKey.value }),
  }).catch(() => null);
  if (response?.ok) return location.replace(next);
  fill($("[data-problem]"), notice("danger", await whyRefused(response))).hidden = false;
  form.elements.apiKey.select();
}

async function whyRefused(response) {
  if ([400, 401].includes(response?.status))
    return "That key is not valid. It may be mistyped or revoked.";
  const error = (await response?.json().catch(() => null))?.error;
  return error ? `Not signed in: ${error.message}` : "The server is not answering. Try again.";
}

form.addEventListener("submit", signIn);
