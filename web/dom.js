// These helpers build elements only from nodes and text, so no string is ever parsed as HTML.

/** @import { PageElements } from "./types.js" */

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Style */
/** @typedef {(event: never) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | null | undefined | Style | Handler>} Attributes */

const DOUBLE_CLICK_MS = 400;
const DOUBLE_CLICK_PIXELS = 5;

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
 * Browsers offer the clipboard API only on localhost and over TLS. Elsewhere they still copy what is selected.
 * @param {string} text
 * @param {HTMLElement} beside The selection is made next to it, since a dialog makes the rest of the page inert.
 */
async function copyText(text, beside) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const field = html("textarea", { class: "unseen", readonly: true }, text);
  beside.after(field);
  field.focus({ preventScroll: true });
  field.setSelectionRange(0, field.value.length);
  const isCopied = document.execCommand("copy");
  field.remove();
  beside.focus({ preventScroll: true });
  if (!isCopied) throw new Error("The browser refused to copy.");
}

/** @param {string | (() => string)} text A function is asked for the text at each click. */
export function copyButton(text) {
  const copy = button("Copy", async () => {
    const copying = copyText(typeof text === "string" ? text : text(), copy);
    copy.textContent = await copying.then(() => "Copied").catch(() => "Not copied");
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  });
  return copy;
}

/**
 * Sets an element's text only if it differs, which keeps a selection in it.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const isTouchDevice = () => matchMedia("(pointer: coarse)").matches;

/**
 * Makes Enter submit the field's form, while Shift+Enter begins a new line. A phone's keyboard has no Shift+Enter, so
 * there Enter begins a new line. Ctrl+Enter submits everywhere.
 * @param {HTMLTextAreaElement} textarea
 */
export function submitOnEnter(textarea) {
  textarea.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (isTouchDevice() && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    textarea.form?.requestSubmit();
  });
}

/**
 * Not every browser goes on counting clicks when the element under the pointer changes.
 * @param {MouseEvent} first
 * @param {MouseEvent} next
 */
const isSecondClick = (first, next) =>
  next.detail > 1 ||
  (next.timeStamp - first.timeStamp < DOUBLE_CLICK_MS && Math.hypot(next.x - first.x, next.y - first.y) < DOUBLE_CLICK_PIXELS);

/**
 * Drops the second click of a double click if the first has put another button under the pointer. Buttons with the
 * class "repeats" are meant to be clicked in quick succession.
 * @param {HTMLElement} frame
 */
export function ignoreStrayClicks(frame) {
  /** @type {{button: Element | null, event: MouseEvent} | null} */
  let first = null;
  /** @param {MouseEvent} event */
  const check = (event) => {
    if (event.detail === 0) return; // It comes from the keyboard.
    const clicked = /** @type {Element} */ (event.target).closest("button");
    if (!first || !isSecondClick(first.event, event)) first = { button: clicked, event };
    if (!clicked || clicked === first.button || clicked.matches(".repeats")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  frame.addEventListener("click", check, { capture: true });
}
