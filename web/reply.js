// Asks the model for the next turn. A question is {role, text, images}; a reply is what `emptyReply` gives.
import { stream } from "./api.js";
import { chosenModel } from "./models.js";
import { requestFields, systemText } from "./settings.js";

// `ending` is the server's finish_reason, "stopped" or "failed". It stays null if the page is left meanwhile.
export const emptyReply = () => ({ role: "assistant", model: chosenModel(), text: "", reasoning: "", ending: null });

function toApi({ role, text, reasoning, images }) {
  if (role === "assistant") return { role, content: text, ...(reasoning && { reasoning_content: reasoning }) };
  if (images.length === 0) return { role, content: text };
  const parts = images.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return { role, content: [...parts, { type: "text", text }] };
}

// Some templates demand that roles alternate, so a question that got no answer joins the next.
function alternating(history) {
  const said = [];
  for (const turn of history.filter(({ role, text, reasoning }) => role === "user" || text || reasoning)) {
    const last = said.at(-1)?.role === "user" && turn.role === "user" && said.pop();
    said.push(last ? { ...turn, text: `${last.text}\n\n${turn.text}`, images: [...last.images, ...turn.images] } : turn);
  }
  return said;
}

function requestFor(history, model) {
  const system = systemText() ? [{ role: "system", content: systemText() }] : [];
  const said = alternating(history);
  return { model, messages: [...system, ...said.map(toApi)], stream: true, return_progress: true, ...requestFields() };
}

// Fills `reply`, errors included. Calls `onChange` after each event, with the prompt's progress if it has that.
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
    Object.assign(reply, signal.aborted ? { ending: "stopped" } : { ending: "failed", error: error.message });
  }
}
