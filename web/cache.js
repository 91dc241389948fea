// This is the cache view. It polls the server only while it is visible.
import { get, lacksKey } from "./api.js";
import { byId, html } from "./dom.js";
import { showDrafts } from "./drafts.js";
import { bytes, count, duration, messageOf, percent, sum, tokens } from "./format.js";
import { chosenModel, onModelChange } from "./models.js";
import { clearNotice, showNotice } from "./notices.js";
import { showRequests } from "./requests.js";
import { showTree, startTree } from "./tree.js";

/** @import { CacheTree, RequestRecord, Tier, TierUse } from "./types.js" */

const POLL_MS = 2000;
// The server lists at most this many requests, and the page keeps as many.
const MOST_REQUESTS = 256;

/** @type {RequestRecord[]} */
let requests = [];
let timer = 0;
// Each refresh gets a number, so that a slow response cannot overwrite that of a newer refresh.
let round = 0;

/**
 * Returns `known` plus the requests that have ended since, or `known` itself if there are none.
 * Ids restart when a model is loaded, so the last known request is fetched again to check that it is the same one.
 * @param {string} model
 * @param {RequestRecord[]} known
 */
async function latestRequests(model, known) {
  /** @param {number} after */
  const ask = async (after) => (await get("cache/requests", { model, after: String(after) })).requests;
  if (known.length === 0) return ask(0);
  const [first, ...fresh] = await ask(known.at(-2)?.id ?? 0);
  if (first?.time !== known[known.length - 1].time) return ask(0);
  return fresh.length > 0 ? [...known, ...fresh].slice(-MOST_REQUESTS) : known;
}

/**
 * @param {string} name
 * @param {string} figure
 * @param {...HTMLElement} more
 */
const tile = (name, figure, ...more) =>
  html("div", {}, html("dt", {}, name), html("dd", {}, html("b", {}, figure), ...more));

/** @param {string} text */
const note = (text) => html("span", { class: "note" }, text);

/**
 * @param {string} name
 * @param {Tier} tier
 * @param {TierUse} use
 * @param {boolean} hidesUse
 */
function budgetTile(name, tier, { used, budget }, hidesUse) {
  if (budget === 0) return tile(name, "–", note("not in use"));
  if (hidesUse) return tile(name, "–", note(`of ${bytes(budget)}; shown only locally, or with a key`));
  const filling = html("i", { class: tier, style: { "--size": used } });
  const gauge = html("div", { class: "bar", style: { "--longest": budget } }, filling);
  return tile(name, bytes(used), note(`of ${bytes(budget)}`), gauge);
}

/** @param {CacheTree} tree */
function showTotals({ ram, disk, hides_use: hidesUse }) {
  // What was computed between requests is no saving of work.
  const [ahead, prompts] = [sum(requests, "ahead"), sum(requests, "prompt")];
  const reused = Math.max(0, sum(requests, "reused") - ahead);
  const share = `${count(reused)} of ${tokens(prompts)}${ahead > 0 ? `; ${count(ahead)} more were computed ahead` : ""}`;
  const explanations = requests.map(({ explanation }) => explanation).filter((given) => given !== null);
  byId("totals").replaceChildren(
    tile("Reused", prompts > 0 ? percent(reused, prompts) : "–", note(share)),
    tile("Spent on old text", duration(sum(explanations, "seconds")), note(tokens(sum(explanations, "tokens")))),
    budgetTile("RAM", "ram", ram, hidesUse),
    budgetTile("Disk", "disk", disk, hidesUse),
  );
}

export async function refreshCache() {
  clearTimeout(timer);
  const mine = ++round;
  const model = chosenModel();
  if (byId("cache").hidden || document.hidden || !model) return clearNotice("cache");
  try {
    const [latest, tree] = await Promise.all([latestRequests(model, requests), get("cache/tree", { model })]);
    if (mine !== round) return;
    if (latest !== requests) {
      requests = latest;
      showRequests(requests);
      showDrafts(requests);
    }
    showTotals(tree);
    showTree(tree);
    clearNotice("cache");
  } catch (error) {
    if (mine !== round) return;
    showNotice("cache", messageOf(error), null);
    if (lacksKey(error)) return; // Polling again would reopen the key dialog that the user has just closed.
  }
  timer = setTimeout(refreshCache, POLL_MS);
}

export function startCache() {
  startTree();
  onModelChange(refreshCache);
  document.addEventListener("visibilitychange", refreshCache);
}
