// This module lays out the cache view's cards, which the other modules fill. It must be imported before them.
import { byId, html } from "./dom.js";

/** @param {Record<string, string>} names The label of each swatch, by its class. */
export function legend(names) {
  const entries = Object.entries(names).map(([kind, name]) => html("li", {}, html("i", { class: kind }), name));
  return html("ul", { class: "legend" }, entries);
}

/**
 * @param {string} name
 * @param {string} title
 * @param {HTMLElement[]} tools They stand beside the title.
 * @param {...HTMLElement} content
 */
function card(name, title, tools, ...content) {
  const heading = html("div", { class: "heading" }, html("h2", { id: `${name}-title` }, title), tools);
  return html("section", { id: `${name}-card`, "aria-labelledby": `${name}-title` }, heading, content);
}

/**
 * The first option is chosen.
 * @param {string} name
 * @param {string} title
 * @param {Record<string, string>} options The label of each value.
 */
function choice(name, title, options) {
  const labels = Object.entries(options).map(([value, label], index) =>
    html("label", {}, html("input", { type: "radio", name, value, checked: index === 0 }), label),
  );
  return html("div", { class: "choice", role: "radiogroup", "aria-label": title }, labels);
}

const SEARCH = "Find a question, client or cause";
const filters = html(
  "form",
  { id: "cache-filters", autocomplete: "off" },
  html("input", { type: "search", name: "text", placeholder: SEARCH, "aria-label": SEARCH }),
  choice("show", "Show", { all: "All", misses: "Cache misses", unfinished: "Unfinished" }),
  choice("order", "Order", { slowest: "Slowest", lost: "Most lost", longest: "Longest", newest: "Newest" }),
);
const requests = card(
  "requests",
  "Requests",
  [legend({ reused: "reused", computed: "computed", wasted: "computed again" })],
  html("p", { id: "requests-scope" }),
  html("ol", { id: "requests" }),
  html("p", { id: "requests-foot", class: "foot note" }),
);
const conversations = card(
  "cached-conversations",
  "Conversations",
  [html("span", { class: "note" }, "total wait")],
  html("ol", { id: "cached-conversations" }),
  html("p", { id: "cached-conversations-foot", class: "foot note" }),
);
const runs = html("div", { id: "tree", role: "group", "aria-label": "Runs of tokens; the arrow keys move" });
const tree = card(
  "tree",
  "Cached prompts",
  [
    legend({ live: "live", ram: "RAM", disk: "disk", evicted: "evicted", checkpoint: "checkpoint" }),
    html("label", {}, html("input", { id: "all-branches", type: "checkbox" }), "All branches"),
    html("label", {}, "Zoom", html("input", { id: "zoom", type: "range", min: 0, max: 6, step: 0.5, value: 0 })),
  ],
  html("div", { id: "tree-frame" }, runs),
  html("p", { id: "tree-detail", class: "note" }),
);
const memory = card("memory", "Models and memory", [], html("div", { id: "memory" }));
const drafts = card("drafts", "Draft acceptance", [], html("div", { id: "drafts" }));
const side = html("div", { class: "side" }, conversations, memory);
const status = html("div", { id: "model-status", role: "status" });
byId("cache").append(
  html("div", { class: "board" }, status, html("dl", { id: "totals" }), filters, requests, side, tree, drafts),
);
