// This is the cache view. It polls the server only while it is visible.
import "./cache-board.js";
import { get, lacksKey } from "./api.js";
import { conversationsOf, showConversations } from "./cache-conversations.js";
import { chosenConversation, forgetChoice, startFilters } from "./cache-filters.js";
import { showMemory } from "./cache-memory.js";
import { showTotals } from "./cache-totals.js";
import { byId } from "./dom.js";
import { showDrafts } from "./drafts.js";
import { messageOf } from "./format.js";
import { chosenModel, listedModels, onModelChange, refreshModels } from "./models.js";
import { clearNotice, showNotice } from "./notices.js";
import { keepingPlace } from "./patch.js";
import { showRequests } from "./requests.js";
import { showTree, startTree } from "./tree.js";

/** @import { CacheTree, ModelResidence, RequestList, RequestRecord } from "./cache-types.js" */

const POLL_MS = 2000;

/** @type {{models: ModelResidence[], model: ModelResidence, tree: CacheTree, list: RequestList} | null} */
let latest = null;
let timer = 0;
// Each refresh gets a number, so that a slow response cannot overwrite that of a newer refresh.
let round = 0;

/**
 * Fetches only the requests that have ended since `known`, unless those are another model's or from before a restart.
 * To tell that, the last known request is fetched again.
 * @param {string} model
 * @param {RequestRecord[]} known
 */
async function latestRequests(model, known) {
  /** @param {number} after */
  const ask = (after) => get("cache/requests", { model, after: String(after) });
  const list = await ask(known.at(-2)?.id ?? 0);
  if (known.length === 0) return { list, continues: true };
  const [first, ...fresh] = list.requests;
  if (first?.time !== known[known.length - 1].time) return { list: await ask(0), continues: false };
  return { list: { ...list, requests: [...known, ...fresh].slice(-list.kept) }, continues: true };
}

function draw() {
  if (!latest) return;
  const { models, model, tree, list } = latest;
  const conversations = conversationsOf(list, tree.nodes);
  const chosen = chosenConversation();
  if (chosen !== null && !conversations.has(chosen)) forgetChoice();
  showTotals(list.requests, tree, model.status === "loaded");
  showRequests(list.requests, conversations);
  showTree(tree, conversations, showConversations(conversations));
  showMemory(models, model);
  showDrafts(list.requests);
}

export async function refreshCache() {
  clearTimeout(timer);
  const mine = ++round;
  if (byId("cache").hidden || document.hidden || !chosenModel()) return clearNotice("cache");
  try {
    const { models } = await get("cache/models");
    if (String(models.map(({ id }) => id)) !== String(listedModels())) await refreshModels();
    const model = models.find(({ id }) => id === chosenModel()) ?? models[0];
    // The tree names requests, so they are fetched after it.
    const tree = await get("cache/tree", { model: model.id });
    const { list, continues } = await latestRequests(model.id, latest?.list.requests ?? []);
    if (mine !== round) return;
    if (!continues || model.id !== latest?.model.id) forgetChoice();
    latest = { models, model, tree, list };
    keepingPlace(byId("cache"), draw);
    clearNotice("cache");
  } catch (error) {
    if (mine !== round) return;
    showNotice("cache", messageOf(error), null);
    if (lacksKey(error)) return; // Polling again would reopen the key dialog that the user has just closed.
  }
  timer = setTimeout(refreshCache, POLL_MS);
}

export function startCache() {
  startFilters(draw);
  startTree(draw);
  onModelChange(refreshCache);
  document.addEventListener("visibilitychange", refreshCache);
}
