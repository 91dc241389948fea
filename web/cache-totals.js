// These tiles sum up the listed requests, and show how full the cache is.
import { byId, html } from "./dom.js";
import { bytes, count, counted, duration, percent, sum, tokens } from "./format.js";
import { patch } from "./patch.js";

/** @import { CacheTree, RequestRecord, TierUse } from "./cache-types.js" */

// The server gives the largest size that it can count for a tier without a limit.
const NO_LIMIT = 2 ** 60;

/**
 * @param {string} name
 * @param {string} figure
 * @param {string} note
 * @param {HTMLElement} [gauge]
 */
const tile = (name, figure, note, gauge) =>
  html("div", {}, html("dt", {}, name), html("dd", {}, html("b", {}, figure), html("span", { class: "note" }, note), gauge));

/**
 * @param {string} name
 * @param {TierUse} use
 * @param {boolean} hidesUse
 * @param {Record<string, number>} parts The bytes of each part of the gauge, by its class.
 * @param {string} [remark]
 */
function budgetTile(name, { used, budget }, hidesUse, parts, remark = "") {
  const limit = budget < NO_LIMIT ? `of ${bytes(budget)}` : "without a limit";
  if (budget === 0) return tile(name, "–", "not in use");
  if (hidesUse) return tile(name, "–", `${limit}; shown only locally, or with a key`);
  const fillings = Object.entries(parts).map(([kind, size]) => html("i", { class: kind, style: { "--size": size } }));
  return tile(name, bytes(used), limit + remark, html("div", { class: "bar", style: { "--longest": budget } }, fillings));
}

/**
 * @param {RequestRecord[]} requests
 * @param {CacheTree} tree
 * @param {boolean} isLoaded
 */
export function showTotals(requests, { ram, disk, hides_use: hidesUse }, isLoaded) {
  // What was computed between requests is no saving of work, and a cancelled prompt counts as far as it was read.
  const ahead = sum(requests, "ahead");
  const read = requests.reduce((total, it) => total + Math.min(it.prompt, it.reused + it.computed), 0);
  const reused = Math.max(0, sum(requests, "reused") - ahead);
  const share = `${count(reused)} of ${tokens(read)}${ahead > 0 ? `; ${count(ahead)} more were computed ahead` : ""}`;
  const misses = requests.flatMap(({ explanation }) => explanation ?? []);
  const others = disk.used - disk.model;
  const diskRemark = others > 0 ? `; ${bytes(disk.model)} is this model's` : "";
  patch(byId("totals"), [
    tile("Time saved", duration(sum(requests, "saved_seconds")), `estimated, in ${counted(requests.length, "request")}`),
    tile("Lost to cache misses", duration(sum(misses, "seconds")), `for ${tokens(sum(misses, "tokens"))} of old text`),
    tile("Reused", read > 0 ? percent(reused, read) : "–", share),
    isLoaded
      ? budgetTile("RAM cache", ram, hidesUse, { ram: ram.used })
      : tile("RAM cache", bytes(0), "while the model is not loaded"),
    budgetTile("Disk cache", disk, hidesUse, { own: disk.model, others }, diskRemark),
  ]);
}
