// These helpers turn numbers and texts into what the page shows.

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/** @param {number} number */
export const tokens = (number) => `${count(number)} ${number === 1 ? "token" : "tokens"}`;

/**
 * @param {number} part
 * @param {number} whole
 */
export const percent = (part, whole) => `${Math.round((100 * part) / whole)}%`;

/** @param {number} unixSeconds */
export const clock = (unixSeconds) => new Date(1000 * unixSeconds).toLocaleTimeString([], { hourCycle: "h23" });

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)} min ${whole % 60} s`;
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
