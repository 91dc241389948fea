// These helpers turn numbers and texts into what the page shows.

const TIME = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/**
 * @param {number} number
 * @param {string} noun Its plural adds an s.
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} number */
export const tokens = (number) => counted(number, "token");

/**
 * @param {number} part
 * @param {number} whole
 */
export const percent = (part, whole) => `${Math.round((100 * part) / whole)}%`;

/**
 * Gives the time of day, and the date unless that is today's.
 * @param {number} unixSeconds
 */
export function clock(unixSeconds) {
  const moment = new Date(1000 * unixSeconds);
  if (moment.toDateString() === new Date().toDateString()) return TIME.format(moment);
  return `${DAY.format(moment)}, ${TIME.format(moment)}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/** @param {number} number */
export function bytes(number) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(number, 1)) / 10), units.length - 1);
  return `${Number((number / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/**
 * Makes newlines and tabs visible, because prompts often diverge at white space.
 * @param {string} text
 */
export const oneLine = (text) => text.replaceAll("\n", "↵").replaceAll("\t", "→");

/**
 * @template {string} Field
 * @param {Record<NoInfer<Field>, number>[]} items
 * @param {Field} field
 */
export const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
