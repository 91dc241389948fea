// The cache view. It asks the server only while it can be seen.
import { get } from "./api.js";
import { byId, html } from "./dom.js";
import { showDrafts } from "./drafts.js";
import { bytes, count, duration, percent, sum, tokens } from "./format.js";
import { chosenModel, onModelChange } from "./models.js";
import { clearNotice, showNotice } from "./notices.js";
import { showRequests } from "./requests.js";
import { showTree, startTree } from "./tree.js";

const POLL_MS = 2000;
// As many as the server lists.
const MOST_REQUESTS = 256;

let requests = [];
let timer = 0;
// Counts the refreshes, so that a late answer cannot overwrite a later one.
let round = 0;

// Ids begin anew when a model is loaded. So the last known request is fetched again, to see that it is still the same.
async function latestRequests(model, known) {
  const ask = async (after) => (await get("cache/requests", { model, after })).requests;
  if (known.length === 0) return ask(0);
  const [first, ...fresh] = await ask(known.at(-2)?.id ?? 0);
  if (first?.time !== known.at(-1).time) return ask(0);
  return fresh.length > 0 ? [...known, ...fresh].slice(-MOST_REQUESTS) : known;
}

const tile = (name, figure, ...more) =>
  html("div", {}, html("dt", {}, name), html("dd", {}, html("b", {}, figure), ...more));

const note = (text) => html("span", { class: "note" }, text);

function budgetTile(name, tier, { used, budget }, hidesUse) {
  if (budget === 0) return tile(name, "–", note("not in use"));
  if (hidesUse) return tile(name, "–", note(`of ${bytes(budget)}; shown only locally, or with a key`));
  const filling = html("i", { class: tier, style: { "--size": used } });
  const gauge = html("div", { class: "bar", style: { "--longest": budget } }, filling);
  return tile(name, bytes(used), note(`of ${bytes(budget)}`), gauge);
}

function showTotals({ ram, disk, hides_use: hidesUse }) {
  const [reused, prompts] = [sum(requests, "reused"), sum(requests, "prompt")];
  const explanations = requests.map(({ explanation }) => explanation).filter(Boolean);
  byId("totals").replaceChildren(
    tile("Reused", prompts > 0 ? percent(reused, prompts) : "–", note(`${count(reused)} of ${tokens(prompts)}`)),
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
    showNotice("cache", error.message, null);
    if (error.status === 401) return; // The user has declined to give a key.
  }
  timer = setTimeout(refreshCache, POLL_MS);
}

export function startCache() {
  startTree();
  onModelChange(refreshCache);
  document.addEventListener("visibilitychange", refreshCache);
}
