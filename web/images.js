// The images of a message that is being written or edited. Each is {name, url}, with a data URL.
import { html } from "./dom.js";

export const picture = ({ name, url }) => html("img", { src: url, alt: name });

export const readImage = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, url: reader.result });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read: ${reader.error.message}`));
    reader.readAsDataURL(file);
  });

export class ImageTray {
  #element;
  #images = new Set();

  constructor(element) {
    this.#element = element;
  }

  get images() {
    return [...this.#images];
  }

  add(image) {
    const remove = () => {
      this.#images.delete(image);
      tile.remove();
      this.#element.closest("form").querySelector("textarea").focus();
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
