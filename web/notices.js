// A notice reports what belongs to no message. Notices appear above both views, at most one for each topic.
import { button, byId, html } from "./dom.js";

/** @typedef {"cache" | "deleted" | "images" | "models" | "reading" | "storage"} Topic */

/** @type {Map<Topic, {text: string, element: HTMLElement}>} */
const shown = new Map();

/** @param {Topic} topic */
export function clearNotice(topic) {
  shown.get(topic)?.element.remove();
  shown.delete(topic);
}

/**
 * @param {Topic} topic
 * @param {string} text
 * @param {HTMLButtonElement | null} [action] The default is a Dismiss button, and null shows no button.
 */
export function showNotice(topic, text, action = button("Dismiss", () => clearNotice(topic))) {
  if (shown.get(topic)?.text === text) return;
  clearNotice(topic);
  const element = html("p", { class: topic === "deleted" ? "news" : "error" }, html("span", {}, text), action);
  shown.set(topic, { text, element });
  byId("notices").append(element);
}
