// This module holds what the user has chosen to see in the cache view, and applies that to requests and conversations.
import { button, byId, html } from "./dom.js";
import { count } from "./format.js";
import { heldKeys, patch } from "./patch.js";

/** @import { Conversation, RequestRecord } from "./cache-types.js" */

const FIRST_ROWS = { requests: 6, "cached-conversations": 10 };
const MORE_ROWS = 50;
const form = byId("cache-filters");
let rows = { ...FIRST_ROWS };
/** @type {string | null} */
let chosen = null;
let redraw = () => {};

/** @param {string} name */
const field = (name) => String(new FormData(form).get(name));

/**
 * Returns the seconds from a request's arrival to its first token.
 * @param {RequestRecord} request
 */
export const delayOf = (request) => request.load_seconds + request.wait_seconds + request.prompt_seconds;

/** @type {Record<string, (request: RequestRecord) => number>} */
const MEASURES = {
  slowest: delayOf,
  lost: (request) => request.explanation?.seconds ?? 0,
  longest: (request) => delayOf(request) + request.reply_seconds,
  newest: (request) => request.time,
};

/** @type {Record<string, (request: RequestRecord) => boolean>} */
const TESTS = {
  all: () => true,
  misses: (request) => (request.explanation?.tokens ?? 0) > 0,
  unfinished: (request) => request.outcome !== "finished",
};

/** Returns a test of whether some texts have all the words that the user looks for. */
function search() {
  const words = field("text").toLowerCase().split(/\s+/);
  /** @param {(string | undefined)[]} texts */
  return (...texts) =>
    words.every((word) => (/^#\d+$/.test(word) ? texts[0] === word : texts.join(" ").toLowerCase().includes(word)));
}

/** Returns a test of whether a request passes the search and the choice of what to show. */
function requestTest() {
  const [matches, isShown] = [search(), TESTS[field("show")]];
  /**
   * @param {RequestRecord} request
   * @param {Conversation} [conversation]
   */
  return (request, conversation) =>
    isShown(request) &&
    matches(`#${request.id}`, conversation?.title, conversation?.client, request.explanation?.summary);
}

export const chosenConversation = () => chosen;

/**
 * @param {RequestRecord[]} requests
 * @param {Map<string, Conversation>} conversations
 */
export function filterRequests(requests, conversations) {
  const [passes, measure] = [requestTest(), MEASURES[field("order")]];
  return requests
    .filter((request) => chosen === null || String(request.conversation) === chosen)
    .filter((request) => passes(request, conversations.get(String(request.conversation))))
    .sort((a, b) => measure(b) - measure(a) || b.time - a.time);
}

/** @param {Map<string, Conversation>} conversations */
export function filterConversations(conversations) {
  const [passes, matches, order] = [requestTest(), search(), field("order")];
  const showsAll = field("show") === "all";
  /** @param {Conversation} conversation */
  const measure = ({ requests }) => {
    const values = requests.map(MEASURES[order]);
    return order === "newest" ? Math.max(0, ...values) : values.reduce((total, value) => total + value, 0);
  };
  return [...conversations.values()]
    .filter((it) => it.requests.some((request) => passes(request, it)) || (showsAll && matches(it.title)))
    .map((conversation) => ({ conversation, size: measure(conversation) }))
    .sort((a, b) => b.size - a.size)
    .map(({ conversation }) => conversation);
}

/**
 * Returns the items that a list shows, and offers the others below it.
 * @template Item
 * @param {keyof typeof FIRST_ROWS} list
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {string} ifNone
 */
export function firstRows(list, items, keyOf, ifNone) {
  const held = [...heldKeys(byId(list)), list === "cached-conversations" ? chosen : null];
  const shown = items.filter((item, index) => index < rows[list] || held.includes(keyOf(item)));
  const more = button(`Show more ${list === "requests" ? "requests" : "conversations"}`, () => {
    rows[list] += MORE_ROWS;
    redraw();
  });
  const text = items.length === 0 ? ifNone : `${count(shown.length)} of ${count(items.length)}`;
  patch(byId(`${list}-foot`), [html("span", {}, text), shown.length < items.length && more]);
  return shown;
}

/**
 * Narrows the requests and the tree to one conversation, or with null widens them again.
 * @param {string | null} key
 */
export function chooseConversation(key) {
  chosen = key;
  rows.requests = FIRST_ROWS.requests;
  redraw();
  form.scrollIntoView({ block: "nearest" });
}

/** A conversation's key means nothing for another model, or after a restart. */
export function forgetChoice() {
  chosen = null;
  rows = { ...FIRST_ROWS };
}

/** @param {Conversation} conversation */
export function conversationLink({ key, title }) {
  const onclick = () => chooseConversation(chosen === key ? null : key);
  const attributes = { type: "button", class: "conversation-link", title, dir: "auto", onclick };
  return html("button", { ...attributes, "aria-pressed": String(chosen === key) }, title);
}

/** @param {() => void} onChange */
export function startFilters(onChange) {
  redraw = onChange;
  form.oninput = onChange;
  form.onsubmit = (event) => event.preventDefault();
}
