// The API key, which is asked for when the server wants one. A loaded page serves one key: for another it reloads,
// so that nothing of the first one's chat is shown or sent.
import { byId } from "./dom.js";

const NAME = `reprise key ${new URL(".", location).pathname}`;
const dialog = byId("key");
const otherTabs = new BroadcastChannel(NAME);
let asking = null;
// The key that the page serves. It is empty if the server wants none, and null until the server has accepted one.
let served = null;
let announce;

export const acceptedKey = new Promise((resolve) => (announce = resolve));

export const currentKey = () => sessionStorage.getItem(NAME) ?? "";

// A header's characters are bytes.
export const headersFor = (key) =>
  key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};

export function noteAccepted(key) {
  served ??= key;
  byId("forget-key").hidden = !served;
  announce(served);
}

// Hides the page while the tab's key is not the one that it serves, and returns whether that is so.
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

// Resolves to whether a key was given. Requests that fail together share one dialog.
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const form = dialog.querySelector("form");
    byId("key-refused").hidden = !currentKey();
    sessionStorage.removeItem(NAME);
    lockIfKeyChanged();
    dialog.returnValue = "";
    dialog.onclose = () => {
      const isGiven = dialog.returnValue === "given";
      if (isGiven) sessionStorage.setItem(NAME, form.elements.key.value.trim());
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
