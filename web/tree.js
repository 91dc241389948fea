// This module draws the prefix tree of cached prompts. Tokens run from left to right, and each branch has its own lane.
import { TIERS } from "./cache-conversations.js";
import { chosenConversation, conversationLink } from "./cache-filters.js";
import { byId, html } from "./dom.js";
import { count, oneLine } from "./format.js";
import { heldKeys, patch } from "./patch.js";

/** @import { CacheTree, Conversation, TreeNode } from "./cache-types.js" */

/**
 * @typedef {object} Lane
 * @property {string} key
 * @property {Conversation} conversation
 * @property {TreeNode[]} path
 */

/** @type {Record<string, number>} */
const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };
const HINT = "Each lane is a prompt, in tokens. It forks where it parts from one above. Point at a run for more.";
const tree = byId("tree");
const detail = byId("tree-detail");
// The keys of the run that Tab reaches, and of the one that the line below the tree describes.
let tabStop = "";
let described = "";

/**
 * Orders the lanes depth first, so that no fork crosses a run. Of two siblings, that of the earlier lane comes first.
 * @param {Lane[]} lanes
 */
function arrange(lanes) {
  /** @type {Map<TreeNode, number>} */
  const firstLane = new Map();
  lanes.forEach(({ path }, index) => path.forEach((node) => firstLane.has(node) || firstLane.set(node, index)));
  return lanes.toSorted((a, b) => {
    const fork = a.path.findIndex((node, depth) => node !== b.path[depth]);
    if (fork < 0 || fork === b.path.length) return a.path.length - b.path.length;
    return Number(firstLane.get(a.path[fork])) - Number(firstLane.get(b.path[fork]));
  });
}

/**
 * Returns the lanes of the listed conversations, or of the chosen one.
 * @param {Map<string, Conversation>} conversations
 * @param {Conversation[]} listed
 */
function lanesOf(conversations, listed) {
  const [chosen, held] = [chosenConversation(), heldKeys(tree)];
  const hasAllBranches = chosen !== null || byId("all-branches").checked;
  return [...conversations.values()].flatMap((conversation) => {
    const isWanted = chosen === null ? listed.includes(conversation) : conversation.key === chosen;
    return conversation.branches
      .map((path, index) => ({ key: `${conversation.key}/${index}`, conversation, path }))
      .filter(({ key }, index) => (isWanted && (index === 0 || hasAllBranches)) || held.includes(key));
  });
}

/** @param {TreeNode} node */
function describe({ begin, end, rows, checkpoint, text }) {
  const saved = checkpoint ? `; checkpoint ${TIERS[checkpoint]}` : "";
  return `Tokens ${count(begin)} to ${count(end)}: ${TIERS[rows]}${saved}.${text && ` Begins “${oneLine(text)}”`}`;
}

/**
 * @param {TreeNode} node
 * @param {string} key
 */
function runView(node, key) {
  const style = { "--begin": node.begin, "--end": node.end };
  const attributes = { type: "button", class: `run ${node.rows}`, style, tabindex: key === tabStop ? 0 : -1 };
  const checkpoint = node.checkpoint && html("i", { class: `checkpoint ${node.checkpoint}` });
  return html("button", { ...attributes, "data-key": key, "aria-label": describe(node) }, checkpoint);
}

/**
 * Each run is drawn in the first lane that has it.
 * @param {Lane[]} lanes
 */
function laneViews(lanes) {
  /** @type {Map<TreeNode, number>} */
  const drawnIn = new Map();
  return lanes.map(({ key, conversation, path }, index) => {
    const shared = path.findLast((node) => drawnIn.has(node));
    const own = path.filter((node) => !drawnIn.has(node));
    for (const node of own) drawnIn.set(node, index);
    const style = shared && { "--begin": shared.end, "--drops": index - Number(drawnIn.get(shared)) };
    const runs = own.map((node) => runView(node, `${key} ${node.begin}`));
    const track = html("div", { class: "track" }, style && html("i", { class: "fork", style }), runs);
    const kind = path === conversation.branches[0] ? "lane" : "lane branch";
    return html("div", { class: kind, "data-key": key }, conversationLink(conversation), track);
  });
}

/**
 * Labels the token axis at round numbers, and keeps the labels clear of the right edge.
 * @param {number} reach
 */
function axis(reach) {
  const power = 10 ** Math.floor(Math.log10(Math.max(reach / 4, 1)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => reach / size <= 5) ?? 10 * power;
  const places = Array.from({ length: Math.ceil((0.88 * reach) / step) }, (_, index) => index * step);
  const ticks = places.map((at) => html("span", { class: "tick", style: { "--begin": at } }, count(at)));
  return html("div", { class: "axis" }, html("div", { class: "track" }, ticks));
}

const runs = () => /** @type {HTMLElement[]} */ ([...tree.querySelectorAll(".run")]);

/**
 * @param {CacheTree} reply
 * @param {Map<string, Conversation>} conversations
 * @param {Conversation[]} listed
 */
export function showTree({ nodes, omitted }, conversations, listed) {
  const lanes = arrange(lanesOf(conversations, listed));
  const reach = Math.max(0, ...lanes.map(({ path }) => path[path.length - 1].end));
  tree.style.setProperty("--reach", String(reach));
  patch(tree, [axis(reach), ...laneViews(lanes)]);
  byId("tree-frame").hidden = lanes.length === 0;
  const all = runs();
  if (all.length > 0 && !all.some((run) => run.tabIndex === 0)) all[0].tabIndex = 0;

  const rest = omitted > 0 ? ` ${count(omitted)} older runs are not drawn.` : "";
  const nothing = nodes.length === 0 ? "Nothing is cached." : "Nothing of these conversations is cached.";
  const label = all.find((run) => run.dataset.key === described)?.getAttribute("aria-label");
  patch(detail, [new Text(label ?? (lanes.length === 0 ? nothing : HINT + rest))]);
}

/** @param {Event} event */
function tellOfRun({ target, type }) {
  if (!(target instanceof HTMLElement) || !target.matches(".run")) return;
  described = target.dataset.key ?? "";
  detail.textContent = target.getAttribute("aria-label");
  if (type !== "focusin") return;
  // Only this run can be reached with Tab, however many the tree has.
  tabStop = described;
  for (const run of runs()) run.tabIndex = run === target ? 0 : -1;
}

/** @param {() => void} redraw */
export function startTree(redraw) {
  const zoom = byId("zoom");
  zoom.oninput = () => tree.style.setProperty("--zoom", String(2 ** Number(zoom.value)));
  byId("all-branches").onchange = redraw;
  tree.addEventListener("focusin", tellOfRun);
  tree.addEventListener("pointerover", tellOfRun);
  tree.onkeydown = (event) => {
    const all = runs();
    const current = all.findIndex((run) => run === event.target);
    const index = { Home: 0, End: all.length - 1 }[event.key] ?? current + STEPS[event.key];
    if (current < 0 || !all[index]) return;
    event.preventDefault();
    all[index].focus();
  };
}
