// This module draws questions and replies.
import { firstWords } from "./chats.js";
import { button, byTag, copyButton, html, setText } from "./dom.js";
import { count, duration, tokens } from "./format.js";
import { picture } from "./images.js";
import { MarkdownView } from "./markdown.js";
import { changeDraft, QuestionForm } from "./question-form.js";

/** @import { Chat } from "./chats.js" */
/** @import { Streaming } from "./reply.js" */
/** @import { Progress, Question, Reply, Turn, TurnActions } from "./types.js" */

/**
 * A reply that ended normally gets no remark.
 * @type {Partial<Record<`${Reply["ending"]}`, string>>}
 */
const ENDINGS = {
  length: "Cut off at the limit on tokens or at the end of the context",
  stopped: "Stopped",
  null: "Interrupted, or still being written in another tab",
};

/** Shows which of its versions a turn is, between arrows that lead to the others. */
class VersionSwitch {
  #previous = html("button", { type: "button", class: "quiet repeats", "aria-label": "Previous version" }, "‹");
  #next = html("button", { type: "button", class: "quiet repeats", "aria-label": "Next version" }, "›");
  #position = html("span");
  element = html("span", { class: "versions" }, this.#previous, this.#position, this.#next);
  #actions;

  /** @param {TurnActions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /**
   * @param {Turn} turn
   * @param {Turn[]} versions
   */
  show(turn, versions) {
    const index = versions.indexOf(turn);
    this.element.hidden = versions.length < 2;
    setText(this.#position, `${index + 1} / ${versions.length}`);
    for (const [arrow, target] of /** @type {const} */ ([[this.#previous, index - 1], [this.#next, index + 1]])) {
      arrow.disabled = !versions[target];
      arrow.onclick = () => this.#actions.showVersion(versions[target]);
    }
  }

  /** @param {string} label It names the arrow that gets the focus. If that leads nowhere, the other one does. */
  focus(label) {
    const arrows = [this.#previous, this.#next].filter(({ disabled }) => !disabled);
    (arrows.find(({ ariaLabel }) => ariaLabel === label) ?? arrows[0])?.focus();
  }
}

/**
 * @param {Question} question
 * @param {() => void} onSend
 * @param {() => void} onCancel
 */
function editor(question, onSend, onCancel) {
  const tray = html("div", { class: "images" });
  const field = html("textarea", { "aria-label": "Edited message", dir: "auto" });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    onSend();
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    // Escape also stops a reply, so it must not throw away what was typed.
    if (event.key !== "Escape" || event.isComposing || field.value !== question.text) return;
    event.stopPropagation();
    onCancel();
  };
  const buttons = [button("Cancel", onCancel), html("button", { class: "primary last" }, "Save and send")];
  const element = html("form", { onsubmit, onkeydown }, tray, field, html("div", { class: "buttons" }, buttons));
  return { element, form: new QuestionForm(field, tray, question.id) };
}

/** Shows a question, or the form that edits it, or one line if the user has removed it. */
export class QuestionView {
  element = html("article", { class: "question", "aria-label": "You" });
  #chat;
  #question;
  #actions;
  #content;
  #remark = html("p", { class: "note" });
  #edit = button("Edit", () => this.#beginEdit());
  #remove = button("Remove", () => this.#actions.setRemoved(this.#question, !this.#isRemoved));
  #copy;
  #footer;
  /** @type {ReturnType<typeof editor> | null} */
  #editor = null;

  /**
   * @param {Chat} chat
   * @param {Question} question
   * @param {TurnActions} actions
   */
  constructor(chat, question, actions) {
    this.#chat = chat;
    this.#question = question;
    this.#actions = actions;
    this.versions = new VersionSwitch(actions);
    this.#content = [
      html("div", { class: "images" }, question.images.map((image) => picture(chat, image))),
      html("p", { class: "bubble", dir: "auto" }, question.text),
    ];
    this.#copy = copyButton(question.text);
    this.#footer = html("footer", {}, this.versions.element, this.#edit, this.#copy, this.#remove);
    this.element.append(...this.#content, this.#remark, this.#footer);
  }

  get #isRemoved() {
    return Boolean(this.#chat.get(`removed/${this.#question.id}`));
  }

  #beginEdit() {
    const { id, text, images } = this.#question;
    changeDraft(this.#chat, id, () => ({ text, images }));
    byTag(this.element, "textarea").focus();
  }

  #cancelEdit() {
    this.#chat.change({ [`draft/${this.#question.id}`]: undefined });
    this.#edit.focus();
  }

  #showEditor() {
    if (!this.#chat.get(`draft/${this.#question.id}`)) {
      this.#editor?.element.remove();
      this.#editor = null;
    } else if (!this.#editor) {
      this.#editor = editor(this.#question, () => this.#actions.sendEdit(this.#question), () => this.#cancelEdit());
      this.element.prepend(this.#editor.element);
    }
    this.#editor?.form.show(this.#chat);
  }

  /** @param {boolean} isUnanswered */
  show(isUnanswered) {
    this.#showEditor();
    const [isRemoved, isEdited] = [this.#isRemoved, this.#editor !== null];
    for (const part of [...this.#content, this.#edit, this.#copy]) part.hidden = isRemoved || isEdited;
    this.#remove.hidden = isEdited;
    setText(this.#remove, isRemoved ? "Put back" : "Remove");
    this.#remark.hidden = isEdited || !(isRemoved || isUnanswered);
    const unanswered = "This got no reply, so it is not sent with later messages.";
    setText(this.#remark, isRemoved ? `Removed: ${firstWords(this.#question)}` : isUnanswered ? unanswered : "");
  }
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
  element = html("article", { class: "reply", "aria-label": "Model" });
  #chat;
  #reply;
  #thoughts = new MarkdownView();
  #answer = new MarkdownView();
  #reasoning = html("details", { hidden: true }, html("summary", {}, "Reasoning"), this.#thoughts.element);
  #bar = html("progress", { "aria-label": "Reading the prompt" });
  #stage = html("span", { class: "note" }, "Waiting for the model");
  #waiting = html("div", { class: "waiting" }, this.#bar, this.#stage);
  #error = html("p", { class: "error" });
  #regenerate;
  #copy = copyButton(() => this.#reply.text);
  #end = html("span", { class: "note" });
  #footer;
  #isThinking = false;

  /**
   * @param {Chat} chat
   * @param {Reply} reply
   * @param {TurnActions} actions
   */
  constructor(chat, reply, actions) {
    this.#chat = chat;
    this.#reply = reply;
    this.versions = new VersionSwitch(actions);
    this.#regenerate = button("Regenerate", () => actions.regenerate(this.#reply));
    this.#footer = html("footer", {}, this.versions.element, this.#regenerate, this.#copy, this.#end);
    this.element.append(this.#waiting, this.#reasoning, this.#answer.element, this.#error, this.#footer);
  }

  /**
   * @param {Reply} reply
   * @param {Streaming} [streaming] It is given while this tab streams the reply.
   */
  show(reply, streaming) {
    this.#reply = reply;
    const { text, reasoning, error } = reply;
    this.element.ariaBusy = streaming ? "true" : null;
    this.element.classList.toggle("removed", Boolean(this.#chat.get(`removed/${reply.parent}`)));
    this.#waiting.hidden = !streaming || Boolean(text || reasoning);
    if (streaming?.progress && !this.#waiting.hidden) {
      Object.assign(this.#bar, { max: streaming.progress.total, value: streaming.progress.processed });
      setText(this.#stage, describeProgress(streaming.progress));
    }
    this.#reasoning.hidden = !reasoning.trim();
    // The reasoning opens when it begins and closes when the answer begins. At other times only the user toggles it.
    const isThinking = Boolean(reasoning) && !text;
    if (isThinking !== this.#isThinking) this.#reasoning.open = this.#isThinking = isThinking;
    this.#thoughts.show(reasoning, Boolean(streaming) && isThinking);
    this.#answer.show(text, Boolean(streaming));

    this.#error.hidden = !error;
    setText(this.#error, error ?? "");
    this.#footer.hidden = Boolean(streaming);
    this.#regenerate.hidden = !this.#chat.get(`turn/${reply.parent}`);
    setText(this.#regenerate, error ? "Try again" : "Regenerate");
    this.#copy.hidden = !text;
    if (!streaming) setText(this.#end, describeEnd(reply));
  }
}
