// This module ties a text field and its images to a draft. Each change is stored at once, and shows in other tabs too.
import { NEXT } from "./chats.js";
import { html, submitOnEnter } from "./dom.js";
import { picture } from "./images.js";

/** @import { Chat } from "./chats.js" */
/** @import { Draft, ImageLink } from "./types.js" */

/**
 * @param {Chat} chat
 * @param {string} place
 * @param {(draft: Draft) => Partial<Draft>} change
 * @param {Record<string, string>} [newImages]
 */
export function changeDraft(chat, place, change, newImages) {
  const before = chat.get(`draft/${place}`) ?? { text: "", images: [], time: 0 };
  const draft = { ...before, ...change(before), time: Date.now() };
  // An edit stays open while it has a draft, even an empty one.
  const isBlank = place === NEXT && !draft.text && draft.images.length === 0;
  chat.change({ [`draft/${place}`]: isBlank ? undefined : draft }, newImages);
}

export class QuestionForm {
  #field;
  #tray;
  #place;
  #imageIds = "";

  /**
   * @param {HTMLTextAreaElement} field
   * @param {HTMLElement} tray It shows the images. A click on one removes it.
   * @param {string} place
   */
  constructor(field, tray, place) {
    this.#field = field;
    this.#tray = tray;
    this.#place = place;
    submitOnEnter(field);
  }

  /** @param {Chat} chat */
  show(chat) {
    const field = this.#field;
    const { text = "", images = [] } = chat.get(`draft/${this.#place}`) ?? {};
    field.oninput = () => changeDraft(chat, this.#place, () => ({ text: field.value }));
    if (field.value !== text) field.value = text;
    if (!CSS.supports("field-sizing", "content")) field.rows = text.split("\n").length;
    const imageIds = [chat, ...images].map(({ id }) => id).join();
    if (imageIds !== this.#imageIds) this.#tray.replaceChildren(...images.map((image) => this.#tile(chat, image)));
    this.#imageIds = imageIds;
  }

  /**
   * @param {Chat} chat
   * @param {ImageLink} image
   */
  #tile(chat, image) {
    const remove = () => {
      changeDraft(chat, this.#place, ({ images }) => ({ images: images.filter(({ id }) => id !== image.id) }));
      this.#field.focus();
    };
    const label = `Remove ${image.name}`;
    return html("button", { type: "button", "aria-label": label, title: label, onclick: remove }, picture(chat, image));
  }
}
