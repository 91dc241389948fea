// This module draws the prefix tree of cached prompts. Tokens run from left to right, and each branch has its own lane.
import { byId, html } from "./dom.js";
import { count, oneLine } from "./format.js";

/** @import { CacheTree, Tier, TreeNode } from "./types.js" */

/**
 * @typedef {object} Branch
 * @property {PlacedNode[]} children
 * @property {number} reach The position at which the longest prompt through this branch ends.
 */
/**
 * `lane` is the row in which a node is drawn, and `drops` is how many lanes that lies below its parent's.
 * @typedef {TreeNode & Branch & {lane: number, drops: number}} PlacedNode
 */

/** @type {Record<Tier, string>} */
const TIERS = { live: "live in the engine", ram: "in RAM", disk: "on disk", evicted: "evicted" };
/** @type {Record<string, number>} */
const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };
const tree = byId("tree");
const detail = byId("tree-detail");
let drawn = "";

/**
 * Gives each node a lane, and lists the nodes depth first. The child that reaches furthest stays in its parent's lane,
 * so the picture does not depend on the order in which the server lists siblings.
 * @param {TreeNode[]} nodes
 */
function arrange(nodes) {
  /** @type {Branch} */
  const root = { children: [], reach: 0 };
  /** @type {Map<number, Branch | PlacedNode>} */
  const byNumber = new Map([[0, root]]);
  for (const node of nodes) byNumber.set(node.id, { ...node, children: [], reach: node.end, lane: 0, drops: 0 });
  for (const { id, parent } of nodes.toReversed()) {
    const [child, above] = /** @type {[PlacedNode, Branch]} */ ([byNumber.get(id), byNumber.get(parent)]);
    above.children.push(child);
    above.reach = Math.max(above.reach, child.reach);
  }
  /** @type {PlacedNode[]} */
  const placed = [];
  let lanes = 1;
  /**
   * @param {Branch} branch
   * @param {number} lane
   */
  const descend = ({ children }, lane) => {
    children.sort((a, b) => b.reach - a.reach || a.text.localeCompare(b.text));
    children.forEach((child, index) => {
      child.lane = index === 0 ? lane : lanes++;
      child.drops = child.parent === 0 ? 0 : child.lane - lane;
      placed.push(child);
      descend(child, child.lane);
    });
  };
  descend(root, 0);
  return { placed, lanes, reach: root.reach };
}

/** @param {TreeNode} node */
function describe({ begin, end, rows, checkpoint, text }) {
  const saved = checkpoint ? `; checkpoint ${TIERS[checkpoint]}` : "";
  return `Tokens ${count(begin)} to ${count(end)}: ${TIERS[rows]}${saved}.${text && ` Begins “${oneLine(text)}”`}`;
}

/** @param {PlacedNode} node */
function draw(node) {
  const style = { "--begin": node.begin, "--end": node.end, "--lane": node.lane, "--drops": node.drops };
  const label = describe(node);
  const tell = () => (detail.textContent = label);
  const attributes = { class: `run ${node.rows}`, style, tabindex: -1, "aria-label": label };
  return [
    node.drops > 0 && html("i", { class: "fork", style }),
    html("button", { ...attributes, onfocus: tell, onpointerenter: tell }, html("span", {}, oneLine(node.text))),
    node.checkpoint && html("i", { class: `checkpoint ${node.checkpoint}`, style }),
  ].filter((part) => part instanceof Element);
}

/**
 * Labels the token axis at round numbers, and keeps the labels clear of the right edge.
 * @param {number} reach
 */
function ticks(reach) {
  const power = 10 ** Math.floor(Math.log10(Math.max(reach / 5, 1)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => reach / size <= 6) ?? 10 * power;
  const places = Array.from({ length: Math.ceil((0.92 * reach) / step) }, (_, index) => index * step);
  return places.map((at) => html("span", { class: "tick", style: { "--begin": at } }, count(at)));
}

const runs = () => /** @type {HTMLElement[]} */ ([...tree.querySelectorAll(".run")]);

/**
 * Only the focused run can be reached with Tab, so the tree is one tab stop however many runs it has.
 * @param {HTMLElement} run
 */
function focusRun(run) {
  for (const other of tree.querySelectorAll(".run[tabindex='0']")) other.setAttribute("tabindex", "-1");
  run.tabIndex = 0;
  run.focus();
}

/** @param {CacheTree} reply */
export function showTree({ nodes, omitted }) {
  const { placed, lanes, reach } = arrange(nodes);
  const picture = JSON.stringify([omitted, placed.map((node) => [node.lane, describe(node)])]);
  if (picture === drawn) return;
  drawn = picture;
  const focused = runs().findIndex((run) => run === document.activeElement);
  tree.style.setProperty("--reach", String(reach));
  tree.style.setProperty("--lanes", String(lanes));
  tree.replaceChildren(...ticks(reach), ...placed.flatMap(draw));
  byId("tree-frame").hidden = nodes.length === 0;
  if (nodes.length === 0) {
    detail.textContent = "Nothing is cached, or the model is not loaded.";
    return;
  }
  const rest = omitted > 0 ? ` ${count(omitted)} older branches are not drawn.` : "";
  detail.textContent = `Each lane is a prompt, in tokens; it forks where it parts from another. Point at a run for more.${rest}`;
  if (focused < 0) runs()[0].tabIndex = 0;
  else focusRun(runs()[Math.min(focused, placed.length - 1)]);
}

export function startTree() {
  const zoom = byId("zoom");
  zoom.oninput = () => tree.style.setProperty("--zoom", String(2 ** Number(zoom.value)));
  tree.onkeydown = (event) => {
    const all = runs();
    const current = all.findIndex((run) => run === event.target);
    const index = { Home: 0, End: all.length - 1 }[event.key] ?? current + STEPS[event.key];
    if (!all[index]) return;
    event.preventDefault();
    focusRun(all[index]);
  };
}
