// This module draws questions and replies.
import { button, byTag, copyButton, html, submitOnEnter } from "./dom.js";
import { count, duration, tokens } from "./format.js";
import { ImageTray, picture } from "./images.js";
import { MarkdownView } from "./markdown.js";

/** @import { Progress, Question, Reply } from "./types.js" */

/**
 * A reply that ended normally gets no remark.
 * @type {Partial<Record<`${Reply["ending"]}`, string>>}
 */
const ENDINGS = {
  length: "Cut off at the limit on tokens or at the end of the context",
  stopped: "Stopped",
  null: "Interrupted",
};

/**
 * @param {Question} question
 * @param {(edited: Question) => void} onSave
 * @param {() => void} onCancel
 */
function editor(question, onSave, onCancel) {
  const images = html("div", { class: "images" });
  const tray = new ImageTray(images);
  for (const image of question.images) tray.add(image);
  const field = html("textarea", { "aria-label": "Edited message", dir: "auto" }, question.text);
  submitOnEnter(field);
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim() || tray.images.length) onSave({ ...question, text: field.value, images: tray.images });
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    onCancel();
  };
  const buttons = [button("Cancel", onCancel), html("button", { class: "primary last" }, "Save and send")];
  return html("form", { onsubmit, onkeydown }, images, field, html("div", { class: "buttons" }, buttons));
}

/**
 * @param {Question} question
 * @param {(edited: Question) => void} onEdit
 */
export function questionView(question, onEdit) {
  const cancel = () => {
    element.replaceChildren(...parts);
    edit.focus();
  };
  const edit = button("Edit", () => {
    element.replaceChildren(editor(question, onEdit, cancel));
    byTag(element, "textarea").focus();
  });
  const parts = [
    html("div", { class: "images" }, question.images.map(picture)),
    html("p", { class: "bubble", dir: "auto" }, question.text),
    html("footer", {}, edit),
  ];
  const element = html("article", { class: "question", "aria-label": "You" }, parts);
  return element;
}

/** @param {Progress} progress */
function describeProgress({ total, cache, processed, time_ms: milliseconds }) {
  const parts = [`Reading the prompt: ${count(processed)} of ${tokens(total)}`];
  if (cache > 0) parts.push(`${count(cache)} from the cache`);
  if (processed > cache && processed < total) {
    parts.push(`about ${duration(((milliseconds / 1000) * (total - processed)) / (processed - cache))} left`);
  }
  return parts.join(" · ");
}

/** @param {Reply} reply */
function describeEnd({ model, ending, timings }) {
  const parts = [ENDINGS[`${ending}`], model];
  if (timings) {
    parts.push(`${count(timings.cache_n)} reused, ${count(timings.prompt_n)} computed in ${duration(timings.prompt_ms / 1000)}`);
    const speed = timings.predicted_per_second;
    parts.push(tokens(timings.predicted_n) + (speed ? ` at ${speed.toFixed(1)} a second` : ""));
  }
  return parts.filter(Boolean).join(" · ");
}

/** Shows a reply: a progress bar during prefill, the text as it is decoded, and a footer once it has ended. */
export class ReplyView {
  element = html("article", { class: "reply", "aria-label": "Model", "aria-busy": "true" });
  #reply;
  #thoughts = new MarkdownView();
  #answer = new MarkdownView();
  #reasoning = html("details", { hidden: true }, html("summary", {}, "Reasoning"), this.#thoughts.element);
  #bar = html("progress", { "aria-label": "Reading the prompt" });
  #stage = html("span", { class: "note" }, "Waiting for the model");
  #waiting = html("div", { class: "waiting" }, this.#bar, this.#stage);
  #isThinking = false;

  /** @param {Reply} reply */
  constructor(reply) {
    this.#reply = reply;
    this.element.append(this.#waiting, this.#reasoning, this.#answer.element);
  }

  /** @param {Progress} progress */
  showProgress(progress) {
    Object.assign(this.#bar, { max: progress.total, value: progress.processed });
    this.#stage.textContent = describeProgress(progress);
  }

  update() {
    const { text, reasoning } = this.#reply;
    if (text || reasoning) this.#waiting.remove();
    this.#reasoning.hidden = !reasoning.trim();
    // The reasoning opens when it begins and closes when the answer begins. At other times only the user toggles it.
    const isThinking = Boolean(reasoning) && !text;
    if (isThinking !== this.#isThinking) this.#reasoning.open = this.#isThinking = isThinking;
    this.#thoughts.show(reasoning);
    this.#answer.show(text);
  }

  /** @param {() => void} onRegenerate */
  finish(onRegenerate) {
    const { text, error } = this.#reply;
    this.update();
    this.#waiting.remove();
    this.element.removeAttribute("aria-busy");
    if (error) this.element.append(html("p", { class: "error" }, error));
    const buttons = [button(error ? "Try again" : "Regenerate", onRegenerate), text && copyButton(text)];
    this.element.append(html("footer", {}, buttons, html("span", { class: "note" }, describeEnd(this.#reply))));
  }
}
