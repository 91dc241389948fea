// This module sorts the requests and the tree's branches into conversations, and lists those.
import { conversationLink, delayOf, filterConversations, firstRows } from "./cache-filters.js";
import { byId, html } from "./dom.js";
import { clock, count, counted, duration, tokens } from "./format.js";
import { patch } from "./patch.js";

/** @import { Conversation, NamedConversation, RequestList, Tier, TreeNode } from "./cache-types.js" */

/** @type {Record<Tier, string>} The slowest comes last. */
export const TIERS = { live: "live in the engine", ram: "in RAM", disk: "on disk", evicted: "evicted" };
const KINDS = { chat: "", sub_agent: "sub-agent", side_request: "side request", raw_prompts: "" };

/** @param {NamedConversation} conversation */
const titleOf = ({ id, name, kind }) => name || (kind === "raw_prompts" ? "Prompts without chat" : `Conversation ${id}`);

/**
 * Returns each node's path from the root, by its id.
 * @param {TreeNode[]} nodes
 */
function pathsOf(nodes) {
  /** @type {Map<number, TreeNode[]>} */
  const paths = new Map();
  for (const node of nodes) paths.set(node.id, [...(paths.get(node.parent) ?? []), node]);
  return paths;
}

/**
 * Gives each conversation the branches that its requests have left, with that of its latest turn first.
 * @param {Map<string, Conversation>} conversations
 * @param {TreeNode[]} nodes
 */
function addBranches(conversations, nodes) {
  const parents = new Set(nodes.map(({ parent }) => parent));
  const paths = [...pathsOf(nodes).values()];
  const leaves = paths.filter((path) => !parents.has(path[path.length - 1].id));
  const lastEnds = new Map(leaves.map((path) => [path, path.findLast((node) => node.requests.length > 0)]));
  const pathOfRequest = new Map(paths.flatMap((path) => path[path.length - 1].requests.map((id) => [id, path])));
  for (const conversation of conversations.values()) {
    const found = conversation.requests.filter(({ id }) => pathOfRequest.has(id));
    const latest = found.findLast((request) => !request.is_side_request) ?? found.at(-1);
    const prompt = latest && pathOfRequest.get(latest.id);
    if (!prompt) continue;
    const own = leaves.filter((path) => found.some(({ id }) => lastEnds.get(path)?.requests.includes(id)));
    const main = own.find((path) => lastEnds.get(path) === prompt.at(-1)) ?? prompt;
    conversation.branches = [main, ...own.filter((path) => path !== main)];
  }
  // The server has no request for these, as after a restart, and has read their names from their tokens.
  const byTitle = new Map([...conversations.values()].map((conversation) => [conversation.title, conversation]));
  for (const path of leaves.filter((leaf) => !lastEnds.get(leaf))) {
    const title = path[path.length - 1].name || "Prompts without a name";
    const conversation = byTitle.get(title) ?? { key: `stored ${title}`, title, client: "", requests: [], branches: [] };
    conversation.branches.push(path);
    byTitle.set(title, conversation);
    conversations.set(conversation.key, conversation);
  }
}

/**
 * Returns the conversations by their keys. The oldest of those that have requests comes first.
 * @param {RequestList} list
 * @param {TreeNode[]} nodes
 */
export function conversationsOf(list, nodes) {
  /** @type {Map<string, Conversation>} */
  const conversations = new Map();
  for (const named of list.conversations) {
    const [key, client] = [String(named.id), [named.client, KINDS[named.kind]].filter(Boolean).join(" ")];
    conversations.set(key, { key, title: titleOf(named), client, requests: [], branches: [] });
  }
  for (const request of list.requests) conversations.get(String(request.conversation))?.requests.push(request);
  addBranches(conversations, nodes);
  return conversations;
}

/**
 * Says how much of the latest prompt is cached, and names the slowest tier that it would come from.
 * @param {TreeNode[]} path
 */
function whereabouts(path = []) {
  const kept = path.filter(({ rows }) => rows !== "evicted");
  const tier = /** @type {Tier[]} */ (Object.keys(TIERS)).findLast((name) => kept.some(({ rows }) => rows === name));
  if (!tier) return html("span", {}, html("i", { class: "swatch evicted" }), "not cached");
  const [end, length] = [kept[kept.length - 1].end, path[path.length - 1].end];
  const size = end < length ? `${count(end)} of ${tokens(length)}` : tokens(length);
  return html("span", {}, html("i", { class: `swatch ${tier}` }), `${size} ${tier === "live" ? tier : TIERS[tier]}`);
}

/** @param {Conversation} conversation */
function row(conversation) {
  const { key, client, requests, branches } = conversation;
  const last = requests.at(-1);
  const waited = last && html("b", {}, duration(requests.reduce((total, request) => total + delayOf(request), 0)));
  const facts = last ? [client, counted(requests.length, "request"), clock(last.time)] : ["from earlier"];
  return html(
    "li",
    { "data-key": key },
    html("div", { class: "title" }, conversationLink(conversation), waited),
    html("div", { class: "figures" }, html("span", {}, facts.filter(Boolean).join(" · ")), whereabouts(branches[0])),
  );
}

/**
 * Returns those that it lists.
 * @param {Map<string, Conversation>} conversations
 */
export function showConversations(conversations) {
  const ifNone = conversations.size > 0 ? "No conversation matches." : "No conversations yet.";
  const shown = firstRows("cached-conversations", filterConversations(conversations), ({ key }) => key, ifNone);
  patch(byId("cached-conversations"), shown.map(row));
  return shown;
}
