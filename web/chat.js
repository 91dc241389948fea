// This module holds the conversation, and handles Send, Stop, Edit, Regenerate, New chat and Undo.
import { focusComposer, showBusy, startComposer } from "./composer.js";
import { byId } from "./dom.js";
import { emptyReply, generate, hasWords } from "./reply.js";
import { load, save } from "./storage.js";
import { questionView, ReplyView } from "./turns.js";

/** @import { Question, Turn } from "./types.js" */

const SAVE_MS = 1000;
// The view follows a growing reply only while it is scrolled to within this distance of the end.
const FOLLOW_PIXELS = 40;

const list = byId("messages");
const scroller = byId("scroller");
/** @type {Turn[]} */
let messages = [];
/**
 * Undo restores this: the conversation as it was before its turns were last replaced.
 * @type {Turn[] | null}
 */
let replaced = null;
/**
 * This aborts the reply that is streaming, if there is one.
 * @type {AbortController | null}
 */
let running = null;

const remember = () => save("conversation", { messages, replaced });

/**
 * Runs `change`, and keeps the view scrolled to the end if it was there before.
 * @param {() => void} change
 */
function following(change) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOW_PIXELS;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

/**
 * @param {Turn} message
 * @param {number} index
 */
function viewOf(message, index) {
  if (message.role === "user") return questionView(message, (edited) => replace([...messages.slice(0, index), edited]));
  const view = new ReplyView(message);
  view.finish(() => replace(messages.slice(0, index)));
  return view.element;
}

/**
 * Makes `next` the conversation, and redraws it from the first turn that differs.
 * @param {Turn[]} next
 */
function show(next) {
  let kept = 0;
  while (kept < next.length && next[kept] === messages[kept]) kept++;
  messages = next;
  for (const element of [...list.children].slice(kept)) element.remove();
  list.append(...messages.slice(kept).map((message, offset) => viewOf(message, kept + offset)));
  byId("undo").hidden = !replaced;
  scroller.scrollTop = scroller.scrollHeight;
}

/** Streams the model's reply to the conversation into a new turn. */
async function answer() {
  const history = messages;
  const reply = emptyReply();
  const view = new ReplyView(reply);
  const controller = (running = new AbortController());
  messages = [...history, reply];
  list.append(view.element);
  scroller.scrollTop = scroller.scrollHeight;
  byId("spoken").textContent = "";
  showBusy(true);
  remember();

  const saving = setInterval(remember, SAVE_MS);
  let frame = 0;
  await generate(history, reply, controller.signal, (progress) => {
    if (progress) view.showProgress(progress);
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => following(() => view.update()));
  });
  clearInterval(saving);
  remember();
  following(() => view.finish(() => replace(history)));

  if (running !== controller) return; // Another reply has begun since.
  running = null;
  if (document.activeElement === byId("stop")) focusComposer();
  showBusy(false);
  byId("spoken").textContent = reply.error ?? reply.text;
}

/**
 * Replaces the conversation with `next` and asks for a reply to it. The old conversation is kept for Undo.
 * @param {Turn[]} next
 */
function replace(next) {
  running?.abort();
  // Retrying a failed, empty reply drops nothing, so it must not overwrite what Undo would restore.
  const losesWords = messages.slice(next.length).some(hasWords);
  const losesQuestion = next.at(-1) !== messages[next.length - 1];
  if (losesWords || losesQuestion) replaced = messages;
  show(next);
  focusComposer();
  if (next.length > 0) answer();
  else remember();
}

/** Swaps the conversation with the replaced one, so a second Undo reverts the first. */
function undo() {
  running?.abort();
  const earlier = replaced;
  replaced = messages.length > 0 ? messages : null;
  show(earlier ?? []);
  focusComposer();
  remember();
}

/**
 * Returns false, and sends nothing, while a reply is still streaming.
 * @param {Question} question
 */
function send(question) {
  if (running) return false;
  show([...messages, question]);
  focusComposer();
  answer();
  return true;
}

export async function startChat() {
  const saved = await load("conversation");
  replaced = saved?.replaced ?? null;
  show(saved?.messages ?? []);
  byId("new-chat").onclick = () => replace([]);
  byId("undo").onclick = undo;
  byId("stop").onclick = () => running?.abort();
  byId("chat").onkeydown = ({ key, isComposing }) => {
    if (key === "Escape" && !isComposing) running?.abort();
  };
  await startComposer(send);
}
