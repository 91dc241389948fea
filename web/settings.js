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
  let opened = settings;
  byId("open-settings").onclick = () => {
    opened = settings;
    for (const field of fields) Object.assign(field, { [property(field)]: settings[field.name] });
    byId("settings").showModal();
  };
  byId("open-settings").disabled = false;
  const changes = () =>
    fields
      .map((field) => /** @type {const} */ ([field.name, /** @type {HTMLInputElement} */ (field)[property(field)]]))
      .filter(([name, value]) => value !== opened[name]);
  // Escape must not throw away what was typed.
  byId("settings").onkeydown = (event) => {
    if (event.key === "Escape" && changes().length > 0) event.preventDefault();
  };
  form.onsubmit = () => {
    // Another tab may have changed the other fields meanwhile.
    settings = { ...settings, ...Object.fromEntries(changes()) };
    save("settings", settings);
  };
}
