// This module stores what must survive a reload. What the browser refuses to store stays in memory, where it can still
// be read, and the user is warned until another try has succeeded.
import { messageOf } from "./format.js";
import { acceptedKey } from "./key.js";
import { clearNotice, showNotice } from "./notices.js";
import { Vault } from "./vault.js";

/** @import { Stored } from "./types.js" */

/** @typedef {{name: string, value: unknown, hasFailed?: boolean}} Write */

const RETRY_MS = 2000;

/**
 * This holds the latest write of each name until it is stored.
 * @type {Map<string, Write>}
 */
const unsaved = new Map();
/** @type {{prefix: string, listener: (values: Map<string, unknown>) => void}[]} */
const watchers = [];
/** @type {Promise<Vault> | null} */
let opening = null;
let retry = 0;

/** Waits until the server has accepted the key. If the database has failed to open or was closed, it tries anew. */
function vault() {
  if (!opening) {
    const forget = () => void (opening = null);
    opening = acceptedKey.then((key) => Vault.open(key, tellWatchers, forget));
    opening.catch(forget);
  }
  return opening;
}

/** @param {unknown} error */
const causeOf = (error) =>
  error instanceof DOMException && error.name === "QuotaExceededError" ? "its storage is full" : messageOf(error);

/**
 * A value that cannot be read is reported and left out. It stays in the database.
 * @param {[first: string, last: string][]} ranges
 */
async function read(ranges) {
  /** @param {unknown} error */
  const complain = (error) => showNotice("reading", `This browser cannot read all of your chats: ${causeOf(error)}`);
  const stored = await vault()
    .then((opened) => opened.read(ranges))
    .catch(complain);
  /** @type {Map<string, unknown>} */
  const values = new Map();
  for (const [name, open] of stored ?? []) {
    try {
      values.set(name, open());
    } catch (error) {
      complain(error);
    }
  }
  for (const { name, value } of unsaved.values()) {
    if (ranges.some(([first, last]) => first <= name && name <= last)) values.set(name, value);
  }
  return { values, isComplete: stored !== undefined };
}

/** @param {string[]} changed */
function tellWatchers(changed) {
  for (const { prefix, listener } of watchers) {
    const names = changed.filter((name) => name.startsWith(prefix));
    if (names.length === 0) continue;
    read(names.map((name) => [name, name])).then(({ values, isComplete }) => {
      if (isComplete) listener(new Map(names.map((name) => [name, values.get(name)])));
    });
  }
}

/**
 * Gives the listener all values whose names have that prefix, and later those that other tabs change. A deleted value
 * is undefined. It resolves after the first call.
 * @param {string} prefix
 * @param {(values: Map<string, unknown>) => void} listener
 */
export async function watch(prefix, listener) {
  watchers.push({ prefix, listener });
  listener((await read([[prefix, `${prefix}\uffff`]])).values);
}

/**
 * Resolves to undefined if nothing was saved, or if reading fails.
 * @template {keyof Stored} Name
 * @param {Name} name
 */
export const load = async (name) => /** @type {Stored[Name] | undefined} */ ((await read([[name, name]])).values.get(name));

const failedWrites = () => [...unsaved.values()].filter(({ hasFailed }) => hasFailed);

/** @param {BeforeUnloadEvent} event */
const askBeforeLeaving = (event) => event.preventDefault();

/** @param {unknown} error */
function warn(error) {
  const advice = "They will be lost with this tab. Export all saves them to a file.";
  showNotice("storage", `This browser has not stored your latest changes (${causeOf(error)}). ${advice}`, null);
  addEventListener("beforeunload", askBeforeLeaving);
  retry ||= setTimeout(() => {
    retry = 0;
    write(failedWrites());
  }, RETRY_MS);
}

/** @param {Write[]} writes */
async function write(writes) {
  /** @param {Write} each */
  const isLatest = (each) => unsaved.get(each.name) === each;
  try {
    await (await vault()).write(writes.map(({ name, value }) => [name, value]));
    for (const { name } of writes.filter(isLatest)) unsaved.delete(name);
    if (failedWrites().length > 0) return;
    clearNotice("storage");
    removeEventListener("beforeunload", askBeforeLeaving);
  } catch (error) {
    for (const each of writes) each.hasFailed = true;
    if (failedWrites().length > 0) warn(error);
  }
}

/**
 * Stores all of the values or none, and never rejects. The value undefined deletes its name.
 * @param {Record<string, unknown>} values
 */
export function saveAll(values) {
  const writes = Object.entries(values).map(([name, value]) => ({ name, value }));
  for (const each of writes) unsaved.set(each.name, each);
  return write(writes);
}

/**
 * @template {keyof Stored} Name
 * @param {Name} name
 * @param {Stored[Name]} value
 */
export const save = (name, value) => saveAll({ [name]: value });
