// The Settings dialog holds what the user adds to each request. An empty field leaves the choice to the server.
import { byId, byTag } from "./dom.js";
import { save, watch } from "./storage.js";

/** @import { Settings } from "./types.js" */

/** @typedef {(HTMLInputElement | HTMLTextAreaElement) & {name: keyof Settings}} Field */

/** @type {Settings} */
let settings = { system: "", temperature: "", limit: "", hasty: false };

export const systemText = () => settings.system;

export const requestFields = () => ({
  ...(settings.temperature && { temperature: Number(settings.temperature) }),
  ...(settings.limit && { max_tokens: Number(settings.limit) }),
  ...(settings.hasty && { reasoning_effort: "none" }),
});

export async function startSettings() {
  await watch("settings", (values) => {
    settings = { ...settings, .../** @type {Settings | undefined} */ (values.get("settings")) };
  });
  const form = byTag(byId("settings"), "form");
  const fields = /** @type {Field[]} */ ([...form.querySelectorAll("[name]")]);
  /** @param {Field} field */
  const property = (field) => (field.type === "checkbox" ? "checked" : "value");
  byId("open-settings").onclick = () => {
    for (const field of fields) Object.assign(field, { [property(field)]: settings[field.name] });
    byId("settings").showModal();
  };
  byId("open-settings").disabled = false;
  form.onsubmit = () => {
    const entries = fields.map((field) => [field.name, /** @type {HTMLInputElement} */ (field)[property(field)]]);
    settings = { ...settings, ...Object.fromEntries(entries) };
    save("settings", settings);
  };
}
