// This module asks the model for the next turn, through the chat completions API.
import { stream } from "./api.js";
import { messageOf } from "./format.js";
import { chosenModel } from "./models.js";
import { requestFields, systemText } from "./settings.js";

/** @import { Progress, Question, Reply, Turn } from "./types.js" */

/** @returns {Reply} */
export const emptyReply = () => ({ role: "assistant", model: chosenModel(), text: "", reasoning: "", ending: null });

/** @param {Turn} turn */
export const hasWords = (turn) => Boolean(turn.text || (turn.role === "assistant" && turn.reasoning));

/** @param {Turn} turn */
function toApi(turn) {
  const { role, text } = turn;
  if (turn.role === "assistant") {
    return { role, content: text, ...(turn.reasoning && { reasoning_content: turn.reasoning }) };
  }
  if (turn.images.length === 0) return { role, content: text };
  const parts = turn.images.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return { role, content: [...parts, { type: "text", text }] };
}

/**
 * Some chat templates demand that roles alternate, so a question that got no reply is merged into the next one.
 * @param {Turn[]} history
 */
function alternating(history) {
  /** @type {Turn[]} */
  const said = [];
  for (const turn of history.filter((each) => each.role === "user" || hasWords(each))) {
    const last = said.at(-1)?.role === "user" && turn.role === "user" && /** @type {Question} */ (said.pop());
    said.push(last ? { ...turn, text: `${last.text}\n\n${turn.text}`, images: [...last.images, ...turn.images] } : turn);
  }
  return said;
}

/**
 * @param {Turn[]} history
 * @param {string} model
 */
function requestFor(history, model) {
  const system = systemText() ? [{ role: "system", content: systemText() }] : [];
  const said = alternating(history);
  return { model, messages: [...system, ...said.map(toApi)], stream: true, return_progress: true, ...requestFields() };
}

/**
 * Streams the model's answer into `reply`. It records a failure there too, and does not throw.
 * @param {Turn[]} history
 * @param {Reply} reply
 * @param {AbortSignal} signal
 * @param {(progress?: Progress) => void} onChange It is called after each event, with prefill's progress if it has any.
 */
export async function generate(history, reply, signal, onChange) {
  try {
    for await (const event of stream("v1/chat/completions", requestFor(history, reply.model), signal)) {
      const [choice] = event.choices;
      reply.text += choice.delta.content ?? "";
      reply.reasoning += choice.delta.reasoning_content ?? "";
      reply.ending = choice.finish_reason ?? reply.ending;
      reply.timings = event.timings ?? reply.timings;
      onChange(event.prompt_progress);
    }
  } catch (error) {
    Object.assign(reply, signal.aborted ? { ending: "stopped" } : { ending: "failed", error: messageOf(error) });
  }
}
