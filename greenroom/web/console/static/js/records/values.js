// A record's values as people read them.

import { number } from "../lib/format.js";

/** Text is shown as it is stored, since it is the organization's own. */
export function valueText(value) {
  if (Array.isArray(value)) return value.map(valueText).join(", ");
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "number") return number(value);
  return value && typeof value === "object" ? JSON.stringify(value) : (value ?? "");
}
