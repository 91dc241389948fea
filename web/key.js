// This module asks for the API key when the server wants one. A loaded page is bound to one key, and reloads for
// another, so that nothing of the first key's chat is shown or sent under the second.
import { byId, byTag } from "./dom.js";

const NAME = `reprise key ${new URL(".", location.href).pathname}`;
const dialog = byId("key");
const otherTabs = new BroadcastChannel(NAME);
/**
 * This is the outcome of the key dialog while that is open.
 * @type {Promise<boolean> | null}
 */
let asking = null;
/**
 * The page is bound to this key. It is empty if the server wants none, and null until the server has accepted one.
 * @type {string | null}
 */
let served = null;
/** @type {(key: string) => void} */
let announce;

/**
 * Resolves to the key of the first request that the server accepts.
 * @type {Promise<string>}
 */
export const acceptedKey = new Promise((resolve) => (announce = resolve));

export const currentKey = () => sessionStorage.getItem(NAME) ?? "";

/**
 * fetch() sends each character of a header as one byte, so the key is spelled out as its UTF-8 bytes.
 * @param {string} key
 * @returns {Record<string, string>}
 */
export const headersFor = (key) =>
  key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};

/** @param {string} key */
export function noteAccepted(key) {
  served ??= key;
  byId("forget-key").hidden = !served;
  announce(served);
}

/** Hides the page while the tab's key differs from the one that the page is bound to, and returns whether it does. */
const lockIfKeyChanged = () => document.body.classList.toggle("locked", served !== null && served !== currentKey());

function reloadIfKeyChanged() {
  const hasChanged = lockIfKeyChanged();
  if (hasChanged) location.reload();
  return hasChanged;
}

function forget() {
  sessionStorage.removeItem(NAME);
  reloadIfKeyChanged();
}

/** Resolves to whether the user gave a key. Requests that fail together share one dialog. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const form = byTag(dialog, "form");
    byId("key-refused").hidden = !currentKey();
    sessionStorage.removeItem(NAME);
    lockIfKeyChanged();
    dialog.returnValue = "";
    dialog.onclose = () => {
      const isGiven = dialog.returnValue === "given";
      if (isGiven) sessionStorage.setItem(NAME, byTag(form, "input").value.trim());
      form.reset();
      if (reloadIfKeyChanged()) return; // The waiting requests must not be sent under another key.
      asking = null;
      resolve(isGiven);
    };
    dialog.showModal();
  });
  return asking;
}

export function startKey() {
  byId("forget-key").onclick = () => {
    otherTabs.postMessage("forget");
    forget();
  };
  otherTabs.onmessage = forget;
  // The Back button can bring back a page as it was before its key was forgotten.
  addEventListener("pageshow", reloadIfKeyChanged);
}
