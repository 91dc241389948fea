// The API key, which is asked for when the server wants one.
import { byId } from "./dom.js";

const NAME = `reprise key ${new URL(".", location).pathname}`;
const dialog = byId("key");
let asking = null;

export function keyHeaders() {
  const key = sessionStorage.getItem(NAME);
  // A header's characters are bytes.
  return key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
}

// Resolves to whether a key was given. Requests that fail together share one dialog.
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const form = dialog.querySelector("form");
    byId("key-refused").hidden = !sessionStorage.getItem(NAME);
    sessionStorage.removeItem(NAME);
    dialog.returnValue = "";
    dialog.onclose = () => {
      const isGiven = dialog.returnValue === "given";
      if (isGiven) sessionStorage.setItem(NAME, form.elements.key.value.trim());
      form.reset();
      asking = null;
      resolve(isGiven);
    };
    dialog.showModal();
  });
  return asking;
}
