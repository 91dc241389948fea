// The choice of model, which both views follow.
import { get } from "./api.js";
import { button, byId, html } from "./dom.js";
import { clearNotice, showNotice } from "./notices.js";
import { load, save } from "./storage.js";

const RETRY_MS = 1000;
const select = byId("model");
let models = [];

export const chosenModel = () => select.value;

export const takesImages = () => models[select.selectedIndex]?.architecture.input_modalities.includes("image") ?? false;

export const onModelChange = (listener) => select.addEventListener("change", listener);

// Waits for a server that is still loading its model, and for a key.
async function listModels() {
  for (;;) {
    try {
      return (await get("v1/models")).data;
    } catch (error) {
      await new Promise((retry) => {
        if (error.status === 401) return showNotice("models", error.message, button("Enter key", retry));
        showNotice("models", `${error.message} (trying again)`, null);
        setTimeout(retry, RETRY_MS);
      });
      if (error.status === 401) clearNotice("models");
    }
  }
}

// The list is shown last, when `restored` has resolved.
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
