// The REST API. A path is relative to the organization, unless it is a URL.

import { reconnected } from "./connection.js";
import { capitalised, label } from "./format.js";
import { plainly } from "./wording.js";

const page = document.body.dataset;
const GATEWAY_FAILURES = [502, 503, 504];
const TOO_LARGE = "That is too large for this server."; // A proxy says so without a body of ours.

export const session = {
  access: page.access,
  user: page.user,
  isAdmin: page.role === "admin",
  organization:
    (page.access === "open" && localStorage.getItem("greenroom.organization")) || page.organization,
};

class ApiError extends Error {
  /** A status of 0 means that the server did not answer. */
  constructor(status, { message, problems = [] }) {
    problems = problems.map((each) => ({ ...each, message: plainly(each.message) }));
    super(capitalised(problems[0]?.field ? problems.map(withField).join("; ") : plainly(message)));
    Object.assign(this, { status, problems });
  }
}

function withField({ field, message }) {
  const words = field.split(".")[0].replace(/(?=[A-Z])/g, " ");
  return `${label(words.toLowerCase())}: ${message}`;
}

/** A template tag that keeps each value within one segment of a path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export const apiUrl = (rest) => new URL(page.api + rest, location.href);

export function url(address) {
  return address instanceof URL
    ? address
    : apiUrl(path`organizations/${session.organization}/` + address);
}

export async function request(method, address, { body, headers = {}, signal } = {}) {
  if (page.csrf) headers["X-CSRF-Token"] = page.csrf;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url(address), { method, headers, body, signal }).catch(() => {
    signal?.throwIfAborted();
    throw unanswered();
  });
  if (response.ok) return response;
  const error = (await response.json().catch(() => null))?.error;
  if (!error && GATEWAY_FAILURES.includes(response.status)) throw unanswered();
  if (response.status === 401 && page.access !== "host") location.reload(); // Which leads to the sign-in page.
  if (error?.code === "csrf")
    error.message = "You signed in again in another tab. Reload this page.";
  const { status } = response;
  const message = status === 413 ? TOO_LARGE : `The server could not do that (${status}).`;
  throw new ApiError(status, error ?? { message });
}

function unanswered() {
  reconnected();
  return new ApiError(0, { message: "The server is not answering." });
}

/** A folder, or a file saved again since it was chosen, would fail as if the server were away. */
async function readable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
    return file;
  } catch {
    throw new Error(`${file.name} is a folder, or has changed since you chose it.`);
  }
}

/** A long id in a tool's arguments keeps its digits, so what is approved is what was shown. */
export const parseJson = (text) =>
  JSON.parse(text, (_key, value, context) =>
    context && Number.isInteger(value) && !Number.isSafeInteger(value)
      ? JSON.rawJSON(context.source)
      : value,
  );

const json = (method) => async (address, body) => {
  const response = await request(method, address, { body });
  return response.status === 204 ? null : parseJson(await response.text());
};

export const api = {
  get: json("GET"),
  post: json("POST"),
  put: json("PUT"),
  delete: json("DELETE"),

  async upload(address, files) {
    const form = new FormData();
    for (const file of files) form.append("files", await readable(file));
    return api.post(address, form);
  },

  page(address, cursor, query = {}) {
    const target = url(address);
    for (const [name, value] of Object.entries({ ...query, cursor }))
      if (value) target.searchParams.set(name, value);
    return api.get(target);
  },

  /** The items of every page, or of as many pages as hold `wanted`. */
  async list(address, { wanted = Infinity, ...query } = {}) {
    const found = { items: [], nextCursor: null };
    do {
      const limit = Math.min(200, wanted - found.items.length);
      const next = await api.page(address, found.nextCursor, { ...query, limit });
      Object.assign(found, next, { items: [...found.items, ...next.items] });
    } while (found.nextCursor && found.items.length < wanted);
    return found;
  },
};
