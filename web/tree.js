// The cached prompts. Tokens run from left to right, and each branch has a lane of its own.
import { byId, html } from "./dom.js";
import { count, oneLine } from "./format.js";

const TIERS = { live: "live in the engine", ram: "in RAM", disk: "on disk", evicted: "evicted" };
const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };
const tree = byId("tree");
const detail = byId("tree-detail");
let drawn = "";

// Gives the nodes depth first, each with its `lane` and the lanes that it `drops` from its parent's. The branch that
// reaches furthest stays in its lane, so the picture does not change with the order in which nodes are listed.
function arrange(nodes) {
  const root = { children: [], reach: 0 };
  const byNumber = new Map([[0, root], ...nodes.map((node) => [node.id, { ...node, children: [], reach: node.end }])]);
  for (const { id, parent } of nodes.toReversed()) {
    const [child, above] = [byNumber.get(id), byNumber.get(parent)];
    above.children.push(child);
    above.reach = Math.max(above.reach, child.reach);
  }
  const placed = [];
  let lanes = 1;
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

function describe({ begin, end, rows, checkpoint, text }) {
  const saved = checkpoint ? `; checkpoint ${TIERS[checkpoint]}` : "";
  return `Tokens ${count(begin)} to ${count(end)}: ${TIERS[rows]}${saved}.${text && ` Begins “${oneLine(text)}”`}`;
}

function draw(node) {
  const style = { "--begin": node.begin, "--end": node.end, "--lane": node.lane, "--drops": node.drops };
  const label = describe(node);
  const tell = () => (detail.textContent = label);
  const attributes = { class: `run ${node.rows}`, style, tabindex: -1, "aria-label": label };
  return [
    node.drops > 0 && html("i", { class: "fork", style }),
    html("button", { ...attributes, onfocus: tell, onpointerenter: tell }, html("span", {}, oneLine(node.text))),
    node.checkpoint && html("i", { class: `checkpoint ${node.checkpoint}`, style }),
  ].filter(Boolean);
}

// At round numbers, and clear of the right edge.
function ticks(reach) {
  const power = 10 ** Math.floor(Math.log10(Math.max(reach / 5, 1)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => reach / size <= 6);
  const places = Array.from({ length: Math.ceil((0.92 * reach) / step) }, (_, index) => index * step);
  return places.map((at) => html("span", { class: "tick", style: { "--begin": at } }, count(at)));
}

const runs = () => [...tree.querySelectorAll(".run")];

// The tree is one stop for Tab, however many runs it has.
function focusRun(run) {
  for (const other of tree.querySelectorAll(".run[tabindex='0']")) other.tabIndex = -1;
  run.tabIndex = 0;
  run.focus();
}

export function showTree({ nodes, omitted }) {
  const { placed, lanes, reach } = arrange(nodes);
  const picture = JSON.stringify([omitted, placed.map((node) => [node.lane, describe(node)])]);
  if (picture === drawn) return;
  drawn = picture;
  const focused = runs().indexOf(document.activeElement);
  tree.style.setProperty("--reach", reach);
  tree.style.setProperty("--lanes", lanes);
  tree.replaceChildren(...ticks(reach), ...placed.flatMap(draw));
  tree.parentElement.hidden = nodes.length === 0;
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
  byId("zoom").oninput = ({ target }) => tree.style.setProperty("--zoom", 2 ** target.value);
  tree.onkeydown = (event) => {
    const all = runs();
    const index = { Home: 0, End: all.length - 1 }[event.key] ?? all.indexOf(event.target) + STEPS[event.key];
    if (!all[index]) return;
    event.preventDefault();
    focusRun(all[index]);
  };
}
