// What the user adds to each request. An empty field leaves the choice to the server.
import { byId } from "./dom.js";
import { load, save } from "./storage.js";

let settings = { system: "", temperature: "", limit: "", hasty: false };

export const systemText = () => settings.system;

export const requestFields = () => ({
  ...(settings.temperature && { temperature: Number(settings.temperature) }),
  ...(settings.limit && { max_tokens: Number(settings.limit) }),
  ...(settings.hasty && { reasoning_effort: "none" }),
});

export async function startSettings() {
  settings = { ...settings, ...(await load("settings")) };
  const form = byId("settings").querySelector("form");
  const fields = [...form.querySelectorAll("[name]")];
  const property = (field) => (field.type === "checkbox" ? "checked" : "value");
  byId("open-settings").onclick = () => {
    for (const field of fields) field[property(field)] = settings[field.name];
    byId("settings").showModal();
  };
  byId("open-settings").disabled = false;
  form.onsubmit = () => {
    settings = Object.fromEntries(fields.map((field) => [field.name, field[property(field)]]));
    save("settings", settings);
  };
}
