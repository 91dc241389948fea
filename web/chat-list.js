// This module draws the list of chats, with its search and the deleted chats.
import { allChats, firstWords, NEXT } from "./chats.js";
import { byId, html } from "./dom.js";
import { exportAll } from "./export.js";
import { clearNotice } from "./notices.js";

/** @import { Chat } from "./chats.js" */

/**
 * A row of the list. `excerpt` is what the search found: the text before it, the match, and the text after it.
 * @typedef {{chat: Chat, name: string, period: string, address: string, excerpt?: string[]}} Row
 */

const DAY_MS = 24 * 60 * 60 * 1000;
const MONTH = new Intl.DateTimeFormat("en", { month: "long", year: "numeric" });

const search = byId("search");
/** @type {Chat} */
let openChat;
/** @type {(chat: Chat) => void} */
let deleteChat;
// The list is rebuilt only when this changes, so that a streaming reply does not take away a click or the focus.
let drawn = "";

/** @param {number} time */
function periodOf(time) {
  // Rounding allows for the days on which the clocks change.
  const days = Math.round((new Date().setHours(0, 0, 0, 0) - new Date(time).setHours(0, 0, 0, 0)) / DAY_MS);
  if (days <= 0) return "Today";
  if (days === 1) return "Yesterday";
  return days <= 7 ? "Previous 7 days" : MONTH.format(time);
}

/**
 * Returns a chat's row, if each word is in its name, in a draft or in a turn of any branch.
 * @param {Chat} chat
 * @param {RegExp[]} words
 * @returns {Row[]}
 */
function rowOf(chat, words) {
  const draft = chat.get(`draft/${NEXT}`);
  const name = chat.name || (draft ? `Draft: ${firstWords(draft)}` : "Unnamed");
  const row = { chat, name, period: periodOf(chat.time), address: `#chat/${chat.id}` };
  if (words.length === 0) return [row];
  const texts = [name, ...[...chat.turns, ...chat.drafts].map(({ text }) => text)];
  if (!words.every((word) => texts.some((text) => word.test(text)))) return [];
  const sought = words.find((word) => !word.test(name));
  const places = chat.turns.flatMap(({ id, text }) => [{ id, text }, { id, text: chat.get(`draft/${id}`)?.text ?? "" }]);
  const turn =
    sought && (places.find(({ text }) => words.every((word) => word.test(text))) ?? places.find(({ text }) => sought.test(text)));
  const match = turn && sought.exec(turn.text);
  if (!match) return [row];
  const [begin, end] = [match.index, match.index + match[0].length];
  const before = begin > 14 ? `…${turn.text.slice(begin - 14, begin)}` : turn.text.slice(0, begin);
  return [{ ...row, address: `${row.address}/${turn.id}`, excerpt: [before, match[0], turn.text.slice(end, end + 80)] }];
}

/** @param {Row} row */
function item({ chat, name, address, excerpt }) {
  const link = html(
    "a",
    { href: address, title: name, "aria-current": chat === openChat && "true" },
    html("span", { dir: "auto" }, name),
    excerpt && html("span", { class: "note", dir: "auto" }, excerpt[0], html("mark", {}, excerpt[1]), excerpt[2]),
  );
  const [verb, onclick] = chat.get("deleted")
    ? ["Restore", () => chat.change({ deleted: undefined })]
    : ["Delete", () => deleteChat(chat)];
  const label = { "aria-label": `${verb} ${name}`, title: verb };
  return html("li", {}, link, html("button", { class: "quiet", ...label, onclick }, verb === "Delete" ? "✕" : verb));
}

/** @param {Row[]} rows */
const byPeriod = (rows) =>
  [...new Set(rows.map(({ period }) => period))].flatMap((period) => [
    html("h2", {}, period),
    html("ul", {}, rows.filter((row) => row.period === period).map(item)),
  ]);

/** @param {Chat} open */
export function showChatList(open) {
  openChat = open;
  const words = (search.value.match(/\S+/g) ?? []).map((word) => new RegExp(word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "iu"));
  const chats = allChats();
  const rows = chats.flatMap((chat) => rowOf(chat, words));
  byId("export-all").disabled = chats.length === 0;
  const state = JSON.stringify([open.id, words.length, rows.map((row) => [row, row.chat.get("deleted")])]);
  if (state === drawn) return;
  drawn = state;

  const links = () => [...byId("chats").querySelectorAll("a")];
  const focused = links().findIndex((link) => link.parentElement?.contains(document.activeElement));
  const [kept, deleted] = [rows.filter(({ chat }) => !chat.get("deleted")), rows.filter(({ chat }) => chat.get("deleted"))];
  const nothing = html("p", { class: "note" }, words.length > 0 ? "No chat has these words." : "No chats yet.");
  byId("chat-list").replaceChildren(...(kept.length > 0 ? byPeriod(kept) : [nothing]));
  byId("bin-list").replaceChildren(html("ul", {}, deleted.map(item)));
  byId("bin-title").textContent = `Deleted (${deleted.length})`;
  byId("bin").hidden = deleted.length === 0;
  byId("erase").hidden = words.length > 0; // It would also erase those that the search hides.
  links()[focused]?.focus({ preventScroll: true });
}

async function eraseDeleted() {
  const doomed = allChats().filter((chat) => chat.get("deleted"));
  if (!confirm(`Erase ${doomed.length} deleted ${doomed.length === 1 ? "chat" : "chats"}? This cannot be undone.`)) return;
  clearNotice("deleted");
  // While the question was open, this tab heard nothing of what others restored.
  for (const chat of doomed) if (await chat.isStoredAsDeleted()) chat.erase();
}

/** @param {boolean} isListing In a narrow window, the list then takes the place of the open chat. */
function showList(isListing) {
  byId("chat").classList.toggle("listing", isListing);
  byId(isListing ? "close-list" : "open-list").focus();
}

/** @param {(chat: Chat) => void} onDelete */
export function startChatList(onDelete) {
  deleteChat = onDelete;
  search.oninput = () => showChatList(openChat);
  byId("open-list").onclick = () => showList(true);
  byId("close-list").onclick = () => showList(false);
  // The link of the open chat does not change the address, so nothing else would close the list.
  byId("chats").onclick = ({ target }) => {
    if (/** @type {Element} */ (target).closest("a")) byId("chat").classList.remove("listing");
  };
  byId("export-all").onclick = () => exportAll(allChats());
  byId("erase").onclick = eraseDeleted;
}
