// The conversation, and what the user can do to it.
import { focusComposer, showBusy, startComposer } from "./composer.js";
import { byId } from "./dom.js";
import { emptyReply, generate } from "./reply.js";
import { load, save } from "./storage.js";
import { questionView, ReplyView } from "./turns.js";

const SAVE_MS = 1000;
// Whoever has scrolled further than this from the end is reading, and is left there.
const FOLLOW_PIXELS = 40;

const list = byId("messages");
const scroller = byId("scroller");
let messages = [];
// The conversation as it was before its turns were last replaced, or null.
let replaced = null;
// The AbortController of the reply that is being written, or null.
let running = null;

const remember = () => save("conversation", { messages, replaced });

function following(change) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOW_PIXELS;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

function viewOf(message, index) {
  if (message.role === "user") return questionView(message, (edited) => replace([...messages.slice(0, index), edited]));
  const view = new ReplyView(message);
  view.finish(() => replace(messages.slice(0, index)));
  return view.element;
}

// Draws the turns that differ from those on the page.
function show(next) {
  let kept = 0;
  while (kept < next.length && next[kept] === messages[kept]) kept++;
  messages = next;
  for (const element of [...list.children].slice(kept)) element.remove();
  list.append(...messages.slice(kept).map((message, offset) => viewOf(message, kept + offset)));
  byId("undo").hidden = !replaced;
  scroller.scrollTop = scroller.scrollHeight;
}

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

// Goes on from `next`, and keeps the present conversation for Undo.
function replace(next) {
  running?.abort();
  // Trying again after an error must not cost what Undo would bring back.
  const losesWords = messages.slice(next.length).some(({ text, reasoning }) => text || reasoning);
  const losesQuestion = next.at(-1) !== messages[next.length - 1];
  if (losesWords || losesQuestion) replaced = messages;
  show(next);
  focusComposer();
  if (next.length > 0) answer();
  else remember();
}

// A second Undo takes back the first, so it loses nothing either.
function undo() {
  running?.abort();
  const earlier = replaced;
  replaced = messages.length > 0 ? messages : null;
  show(earlier);
  focusComposer();
  remember();
}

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
  byId("stop").onclick = () => running.abort();
  byId("chat").onkeydown = ({ key, isComposing }) => {
    if (key === "Escape" && !isComposing) running?.abort();
  };
  await startComposer(send);
}
