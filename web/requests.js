// This list shows each request as a bar of reused and prefilled tokens, with the reason for its time.
import {
  chooseConversation,
  chosenConversation,
  conversationLink,
  delayOf,
  filterRequests,
  firstRows,
} from "./cache-filters.js";
import { button, byId, html } from "./dom.js";
import { clock, count, duration, oneLine, tokens } from "./format.js";
import { patch } from "./patch.js";

/** @import { Conversation, Deferral, Explanation, RequestRecord } from "./cache-types.js" */

// A prefill of fewer tokens, or a shorter wait, is not pointed out.
const MANY_TOKENS = 256;
const LONG_WAIT_SECONDS = 0.25;
const list = byId("requests");

const EDITS = {
  system_text: "changed system text",
  tools: "changed tools",
  tool_results: "pruned tool results",
  reasoning: "dropped reasoning",
  order: "the place of the question",
};

/** @param {RequestRecord} request */
const unreadOf = ({ prompt, reused, computed }) => Math.max(0, prompt - reused - computed);

/** @param {RequestRecord} request */
function bar(request) {
  const { reused, computed, explanation } = request;
  const wasted = Math.max(request.wasted, explanation?.tokens ?? 0);
  const sizes = { reused, wasted, computed: computed - wasted, unread: unreadOf(request) };
  const parts = Object.entries(sizes).filter(([, size]) => size > 0);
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

/**
 * A browser would break a line after a flag's dashes.
 * @param {string} text
 */
const withWholeFlags = (text) =>
  text.split(/(--[a-z-]+)/).map((part, index) => (index % 2 ? html("code", { class: "flag" }, part) : part));

/** @param {Explanation} explanation */
function explanationView(explanation) {
  const { summary, advice, message, role, token, seconds } = explanation;
  const part = message === null ? `the ${role} text` : `messages[${message}] (${role})`;
  const place = `${role === null ? "At" : `In ${part}, at`} token ${count(token)}.`;
  const isCostly = explanation.tokens >= MANY_TOKENS;
  const cost = explanation.tokens > 0 && ` It cost ${duration(seconds)} for ${tokens(explanation.tokens)}.`;
  return html(
    "details",
    { class: isCostly ? "explanation costly" : "explanation", open: isCostly },
    html("summary", {}, html("strong", {}, summary), cost),
    quotes(explanation),
    html("p", { class: "note" }, `${place} `, withWholeFlags(advice)),
  );
}

/**
 * @param {string} heading
 * @param {string} text
 * @param {string} [kind]
 */
const remark = (heading, text, kind = "") =>
  html("p", { class: `explanation ${kind}`, "data-key": heading }, html("strong", {}, heading), " ", text);

/** @param {Deferral} deferral */
function deferralView({ edits, saved_tokens: saved }) {
  const names = edits.map((edit) => EDITS[edit]).join(", ");
  return remark("Deferred:", `${names}. The exact prompt would have cost ${tokens(saved)} more.`);
}

/** @param {RequestRecord} request */
function outcomeView(request) {
  const { outcome, prompt, reused, computed, generated } = request;
  const inPrompt = reused + computed > 0 ? `after ${count(reused + computed)} of ${tokens(prompt)}` : "while it waited";
  const when = unreadOf(request) > 0 ? inPrompt : `after ${tokens(generated)} of its reply`;
  if (outcome === "failed") return remark("Failed", `${when}. The log says why.`, "costly");
  return remark("Cancelled", `${when}.`, "costly");
}

/** @param {RequestRecord} request */
function remarks(request) {
  const { outcome, load_seconds: loaded, wait_seconds: waited, computed, explanation, deferred } = request;
  return [
    outcome !== "finished" && outcomeView(request),
    loaded >= LONG_WAIT_SECONDS && remark("The model was not loaded:", `that took ${duration(loaded)}.`),
    waited >= LONG_WAIT_SECONDS && remark("It waited", `${duration(waited)} in the queue.`),
    deferred && deferralView(deferred),
    explanation && explanationView(explanation),
    !explanation && computed >= MANY_TOKENS && remark("The text was new:", `${tokens(computed)} were added.`),
  ];
}

/** @param {RequestRecord} request */
const keyOf = ({ id, time }) => `${id} ${time}`;

/**
 * @param {RequestRecord} request
 * @param {Conversation | undefined} conversation
 */
function row(request, conversation) {
  const { id, time, reused, computed, ahead, generated, outcome } = request;
  const figures = [
    `${count(reused)} reused`,
    `${count(computed)} computed in ${duration(request.prompt_seconds)}`,
    ahead > 0 && `${count(ahead)} computed ahead`,
    generated > 0 && `${count(generated)} generated in ${duration(request.reply_seconds)}`,
  ];
  const meaning = outcome === "finished" || generated > 0 ? "Time to the first token" : "Time until it ended";
  const title = html(
    "div",
    { class: "title" },
    html("b", { class: "delay", title: meaning }, duration(delayOf(request))),
    conversation ? conversationLink(conversation) : html("span", { class: "note" }, "Not cached"),
    html("span", { class: "note origin" }, [conversation?.client, `#${id}`, clock(time)].filter(Boolean).join(" · ")),
  );
  const counts = html("div", { class: "figures" }, figures.map((text) => text && html("span", {}, ` ${text}`)));
  return html("li", { "data-key": keyOf(request), class: outcome }, title, bar(request), counts, remarks(request));
}

/** @param {Conversation} conversation */
const scopeView = ({ title }) => [
  html("span", {}, "Only ", html("b", { dir: "auto" }, title)),
  button("Show all", () => chooseConversation(null)),
];

/**
 * @param {RequestRecord[]} requests
 * @param {Map<string, Conversation>} conversations
 */
export function showRequests(requests, conversations) {
  const ifNone =
    requests.length > 0
      ? "No request matches."
      : "No requests since the server started. Those of every client that shares your cache appear here.";
  const shown = firstRows("requests", filterRequests(requests, conversations), keyOf, ifNone);
  const longest = Math.max(1, ...shown.map(({ prompt, reused, computed }) => Math.max(prompt, reused + computed)));
  list.style.setProperty("--longest", String(longest));
  patch(list, shown.map((request) => row(request, conversations.get(String(request.conversation)))));
  const chosen = conversations.get(chosenConversation() ?? "");
  patch(byId("requests-scope"), chosen ? scopeView(chosen) : []);
}
