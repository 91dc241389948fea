// This card shows which models are loaded, what each has on disk, and the memory plan of the chosen one.
import { legend } from "./cache-board.js";
import { byId, html } from "./dom.js";
import { bytes, count, counted, tokens } from "./format.js";
import { patch } from "./patch.js";

/** @import { MemoryPlan, ModelResidence } from "./cache-types.js" */

const STATUSES = { loaded: "loaded", loading: "loading", sleeping: "asleep", unloaded: "not loaded" };
const PARTS = { weights: "weights", state: "KV and state", compute: "compute" };

/** @param {ModelResidence} model */
const statusOf = ({ status, failed }) => (failed && status === "unloaded" ? "not loaded: its load failed" : STATUSES[status]);

/** @param {ModelResidence} model */
function modelRow(model) {
  const facts = [statusOf(model), model.disk > 0 && `${bytes(model.disk)} on disk`].filter(Boolean).join(" · ");
  const name = html("b", { title: model.id }, html("i", { class: `lamp ${model.status}` }), model.id);
  return html("li", { class: "figures", "data-key": model.id }, name, html("span", {}, facts));
}

/** @param {MemoryPlan} plan */
function placement({ layers, gpu_layers: onGpu, cpu_expert_layers: experts, cpu_dense_layers: dense }) {
  if (onGpu === 0) return "All layers are on the CPU.";
  const moved = [experts > 0 && `the experts of ${experts}`, dense > 0 && `the feed-forward weights of ${dense}`];
  const rest = moved.filter(Boolean).map((text) => `, with ${text} in RAM`);
  return `${onGpu} of ${layers} layers are on the GPU${rest.join("")}.`;
}

/** @param {ModelResidence} model */
function planView({ status, context, memory }) {
  const ifNone = status === "loaded" ? "It keeps no cache." : "Its memory is planned when it loads.";
  if (!memory) return html("p", { class: "note" }, ifNone);
  const kinds = /** @type {(keyof typeof PARTS)[]} */ (Object.keys(PARTS));
  const devices = Object.entries(memory.devices).map(([name, use]) => {
    const total = use.weights + use.state + use.compute;
    const parts = kinds.map((kind) => html("i", { class: kind, style: { "--size": use[kind] } }));
    return html(
      "div",
      { class: "device" },
      html("div", { class: "figures" }, html("b", {}, name), html("span", {}, bytes(total))),
      html("div", { class: "bar", style: { "--longest": total }, "aria-hidden": "true" }, parts),
      legend(Object.fromEntries(kinds.map((kind) => [kind, `${PARTS[kind]} ${bytes(use[kind])}`]))),
    );
  });
  const facts = [
    `The context has ${tokens(context ?? 0)}, in micro-batches of ${count(memory.micro_batch)}.`,
    placement(memory),
    memory.expert_cache > 0 && `Experts are cached in ${bytes(memory.expert_cache)}.`,
  ];
  const title = html("h3", {}, status === "loaded" ? "Memory plan" : "Memory plan of its last load");
  return html("div", {}, title, devices, html("p", { class: "note" }, facts.filter(Boolean).join(" ")));
}

/**
 * @param {ModelResidence[]} models
 * @param {ModelResidence} chosen
 */
export function showMemory(models, chosen) {
  const listed = models.filter((model) => model === chosen || model.status !== "unloaded" || model.disk > 0);
  const rest = models.length - listed.length;
  patch(byId("memory"), [
    html("ul", {}, listed.map(modelRow)),
    html("p", { class: "note" }, rest > 0 && `${counted(rest, "more model")} can be loaded.`),
    planView(chosen),
  ]);
  const status = `${chosen.id} is ${statusOf(chosen)}. This is what it has on disk, and its earlier requests.`;
  patch(byId("model-status"), [chosen.status !== "loaded" && html("p", {}, status)]);
}
