// A vault is the browser's database as one API key sees it. It is in IndexedDB, because images would soon fill
// localStorage, and because its transactions order the writes of all tabs, also over plain HTTP.
// Without an API key, a value is stored as it is, under its name. With one it is encrypted, under [label, name].
import { newSalt, sealFor } from "./seal.js";

/** @import { Sealed } from "./seal.js" */

/** @typedef {ReturnType<typeof sealFor>} Sealing */

const DATABASE = `reprise ${new URL(".", location.href).pathname}`;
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

/**
 * Runs `work` as one transaction, and resolves once that is stored. If anything fails, nothing changes.
 * @template Result
 * @param {IDBDatabase} database
 * @param {(store: IDBObjectStore) => Promise<Result>} work
 */
async function transact(database, work) {
  const transaction = database.transaction(STORE, "readwrite");
  const stored = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error ?? new Error("the write was aborted"));
  });
  const working = work(transaction.objectStore(STORE));
  // A request that fails aborts its transaction, but an exception between requests does not.
  working.catch(() => transaction.error ?? transaction.abort()).catch(() => {});
  return (await Promise.all([working, stored]))[0];
}

/**
 * If this key has stored nothing yet, it takes over what was stored without a key, and the plain copies are deleted.
 * @param {IDBObjectStore} store
 * @param {Sealing} sealing
 */
async function adopt(store, { label, seal }) {
  const places = await outcome(store.getAllKeys());
  if (places.some((place) => Array.isArray(place) && place[0] === label)) return;
  for (const name of places.filter((place) => !Array.isArray(place))) {
    store.put(seal(await outcome(store.get(name))), [label, name]);
    store.delete(name);
  }
}

/**
 * @param {IDBObjectStore} store
 * @param {string} key
 */
async function unlock(store, key) {
  /** @type {Uint8Array | undefined} */
  const stored = await outcome(store.get(SALT));
  const salt = stored ?? newSalt();
  if (!stored) store.put(salt, SALT);
  const sealing = sealFor(key, salt);
  await adopt(store, sealing);
  return sealing;
}

export class Vault {
  #database;
  #sealing;
  #otherTabs;

  /**
   * @param {string} key It is empty if the server wants none.
   * @param {(names: string[]) => void} onChange It is told what another tab with that key has written.
   * @param {() => void} onClose It is called if the browser closes the database, as when the user clears it.
   */
  static async open(key, onChange, onClose) {
    const request = indexedDB.open(DATABASE);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE);
    const database = await outcome(request);
    // One transaction covers the salt and the takeover, so that two tabs agree on the salt and a failure loses nothing.
    const vault = new Vault(database, key ? await transact(database, (store) => unlock(store, key)) : null);
    vault.#otherTabs.onmessage = ({ data }) => onChange(data);
    database.onclose = database.onversionchange = () => {
      database.close();
      onClose();
    };
    return vault;
  }

  /**
   * @param {IDBDatabase} database
   * @param {Sealing | null} sealing
   */
  constructor(database, sealing) {
    this.#database = database;
    this.#sealing = sealing;
    this.#otherTabs = new BroadcastChannel(`${DATABASE} ${sealing?.label ?? ""}`);
  }

  /** @param {string} name */
  #place(name) {
    return this.#sealing ? [this.#sealing.label, name] : name;
  }

  /**
   * Returns the values whose names lie in any of the ranges, all as of one moment. Each comes as a function that
   * decrypts it, and throws if it is damaged.
   * @param {[first: string, last: string][]} ranges
   * @returns {Promise<[name: string, open: () => unknown][]>}
   */
  async read(ranges) {
    const store = this.#database.transaction(STORE).objectStore(STORE);
    const found = ranges.map(([first, last]) => {
      const range = IDBKeyRange.bound(this.#place(first), this.#place(last));
      return Promise.all([outcome(store.getAllKeys(range)), outcome(store.getAll(range))]);
    });
    /** @param {unknown} stored */
    const open = (stored) => (this.#sealing ? this.#sealing.open(/** @type {Sealed} */ (stored)) : stored);
    return (await Promise.all(found)).flatMap(([places, values]) =>
      places.map((place, index) => {
        const name = String(Array.isArray(place) ? place[1] : place);
        return /** @type {[string, () => unknown]} */ ([name, () => open(values[index])]);
      }),
    );
  }

  /**
   * Writes all of the values or none. The value undefined deletes its name.
   * @param {[name: string, value: unknown][]} entries
   */
  async write(entries) {
    await transact(this.#database, async (store) => {
      for (const [name, value] of entries) {
        if (value === undefined) store.delete(this.#place(name));
        else store.put(this.#sealing ? this.#sealing.seal(value) : value, this.#place(name));
      }
      store.transaction.commit(); // The write then does not depend on this tab staying open.
    });
    this.#otherTabs.postMessage(entries.map(([name]) => name));
  }
}
