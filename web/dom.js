// These helpers build elements only from nodes and text, so no string is ever parsed as HTML.

/** @import { PageElements } from "./types.js" */

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Style */
/** @typedef {(event: never) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | null | undefined | Style | Handler>} Attributes */

/**
 * @template {keyof PageElements} Id
 * @param {Id} id
 */
export const byId = (id) => /** @type {PageElements[Id]} */ (document.getElementById(id));

/**
 * Returns the first element with that tag inside `parent`. The caller knows that there is one.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 */
export const byTag = (parent, tag) => /** @type {HTMLElementTagNameMap[Tag]} */ (parent.querySelector(tag));

/**
 * @template {HTMLElement | SVGElement} Filled
 * @param {Filled} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") {
      // The Content Security Policy forbids the style attribute, but allows setting properties one by one.
      for (const [property, setting] of Object.entries(/** @type {Style} */ (value))) {
        element.style.setProperty(property, String(setting));
      }
    } else if (typeof value === "function") {
      Object.assign(element, { [name]: value });
    } else if (value !== false && value !== null && value !== undefined) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(.../** @type {(Node | string)[]} */ (children.flat().filter(Boolean)));
  return element;
}

/**
 * Builds an element. Children may come in arrays, and those that are false, null or empty are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 */
export const button = (label, onclick) => html("button", { type: "button", class: "quiet", onclick }, label);

/**
 * Returns null if there is no clipboard API, which browsers offer only on localhost and over TLS.
 * @param {string} text
 */
export function copyButton(text) {
  if (!isSecureContext) return null;
  const copy = button("Copy", async () => {
    await navigator.clipboard.writeText(text);
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  });
  return copy;
}

/**
 * Makes Enter submit the field's form. Shift+Enter still begins a new line.
 * @param {HTMLTextAreaElement} textarea
 */
export function submitOnEnter(textarea) {
  textarea.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    textarea.form?.requestSubmit();
  });
}
