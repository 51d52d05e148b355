// The common cron expressions, in words.

const DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const NICKNAMES = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
]);

const isUpTo = (most, field) => /^\d+$/.test(field) && Number(field) <= most;

/** Null for an expression that has no short wording. */
export function inWords(expression) {
  const given = expression.trim().toLowerCase();
  const fields = (NICKNAMES.get(given) ?? given).split(/\s+/);
  const [minute, hour, day, month, weekday] = fields;
  if (fields.length !== 5 || month !== "*" || !isUpTo(59, minute)) return null;
  const minutes = minute.padStart(2, "0");
  if (hour === "*" && day === "*" && weekday === "*") return `Every hour at :${minutes}`;
  const days = isUpTo(23, hour) && daysInWords(day, weekday);
  return days ? `${days} at ${hour.padStart(2, "0")}:${minutes}` : null;
}

function daysInWords(day, weekday) {
  if (day !== "*") return weekday === "*" && isUpTo(31, day) && `Day ${Number(day)} of each month`;
  if (weekday === "*") return "Every day";
  if (["1-5", "mon-fri"].includes(weekday)) return "Weekdays";
  const name = isUpTo(7, weekday)
    ? DAYS[weekday % 7]
    : DAYS.find((each) => each.slice(0, 3).toLowerCase() === weekday);
  return name && `${name}s`;
}
