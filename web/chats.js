// This module holds all chats in memory, apart from their images, and keeps them in step with storage and other tabs.
//
// A chat is a tree of turns. An edit or a regeneration adds a sibling, which the page calls a version. Each turn is a
// record of its own that only the tab which began it writes, so tabs need no lock and cannot overwrite each other's turns.
import { load, saveAll, watch } from "./storage.js";

/** @import { ChatChanges, ChatRecords, Draft, ImageLink, Turn } from "./types.js" */

/** This is the place of the composer's draft. That of an edit is the id of its question. */
export const NEXT = "next";
const NAME_LENGTH = 60;

/** @type {Map<string, Chat>} */
const chats = new Map();
/** @type {(() => void)[]} */
const listeners = [];

/** @param {Uint8Array} bytes */
export const idFrom = (bytes) => Array.from(bytes.slice(0, 8), (byte) => byte.toString(16).padStart(2, "0")).join("");

export const newId = () => idFrom(nacl.randomBytes(8));

/** @param {Pick<Draft, "text" | "images">} question */
export function firstWords({ text, images }) {
  const letters = [...text.trim().slice(0, 4 * NAME_LENGTH).replace(/\s+/g, " ")];
  const words = letters.slice(0, NAME_LENGTH).join("") + (letters.length > NAME_LENGTH ? "…" : "");
  return words || (images[0]?.name ?? "");
}

/** @param {() => void} listener It is called after each change to a chat, by this tab or another. */
export const onChatsChange = (listener) => listeners.push(listener);

function announce() {
  for (const listener of listeners) listener();
}

export class Chat {
  /** @type {Map<string, unknown>} */
  #records = new Map();
  /** @type {Turn[] | null} */
  #turns = null;
  /** @type {Map<string, Turn[]> | null} */
  #children = null;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
  }

  /**
   * @template {keyof ChatRecords} Name
   * @param {Name} name
   */
  get(name) {
    return /** @type {ChatRecords[Name]} */ (this.#records.get(name));
  }

  /** @param {string} prefix */
  #all(prefix) {
    return [...this.#records].filter(([name]) => name.startsWith(prefix)).map(([, value]) => value);
  }

  /** Lists the turns of all branches, oldest first. */
  get turns() {
    this.#turns ??= /** @type {Turn[]} */ (this.#all("turn/")).sort((a, b) => a.time - b.time || a.id.localeCompare(b.id));
    return this.#turns;
  }

  get drafts() {
    return /** @type {Draft[]} */ (this.#all("draft/"));
  }

  get isEmpty() {
    return this.turns.length === 0 && !this.get(`draft/${NEXT}`);
  }

  get name() {
    const question = this.turns.find((turn) => turn.role === "user");
    return this.get("name")?.trim() || (question ? firstWords(question) : "");
  }

  get time() {
    return (this.turns.at(-1) ?? this.get(`draft/${NEXT}`))?.time ?? 0;
  }

  /** Returns a time for a new turn, which is later than all others even if the clock was set back. */
  nextTime() {
    return Math.max(Date.now(), this.time + 1);
  }

  /**
   * Lists the turns that follow a turn, or the first ones for "". A turn whose parent was lost counts as a first one,
   * so that it can still be reached.
   * @param {string} id
   */
  childrenOf(id) {
    if (!this.#children) {
      this.#children = new Map([["", []]]);
      for (const turn of this.turns) this.#children.set(turn.id, []);
      for (const turn of this.turns) (this.#children.get(turn.parent) ?? this.#children.get(""))?.push(turn);
    }
    return this.#children.get(id) ?? [];
  }

  /**
   * Lists a turn's versions, that turn among them.
   * @param {Turn} turn
   */
  versionsOf({ parent }) {
    return this.childrenOf(this.get(`turn/${parent}`) ? parent : "");
  }

  /**
   * Returns the newest branch that has this turn, or the newest of all if there is no such turn.
   * @param {string} id
   */
  branchThrough(id) {
    const below = new Set([this.get(`turn/${id}`) ? id : ""]);
    for (const parent of below) for (const child of this.childrenOf(parent)) below.add(child.id);
    const branch = [];
    let turn = this.turns.findLast((each) => below.has(each.id) && this.childrenOf(each.id).length === 0);
    for (; turn; turn = this.get(`turn/${turn.parent}`)) branch.push(turn);
    return branch.reverse();
  }

  /**
   * Resolves to the image's data URL, or to undefined if it is not stored.
   * @param {ImageLink} image
   */
  imageUrl({ id }) {
    return load(`image/${this.id}/${id}`);
  }

  #imageIds() {
    const questions = [...this.turns.filter((turn) => turn.role === "user"), ...this.drafts];
    return new Set(questions.flatMap(({ images }) => images.map(({ id }) => id)));
  }

  /**
   * Changes a record in memory alone.
   * @param {string} name
   * @param {unknown} value
   */
  note(name, value) {
    if (value === undefined) this.#records.delete(name);
    else this.#records.set(name, value);
    if (name.startsWith("turn/")) this.#turns = this.#children = null;
  }

  /**
   * Changes records and stores them together. Images that nothing uses any longer are deleted.
   * @param {ChatChanges} records The value undefined deletes a record.
   * @param {Record<string, string>} [newImages] These are data URLs, by their ids.
   */
  change(records, newImages = {}) {
    const imagesBefore = this.#imageIds();
    for (const [name, value] of Object.entries(records)) this.note(name, value);
    const imagesAfter = this.#imageIds();
    const unused = [...imagesBefore].filter((id) => !imagesAfter.has(id)).map((id) => [id, undefined]);
    const saved = saveAll(storedForm(this.id, records, { ...newImages, ...Object.fromEntries(unused) }));
    announce();
    return saved;
  }

  isStoredAsDeleted() {
    return load(`chat/${this.id}/deleted`);
  }

  /** Deletes the records that this tab knows. A turn that another tab is just adding survives. */
  erase() {
    return this.change(Object.fromEntries([...this.#records.keys()].map((name) => [name, undefined])));
  }
}

/**
 * Gives a chat's records and images their names in storage.
 * @param {string} id
 * @param {ChatChanges | ChatRecords} records
 * @param {Record<string, string | undefined>} images
 * @returns {Record<string, unknown>}
 */
export const storedForm = (id, records, images) =>
  Object.fromEntries([
    ...Object.entries(records).map(([name, value]) => [`chat/${id}/${name}`, value]),
    ...Object.entries(images).map(([image, url]) => [`image/${id}/${image}`, url]),
  ]);

/**
 * Returns the chat with that id. If there is none, it begins an empty one, of which nothing is stored yet.
 * @param {string} id
 */
export function chatWith(id) {
  const chat = chats.get(id) ?? new Chat(id);
  chats.set(id, chat);
  return chat;
}

/** Lists the chats that have a turn or a draft, newest first. Deleted ones are among them. */
export const allChats = () => [...chats.values()].filter((chat) => !chat.isEmpty).sort((a, b) => b.time - a.time);

export const loadChats = () =>
  watch("chat/", (values) => {
    for (const [name, value] of values) {
      const [, id, ...record] = name.split("/");
      chatWith(id).note(record.join("/"), value);
    }
    announce();
  });
