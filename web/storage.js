// What survives a reload. It is in IndexedDB because images would soon fill localStorage.
// Without an API key, a value is stored as it is, under its name. With one it is sealed, under [label, name].
import { acceptedKey } from "./key.js";
import { clearNotice, showNotice } from "./notices.js";
import { newSalt, sealFor } from "./seal.js";

const STORE = "values";
const SALT = ["salt"];

const outcome = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function openDatabase() {
  const request = indexedDB.open(`reprise ${new URL(".", location).pathname}`);
  request.onupgradeneeded = () => request.result.createObjectStore(STORE);
  return outcome(request);
}

// What was stored without a key passes to the next key that is new here, and no longer lies in the clear.
async function adopt(store, { label, seal }) {
  const places = await outcome(store.getAllKeys());
  if (places.some((place) => Array.isArray(place) && place[0] === label)) return;
  for (const name of places.filter((place) => !Array.isArray(place))) {
    store.put(seal(await outcome(store.get(name))), [label, name]);
    store.delete(name);
  }
}

async function openForKey() {
  const [database, key] = await Promise.all([openDatabase(), acceptedKey]);
  if (!key) return { database, place: (name) => name, seal: (value) => value, open: (value) => value };
  // In one transaction, so that two tabs agree on the salt, and a failure loses nothing.
  const store = database.transaction(STORE, "readwrite").objectStore(STORE);
  const salt = (await outcome(store.get(SALT))) ?? newSalt();
  store.put(salt, SALT);
  const sealing = sealFor(key, salt);
  await adopt(store, sealing);
  return { database, place: (name) => [sealing.label, name], ...sealing };
}

const storage = openForKey();

const complain = (error) => showNotice("storage", `This browser cannot keep the conversation: ${error.message}`);

// Waits until the server has accepted the key. Resolves to undefined if nothing was saved.
export async function load(name) {
  try {
    const { database, place, open } = await storage;
    const stored = await outcome(database.transaction(STORE).objectStore(STORE).get(place(name)));
    return stored === undefined ? undefined : open(stored);
  } catch (error) {
    complain(error);
  }
}

export async function save(name, value) {
  try {
    const { database, place, seal } = await storage;
    const transaction = database.transaction(STORE, "readwrite");
    transaction.objectStore(STORE).put(seal(value), place(name));
    transaction.oncomplete = () => clearNotice("storage");
    transaction.onabort = () => complain(transaction.error);
    transaction.commit();
  } catch (error) {
    complain(error);
  }
}
