// This is the entry point. It starts the page's parts, and shows the view that the URL's fragment names.
import { refreshCache, startCache } from "./cache.js";
import { startChat } from "./chat.js";
import { focusComposer } from "./composer.js";
import { byId } from "./dom.js";
import { startKey } from "./key.js";
import { startModels } from "./models.js";
import { startSettings } from "./settings.js";

function showView() {
  const view = location.hash === "#cache" ? "cache" : "chat";
  for (const link of /** @type {NodeListOf<HTMLAnchorElement>} */ (document.querySelectorAll("nav a"))) {
    const name = /** @type {"chat" | "cache"} */ (link.hash.slice(1));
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
// Storage opens only after the server has accepted the key. The request for the list of models brings that about, so
// it must not wait for the settings and the chat, which read storage.
await startModels(Promise.all([startSettings(), startChat()]));
