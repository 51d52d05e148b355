// The names of the built-in agents, which the API refers to by key.

import { api } from "./api.js";

export async function specialistNames() {
  const { items } = await api.list("ai-agents", { type: "builtin" });
  return Object.fromEntries(items.map((agent) => [agent.specialistKey, agent.name]));
}

/** Like `api.list`, with the specialists' `names` beside the items. */
export async function listWithNames(address, query) {
  const [found, names] = await Promise.all([api.list(address, query), specialistNames()]);
  return { ...found, names };
}
