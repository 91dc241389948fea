// The composer is the form in which the user writes the next question.
import { newId, NEXT } from "./chats.js";
import { byId, isTouchDevice } from "./dom.js";
import { messageOf } from "./format.js";
import { readImage } from "./images.js";
import { onModelChange, takesImages } from "./models.js";
import { clearNotice, showNotice } from "./notices.js";
import { changeDraft, QuestionForm } from "./question-form.js";

/** @import { Chat } from "./chats.js" */

const draft = byId("draft");
const picker = byId("files");
const form = new QuestionForm(draft, byId("attachments"), NEXT);
/** @type {Chat} */
let openChat;

// Until the chats are loaded, Enter sends nothing.
byId("composer").onsubmit = (event) => event.preventDefault();

/** @param {File[]} files */
async function attach(files) {
  const chat = openChat; // Another one may be opened while the files are read.
  clearNotice("images");
  for (const file of files) {
    try {
      if (!takesImages()) throw new Error("This model takes no images: it has no projector (--mmproj).");
      if (!picker.accept.split(",").includes(file.type)) {
        throw new Error(`${file.name} is not a PNG, JPEG, WebP, GIF or BMP image.`);
      }
      const [id, url] = [newId(), await readImage(file)];
      changeDraft(chat, NEXT, ({ images }) => ({ images: [...images, { id, name: file.name }] }), { [id]: url });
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

/** On a phone this does nothing, because the keyboard would come up and cover the reply. */
export function focusComposer() {
  if (!isTouchDevice()) draft.focus();
}

/**
 * Stop and Send each have their own place, so that the second click of a double click cannot hit the other.
 * @param {Chat} chat
 * @param {boolean} isBusy
 */
export function showComposer(chat, isBusy) {
  openChat = chat;
  form.show(chat);
  if (!isBusy && document.activeElement === byId("stop")) focusComposer();
  byId("send").disabled = isBusy;
  byId("stop").hidden = !isBusy;
}

/** @param {() => unknown} onSend */
export function startComposer(onSend) {
  startImages();
  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    onSend();
  };
}
