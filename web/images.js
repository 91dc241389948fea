// This module reads and shows the images that are attached to a question.
import { html } from "./dom.js";

/** @import { Attachment } from "./types.js" */

/** @param {Attachment} image */
export const picture = ({ name, url }) => html("img", { src: url, alt: name });

/**
 * @param {File} file
 * @returns {Promise<Attachment>}
 */
export const readImage = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, url: /** @type {string} */ (reader.result) });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read: ${reader.error?.message}`));
    reader.readAsDataURL(file);
  });

/** Holds the images of a question that is being written or edited. A click on an image removes it. */
export class ImageTray {
  #element;
  /** @type {Set<Attachment>} */
  #images = new Set();

  /** @param {HTMLElement} element It must be inside the form that has the question's text field. */
  constructor(element) {
    this.#element = element;
  }

  get images() {
    return [...this.#images];
  }

  /** @param {Attachment} image */
  add(image) {
    const remove = () => {
      this.#images.delete(image);
      tile.remove();
      this.#element.closest("form")?.querySelector("textarea")?.focus();
    };
    const label = `Remove ${image.name}`;
    const tile = html("button", { type: "button", "aria-label": label, title: label, onclick: remove }, picture(image));
    this.#images.add(image);
    this.#element.append(tile);
  }

  clear() {
    this.#images.clear();
    this.#element.replaceChildren();
  }
}
