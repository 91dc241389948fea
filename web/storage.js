// What survives a reload. It is in IndexedDB because images would soon fill localStorage.
import { clearNotice, showNotice } from "./notices.js";

const STORE = "values";

const outcome = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function open() {
  const request = indexedDB.open(`reprise ${new URL(".", location).pathname}`);
  request.onupgradeneeded = () => request.result.createObjectStore(STORE);
  return outcome(request);
}

const database = open();

const complain = (error) => showNotice("storage", `This browser cannot keep the conversation: ${error.message}`);

// Resolves to undefined if nothing was saved.
export const load = (name) =>
  database.then((opened) => outcome(opened.transaction(STORE).objectStore(STORE).get(name))).catch(complain);

export async function save(name, value) {
  try {
    const transaction = (await database).transaction(STORE, "readwrite");
    transaction.objectStore(STORE).put(value, name);
    transaction.oncomplete = () => clearNotice("storage");
    transaction.onabort = () => complain(transaction.error);
    transaction.commit();
  } catch (error) {
    complain(error);
  }
}
