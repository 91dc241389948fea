// This module reads and shows the images that are attached to a question.
import { html } from "./dom.js";

/** @import { Chat } from "./chats.js" */
/** @import { ImageLink } from "./types.js" */

/**
 * @param {Chat} chat
 * @param {ImageLink} image
 */
export function picture(chat, image) {
  const element = html("img", { alt: image.name });
  chat.imageUrl(image).then((url) => url && (element.src = url));
  return element;
}

/**
 * Resolves to the file's data URL.
 * @param {File} file
 * @returns {Promise<string>}
 */
export const readImage = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(/** @type {string} */ (reader.result));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read: ${reader.error?.message}`));
    reader.readAsDataURL(file);
  });
