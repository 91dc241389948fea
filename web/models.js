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

export const listedModels = () => models.map(({ id }) => id);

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

/**
 * @param {Model[]} listed
 * @param {string | null | undefined} wanted It is chosen if it is listed. Otherwise a loaded model is, or the first.
 */
function showModels(listed, wanted) {
  models = listed;
  const first = models.find(({ id }) => id === wanted) ?? models.find(({ status }) => status?.value === "loaded");
  select.replaceChildren(...models.map((model) => html("option", { value: model.id, selected: model === first }, model.id)));
  select.hidden = false;
  select.dispatchEvent(new Event("change"));
}

/** Fetches the list again, since the server may have been restarted with other models. */
export async function refreshModels() {
  /** @param {Model[]} list */
  const outline = (list) => JSON.stringify(list.map(({ id, architecture }) => [id, architecture.input_modalities]));
  const { data } = await get("v1/models");
  if (outline(data) !== outline(models)) showModels(data, select.value);
}

/** @param {Promise<unknown>} restored It resolves when the stored chat is on the page. The list waits for that. */
export async function startModels(restored) {
  const listed = await listModels();
  await restored;
  clearNotice("models");
  showModels(listed, await load("model"));
  onModelChange(() => save("model", select.value));
  // The user comes back from wherever the server was restarted. If it is still down, the next request will say so.
  addEventListener("focus", () => refreshModels().catch(() => {}));
}
