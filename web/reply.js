// This module asks the model for a reply, through the chat completions API. A reply goes on while another chat is shown.
import { stream } from "./api.js";
import { newId } from "./chats.js";
import { messageOf } from "./format.js";
import { chosenModel } from "./models.js";
import { requestFields, systemText } from "./settings.js";

/** @import { Chat } from "./chats.js" */
/** @import { ChatChanges, Progress, Question, Reply, Turn } from "./types.js" */

/** @typedef {{reply: Reply, controller: AbortController, progress?: Progress}} Streaming */

const SAVE_MS = 1000;

/** @type {Map<Chat, Streaming>} */
const streaming = new Map();

/**
 * Returns the reply that this tab is streaming into that chat, if there is one.
 * @param {Chat} chat
 */
export const streamingIn = (chat) => streaming.get(chat);

/** @param {Chat} chat */
export const stopReply = (chat) => streaming.get(chat)?.controller.abort();

/** @param {Turn | undefined} turn */
export const isAnswer = (turn) => turn?.role === "assistant" && Boolean(turn.text || turn.reasoning);

/**
 * Tells whether the question before this turn goes with later ones. If it was refused or stopped before any answer, it
 * would make every later request fail or wait as well. A reply without an ending may be under way in another tab.
 * @param {Turn | undefined} next
 */
export const keepsQuestion = (next) => isAnswer(next) || (next?.role === "assistant" && next.ending === null);

/**
 * @param {Chat} chat
 * @param {Turn} turn
 */
async function toApi(chat, turn) {
  const { role, text } = turn;
  if (turn.role === "assistant") {
    return { role, content: text, ...(turn.reasoning && { reasoning_content: turn.reasoning }) };
  }
  if (turn.images.length === 0) return { role, content: text };
  const parts = turn.images.map(async (image) => {
    const url = await chat.imageUrl(image);
    if (!url) throw new Error(`This browser no longer has ${image.name}. Edit or remove the message with that image.`);
    return { type: "image_url", image_url: { url } };
  });
  return { role, content: [...(await Promise.all(parts)), { type: "text", text }] };
}

/**
 * @param {Chat} chat
 * @param {Question} question
 * @param {Reply} reply
 */
async function requestFor(chat, question, reply) {
  const branch = chat.branchThrough(reply.id);
  const earlier = branch.slice(0, branch.findIndex(({ id }) => id === question.id)).flatMap((turn, index, turns) => {
    const next = turns[index + 1];
    if (turn.role !== "user" || chat.get(`removed/${turn.id}`) || !keepsQuestion(next)) return [];
    return isAnswer(next) ? [turn, next] : [turn];
  });
  const said = await Promise.all([...earlier, question].map((turn) => toApi(chat, turn)));
  const system = systemText() ? [{ role: "system", content: systemText() }] : [];
  return { model: reply.model, messages: [...system, ...said], stream: true, return_progress: true, ...requestFields() };
}

/**
 * Streams the model's answer into the reply. It records a failure there too, and does not throw.
 * @param {Chat} chat
 * @param {Question} question
 * @param {Streaming} job
 * @param {(isProgress: boolean) => void} onEvent
 */
async function generate(chat, question, job, onEvent) {
  const { reply, controller } = job;
  try {
    for await (const event of stream("v1/chat/completions", await requestFor(chat, question, reply), controller.signal)) {
      const [choice] = event.choices;
      reply.text += choice.delta.content ?? "";
      reply.reasoning += choice.delta.reasoning_content ?? "";
      reply.ending = choice.finish_reason ?? reply.ending;
      reply.timings = event.timings ?? reply.timings;
      job.progress = event.prompt_progress ?? job.progress;
      onEvent(Boolean(event.prompt_progress));
    }
  } catch (error) {
    Object.assign(reply, controller.signal.aborted ? { ending: "stopped" } : { ending: "failed", error: messageOf(error) });
  }
}

/**
 * @param {Chat} chat
 * @param {Question} question
 * @returns {Reply}
 */
export function emptyReply(chat, question) {
  const place = { id: newId(), parent: question.id, time: Math.max(chat.nextTime(), question.time + 1) };
  return { ...place, role: "assistant", model: chosenModel(), text: "", reasoning: "", ending: null };
}

/**
 * Adds the reply to the chat and streams into it, in place of any other that is streaming there.
 * @param {Chat} chat
 * @param {Question} question
 * @param {Reply} reply
 * @param {ChatChanges} records They are stored together with the reply's beginning.
 * @param {(isProgress: boolean) => void} onEvent It is called after each event from the server.
 */
export async function streamReply(chat, question, reply, records, onEvent) {
  stopReply(chat);
  const job = { reply, controller: new AbortController() };
  const name = /** @type {const} */ (`turn/${reply.id}`);
  // If the reply is gone, its chat has been erased, and saving would bring that back.
  const save = () => (chat.get(name) ? chat.change({ [name]: reply }) : job.controller.abort());
  streaming.set(chat, job);
  await chat.change({ ...records, [name]: reply });

  const saving = setInterval(save, SAVE_MS);
  addEventListener("pagehide", save);
  await generate(chat, question, job, onEvent);
  clearInterval(saving);
  removeEventListener("pagehide", save);
  if (streaming.get(chat) === job) streaming.delete(chat);
  save();
}
