// This list shows each request as a bar of reused and prefilled tokens, with its explanation. The latest comes first.
import { byId, html } from "./dom.js";
import { clock, count, duration, oneLine, tokens } from "./format.js";

/** @import { Deferral, Explanation, RequestRecord } from "./types.js" */

const list = byId("requests");
/** @type {WeakMap<RequestRecord, Element>} */
const rows = new WeakMap();

const EDITS = {
  system_text: "changed system text",
  tools: "changed tools",
  tool_results: "pruned tool results",
  reasoning: "dropped reasoning",
  order: "the place of the question",
};

/** @param {RequestRecord} request */
function bar({ reused, computed, wasted }) {
  const parts = Object.entries({ reused, wasted, computed: computed - wasted }).filter(([, size]) => size > 0);
  const pieces = parts.map(([kind, size]) => html("i", { class: kind, style: { "--size": size }, title: tokens(size) }));
  return html("div", { class: "bar", "aria-hidden": "true" }, pieces);
}

/**
 * Quotes the cached prompt and the new one where they diverge.
 * @param {Explanation} explanation
 */
function quotes({ shared, was, now }) {
  /**
   * @param {string} name
   * @param {"del" | "ins"} tag
   * @param {string} text
   */
  const side = (name, tag, text) =>
    text ? [html("dt", {}, name), html("dd", {}, oneLine(shared), html(tag, {}, oneLine(text)))] : [];
  return (was || now) && html("dl", { class: "quotes" }, side("was", "del", was), side("now", "ins", now));
}

/** @param {Explanation} explanation */
function explanationView(explanation) {
  const { summary, advice, message, role, token, seconds } = explanation;
  const part = message === null ? `the ${role} text` : `messages[${message}] (${role})`;
  const place = `${role === null ? "At" : `In ${part}, at`} token ${count(token)}.`;
  const isCostly = explanation.tokens > 0;
  const cost = isCostly ? ` It cost ${duration(seconds)} for ${tokens(explanation.tokens)}.` : "";
  return html(
    "div",
    { class: isCostly ? "explanation costly" : "explanation" },
    html("p", {}, html("strong", {}, summary), " ", place + cost),
    quotes(explanation),
    html("p", { class: "note" }, advice),
  );
}

/** @param {Deferral} deferral */
function deferralView({ edits, saved_tokens: saved }) {
  const text = `${edits.map((edit) => EDITS[edit]).join(", ")}. The exact prompt would have cost ${tokens(saved)} more.`;
  return html("div", { class: "explanation" }, html("p", {}, html("strong", {}, "Deferred:"), " ", text));
}

/** @param {RequestRecord} request */
function row(request) {
  const { id, time, reused, computed, ahead, generated, explanation, deferred } = request;
  const figures = [
    `${count(reused)} reused`,
    `${count(computed)} computed in ${duration(request.prompt_seconds)}`,
    ...(ahead > 0 ? [`${count(ahead)} computed ahead`] : []),
    `${count(generated)} generated`,
  ];
  const title = html("span", {}, html("b", {}, `#${id}`), " ", clock(time));
  const heading = html("div", { class: "figures" }, title, html("span", {}, figures.join(" · ")));
  const remarks = [deferred && deferralView(deferred), explanation && explanationView(explanation)];
  return html("li", {}, heading, bar(request), ...remarks);
}

/**
 * Rows that are already on the page are not redrawn, so text in them stays selected.
 * @param {RequestRecord[]} requests
 */
export function showRequests(requests) {
  const wanted = new Set(requests.map((request) => rows.get(request)));
  for (const element of [...list.children]) if (!wanted.has(element)) element.remove();
  for (const request of requests.filter((known) => !rows.has(known))) {
    const element = row(request);
    rows.set(request, element);
    list.prepend(element);
  }
  const longest = Math.max(1, ...requests.map(({ reused, computed }) => reused + computed));
  list.style.setProperty("--longest", String(longest));
  byId("no-requests").hidden = requests.length > 0;
}
