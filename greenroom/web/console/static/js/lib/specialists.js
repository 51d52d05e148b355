// The names of the built-in agents, which the API refers to by key.

import { api } from "./api.js";

export async function specialistNames() {
  const { items } = await api.list("ai-agents", { type: "builtin" });
  return Object.fromEntries(items.map((agent) => [agent.specialistKey, agent.name]));
}
