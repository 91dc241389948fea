// This module runs the list in which the user chooses a model. Both views follow that choice.
import { get, lacksKey } from "./api.js";
import { button, byId, html } from "./dom.js";
import { messageOf } from "./format.js";
import { clearNotice, showNotice } from "./notices.js";
import { load, save } from "./storage.js";

/** @import { Model } from "./types.js" */

const RETRY_MS = 1000;
const select = byId("model");
/** @type {Model[]} */
let models = [];

export const chosenModel = () => select.value;

export const takesImages = () => models[select.selectedIndex]?.architecture.input_modalities.includes("image") ?? false;

/** @param {() => unknown} listener */
export const onModelChange = (listener) => select.addEventListener("change", listener);

/** Retries until the server has loaded its model and, if it wants a key, the user has given one. */
async function listModels() {
  for (;;) {
    try {
      return (await get("v1/models")).data;
    } catch (error) {
      await new Promise((retry) => {
        if (lacksKey(error)) return showNotice("models", messageOf(error), button("Enter key", retry));
        showNotice("models", `${messageOf(error)} (trying again)`, null);
        setTimeout(retry, RETRY_MS);
      });
      if (lacksKey(error)) clearNotice("models");
    }
  }
}

/** @param {Promise<unknown>} restored It resolves when the stored chat is on the page. The list waits for that. */
export async function startModels(restored) {
  models = await listModels();
  await restored;
  clearNotice("models");
  const last = await load("model");
  const first = models.find(({ id }) => id === last) ?? models.find(({ status }) => status?.value === "loaded");
  select.append(...models.map((model) => html("option", { value: model.id, selected: model === first }, model.id)));
  select.hidden = false;
  select.dispatchEvent(new Event("change"));
  onModelChange(() => save("model", select.value));
}
