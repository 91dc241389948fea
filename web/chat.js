// This module runs the chat that is open: which one and which of its branches is shown, and what the user does to it.
import { showChatList, startChatList } from "./chat-list.js";
import { allChats, chatWith, loadChats, newId, NEXT, onChatsChange } from "./chats.js";
import { focusComposer, showComposer, startComposer } from "./composer.js";
import { button, byId, ignoreStrayClicks } from "./dom.js";
import { exportBranch } from "./export.js";
import { migrate } from "./migration.js";
import { clearNotice, showNotice } from "./notices.js";
import { changeDraft } from "./question-form.js";
import { emptyReply, isAnswer, stopReply, streamingIn, streamReply } from "./reply.js";
import { revealTurn, scrollToEnd, showTranscript } from "./transcript.js";

/** @import { Chat } from "./chats.js" */
/** @import { ChatChanges, Question, TurnActions } from "./types.js" */

// After this time, a deleted chat is restored from the list of deleted chats.
const UNDO_MS = 15_000;

const nameField = byId("chat-name");
/** @type {Chat} */
let chat;
// The branch that this tab shows ends with this turn. It follows what other tabs append, but not their edits.
let shown = "";
let address = "";
let frame = 0;
let undoTimer = 0;

/** @param {Chat} addressed */
const addressOf = ({ isEmpty, id }) => `#chat/${isEmpty ? "new" : id}`;

function draw() {
  const branch = chat.branchThrough(shown);
  shown = branch.at(-1)?.id ?? "";
  showTranscript(chat, branch, ACTIONS);
  showComposer(chat, Boolean(streamingIn(chat)));
  if (document.activeElement !== nameField) nameField.value = chat.name;
  nameField.disabled = byId("delete-chat").disabled = chat.isEmpty;
  byId("export-chat").disabled = branch.length === 0;
  byId("delete-chat").hidden = Boolean(chat.get("deleted"));
  byId("deleted-chat").hidden = !chat.get("deleted");
}

/** Puts the chat into the address, so that a reload opens it again. */
function showAddress() {
  address = addressOf(chat);
  if (!byId("chat").hidden) history.replaceState(null, "", address);
}

function drawAll() {
  draw();
  showChatList(chat);
  if (address !== addressOf(chat)) showAddress();
}

/** @param {boolean} isProgress Tokens can come faster than frames, so they are drawn with the next frame. */
function drawEvent(isProgress) {
  cancelAnimationFrame(frame);
  if (isProgress) draw();
  else frame = requestAnimationFrame(draw);
}

/**
 * @param {Question} question
 * @param {ChatChanges} records
 */
async function answer(question, records) {
  const [asked, reply] = [chat, emptyReply(chat, question)];
  shown = reply.id;
  byId("spoken").textContent = "";
  const streamed = streamReply(asked, question, reply, { ...records, shown, deleted: undefined }, drawEvent);
  scrollToEnd();
  focusComposer();
  await streamed;
  draw();
  if (asked === chat && !streamingIn(chat)) byId("spoken").textContent = reply.error ?? reply.text;
}

/**
 * Turns a draft into a question, and asks for a reply to it.
 * @param {string} place
 * @param {string} parent
 */
function send(place, parent) {
  const draft = chat.get(`draft/${place}`);
  if (!draft || (!draft.text.trim() && draft.images.length === 0)) return;
  /** @type {Question} */
  const question = { id: newId(), parent, time: chat.nextTime(), role: "user", text: draft.text, images: draft.images };
  answer(question, { [`turn/${question.id}`]: question, [`draft/${place}`]: undefined });
}

/** @type {TurnActions} */
const ACTIONS = {
  sendEdit: (question) => send(question.id, question.parent),
  regenerate(reply) {
    const question = chat.get(`turn/${reply.parent}`);
    if (question?.role !== "user") return;
    // A try that failed before its first word is not worth a version, unless the chat went on after it.
    const isWorthless = reply.ending === "failed" && !isAnswer(reply) && chat.childrenOf(reply.id).length === 0;
    answer(question, isWorthless ? { [`turn/${reply.id}`]: undefined } : {});
  },
  setRemoved(question, isRemoved) {
    if (streamingIn(chat)?.reply.parent === question.id) stopReply(chat);
    chat.change({ [`removed/${question.id}`]: isRemoved || undefined });
  },
  showVersion(turn) {
    shown = turn.id;
    chat.change({ shown });
  },
};

/**
 * @param {Chat} next
 * @param {string} [turn] The branch with this turn is shown, and scrolled to it.
 */
function open(next, turn) {
  if (next !== chat) shown = next.get("shown") ?? "";
  chat = next;
  const sought = chat.get(`turn/${turn}`);
  if (sought) ACTIONS.showVersion(sought);
  nameField.blur();
  byId("chat").classList.remove("listing");
  showAddress();
  drawAll();
  if (sought) revealTurn(sought.id);
  else scrollToEnd();
  focusComposer();
}

/** The fragment is #chat/new, #chat/CHAT or #chat/CHAT/TURN. Any other leaves the chat open, or opens the latest. */
function followAddress() {
  const [view, id, turn] = location.hash.split("/");
  const listed = allChats();
  const named = view === "#chat" ? listed.find((each) => each.id === id) : undefined;
  if (named) open(named, turn);
  else if (view === "#chat" && id === "new") open(chatWith(newId()));
  else open(chat ?? listed.find((each) => !each.get("deleted")) ?? chatWith(newId()));
}

function beginChat() {
  if (!chat.isEmpty) history.pushState(null, "", "#chat/new");
  open(chatWith(newId()));
}

/** @param {Chat} deleted */
function restore(deleted) {
  clearNotice("deleted");
  deleted.change({ deleted: undefined });
}

/** @param {Chat} doomed */
function deleteChat(doomed) {
  const wasOpen = doomed === chat;
  stopReply(doomed);
  doomed.change({ deleted: true });
  if (wasOpen) beginChat();
  const undo = () => {
    restore(doomed);
    if (wasOpen && chat.isEmpty) open(doomed);
  };
  clearNotice("deleted"); // Another chat of the same name must not keep its Undo.
  showNotice("deleted", `Deleted: ${doomed.name || "a draft"}`, button("Undo", undo));
  clearTimeout(undoTimer);
  undoTimer = setTimeout(() => clearNotice("deleted"), UNDO_MS);
}

function startControls() {
  nameField.oninput = () => chat.change({ name: nameField.value || undefined });
  nameField.onblur = () => (nameField.value = chat.name);
  nameField.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) nameField.blur();
  };
  byId("new-chat").onclick = beginChat;
  byId("export-chat").onclick = () => exportBranch(chat, chat.branchThrough(shown));
  byId("delete-chat").onclick = () => deleteChat(chat);
  byId("restore-chat").onclick = () => restore(chat);
  byId("stop").onclick = () => {
    stopReply(chat);
    focusComposer();
  };
  byId("conversation").onkeydown = ({ key, isComposing }) => {
    if (key === "Escape" && !isComposing) stopReply(chat);
  };
  ignoreStrayClicks(byId("chat"));
}

export async function startChat() {
  await migrate();
  await loadChats();
  const typedEarly = byId("draft").value;
  startControls();
  startChatList(deleteChat);
  startComposer(() => streamingIn(chat) || send(NEXT, shown));
  followAddress();
  onChatsChange(drawAll);
  addEventListener("hashchange", followAddress);
  if (typedEarly) changeDraft(chat, NEXT, ({ text }) => ({ text: text ? `${text}\n${typedEarly}` : typedEarly }));
}
