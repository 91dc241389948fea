// Starts the page's parts, and shows the view that the address names.
import { refreshCache, startCache } from "./cache.js";
import { startChat } from "./chat.js";
import { focusComposer } from "./composer.js";
import { byId } from "./dom.js";
import { startKey } from "./key.js";
import { startModels } from "./models.js";
import { startSettings } from "./settings.js";

function showView() {
  const view = location.hash === "#cache" ? "cache" : "chat";
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.hash.slice(1);
    link.ariaCurrent = name === view ? "page" : null;
    byId(name).hidden = name !== view;
  }
  if (view === "chat") focusComposer();
  refreshCache();
}

addEventListener("hashchange", showView);
showView();
startKey();
startCache();
// What is stored opens once the server has accepted a request, and the list of models is the first.
await startModels(Promise.all([startSettings(), startChat()]));
