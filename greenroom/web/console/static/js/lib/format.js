// Numbers, times and names as people read them.

import { el } from "./dom.js";

export const DAY = 86_400_000;

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 20 });

export const counted = (count, one, many = `${one}s`) =>
  `${number(count)} ${count === 1 ? one : many}`;

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const label = (key) => capitalised(key.replace(/[_-]/g, " "));

/** Phrases on one line, of which those that are missing are left out. */
export const dotted = (...phrases) => phrases.filter(Boolean).join(" · ");

export function duration(milliseconds) {
  const whole = Math.max(0, Math.round(milliseconds));
  if (whole < 1000) return `${whole} ms`;
  if (whole < 60_000) return `${(whole / 1000).toFixed(1)} s`;
  const minutes = Math.floor(whole / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(whole / 1000) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function fileSize(bytes) {
  if (bytes < 1000) return counted(bytes, "byte");
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** The date in UTC on which a period of so many days began, counting today. */
export const firstOfLast = (days) =>
  new Date(Date.now() - (days - 1) * DAY).toISOString().slice(0, 10);

/** The time of day, with as much of the date as differs from today's. */
export function when(moment) {
  const [date, now] = [new Date(moment), new Date()];
  const day = date.toDateString() === now.toDateString() ? {} : { month: "short", day: "numeric" };
  if (date.getFullYear() !== now.getFullYear()) day.year = "numeric";
  const text = date.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit" });
  return el("time", { datetime: date.toISOString(), title: date.toLocaleString() }, text);
}

/** A record's value. Text is shown as it is stored, since it is the organization's own. */
export function valueText(value) {
  if (Array.isArray(value)) return value.map(valueText).join(", ");
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "number") return number(value);
  return value && typeof value === "object" ? JSON.stringify(value) : (value ?? "");
}

export const pretty = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);
