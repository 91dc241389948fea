// This module stores what must survive a reload. It uses IndexedDB, because images would soon fill localStorage.
// Without an API key, a value is stored as it is, under its name. With one it is encrypted, under [label, name].
import { messageOf } from "./format.js";
import { acceptedKey } from "./key.js";
import { clearNotice, showNotice } from "./notices.js";
import { newSalt, sealFor } from "./seal.js";

/** @import { Stored } from "./types.js" */

/**
 * A vault is the database as one API key sees it. Without a key, `seal` and `open` change nothing.
 * @typedef {{
 *   database: IDBDatabase,
 *   place(name: string): IDBValidKey,
 *   seal(value: unknown): unknown,
 *   open(stored: unknown): unknown,
 * }} Vault
 */

const STORE = "values";
const SALT = ["salt"];

/**
 * @template Result
 * @param {IDBRequest<Result>} request
 * @returns {Promise<Result>}
 */
const outcome = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function openDatabase() {
  const request = indexedDB.open(`reprise ${new URL(".", location.href).pathname}`);
  request.onupgradeneeded = () => request.result.createObjectStore(STORE);
  return outcome(request);
}

/**
 * If this key has stored nothing yet, it takes over what was stored without a key, and the plain copies are deleted.
 * @param {IDBObjectStore} store
 * @param {ReturnType<typeof sealFor>} sealing
 */
async function adopt(store, { label, seal }) {
  const places = await outcome(store.getAllKeys());
  if (places.some((place) => Array.isArray(place) && place[0] === label)) return;
  for (const name of places.filter((place) => !Array.isArray(place))) {
    store.put(seal(await outcome(store.get(name))), [label, name]);
    store.delete(name);
  }
}

/** @returns {Promise<Vault>} */
async function openForKey() {
  const [database, key] = await Promise.all([openDatabase(), acceptedKey]);
  if (!key) return { database, place: (name) => name, seal: (value) => value, open: (value) => value };
  // One transaction covers the salt and the takeover, so that two tabs agree on the salt and a failure loses nothing.
  const store = database.transaction(STORE, "readwrite").objectStore(STORE);
  /** @type {Uint8Array} */
  const salt = (await outcome(store.get(SALT))) ?? newSalt();
  store.put(salt, SALT);
  const sealing = sealFor(key, salt);
  await adopt(store, sealing);
  return { database, place: (name) => [sealing.label, name], ...sealing };
}

const storage = openForKey();

/** @param {unknown} error */
const complain = (error) => showNotice("storage", `This browser cannot keep the conversation: ${messageOf(error)}`);

/**
 * Waits until the server has accepted the key. It resolves to undefined if nothing was saved, or if reading fails.
 * @template {keyof Stored} Name
 * @param {Name} name
 * @returns {Promise<Stored[Name] | undefined>}
 */
export async function load(name) {
  try {
    const { database, place, open } = await storage;
    const stored = await outcome(database.transaction(STORE).objectStore(STORE).get(place(name)));
    return stored === undefined ? undefined : /** @type {Stored[Name]} */ (open(stored));
  } catch (error) {
    complain(error);
  }
}

/**
 * @template {keyof Stored} Name
 * @param {Name} name
 * @param {Stored[Name]} value
 */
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
