// The composer is the form in which the user writes the next question.
import { byId, submitOnEnter } from "./dom.js";
import { messageOf } from "./format.js";
import { ImageTray, readImage } from "./images.js";
import { onModelChange, takesImages } from "./models.js";
import { clearNotice, showNotice } from "./notices.js";
import { load, save } from "./storage.js";

/** @import { Question } from "./types.js" */

const draft = byId("draft");
const picker = byId("files");
const tray = new ImageTray(byId("attachments"));

/** @param {File[]} files */
async function attach(files) {
  clearNotice("images");
  for (const file of files) {
    try {
      if (!takesImages()) throw new Error("This model takes no images: it has no projector (--mmproj).");
      if (!picker.accept.split(",").includes(file.type)) {
        throw new Error(`${file.name} is not a PNG, JPEG, WebP, GIF or BMP image.`);
      }
      tray.add(await readImage(file));
    } catch (error) {
      showNotice("images", messageOf(error));
    }
  }
}

/**
 * Attaches the files of a paste or a drop, if it has any.
 * @param {Event} event
 * @param {DataTransfer | null} transfer
 */
function takeFiles(event, transfer) {
  if (!transfer?.files.length) return;
  event.preventDefault();
  attach([...transfer.files]);
}

function startImages() {
  onModelChange(() => (byId("attach").hidden = !takesImages()));
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => {
    attach([...(picker.files ?? [])]);
    picker.value = "";
  };
  // Office programs copy a picture of the text along with the text, so a paste that has text attaches nothing.
  draft.onpaste = (event) => {
    if (!event.clipboardData?.types.includes("text/plain")) takeFiles(event, event.clipboardData);
  };
  byId("chat").ondrop = (event) => takeFiles(event, event.dataTransfer);
  byId("chat").ondragover = (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  };
}

export const focusComposer = () => draft.focus();

/** @param {boolean} isBusy */
export function showBusy(isBusy) {
  byId("send").hidden = isBusy;
  byId("stop").hidden = !isBusy;
}

/** @param {(question: Question) => boolean} onSend It returns whether it accepted the question. */
export async function startComposer(onSend) {
  startImages();
  submitOnEnter(draft);
  draft.oninput = () => save("draft", draft.value);
  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    if (!draft.value.trim() && tray.images.length === 0) return;
    if (!onSend({ role: "user", text: draft.value, images: tray.images })) return;
    draft.value = "";
    save("draft", "");
    tray.clear();
  };
  byId("send").disabled = false;
  const saved = await load("draft");
  draft.value ||= saved ?? "";
}
