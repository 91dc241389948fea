// Problems that belong to no message, above both views. Each topic has at most one.
import { button, byId, html } from "./dom.js";

const shown = new Map();

export function clearNotice(topic) {
  shown.get(topic)?.element.remove();
  shown.delete(topic);
}

// `action` is a button; without one the notice can be dismissed.
export function showNotice(topic, text, action = button("Dismiss", () => clearNotice(topic))) {
  if (shown.get(topic)?.text === text) return;
  clearNotice(topic);
  const element = html("p", { class: "error" }, html("span", {}, text), action);
  shown.set(topic, { text, element });
  byId("notices").append(element);
}
