// This module saves chats as files. docs/page.md describes them.
import { NEXT } from "./chats.js";
import { html } from "./dom.js";

/** @import { Chat } from "./chats.js" */
/** @import { Draft, Question, Turn } from "./types.js" */

// The browser must have begun to read a file by the time that its address is revoked.
const REVOKE_MS = 60_000;

/**
 * @param {string} name
 * @param {string} type
 * @param {BlobPart[]} parts
 */
function download(name, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_MS);
}

/**
 * @param {Chat} chat
 * @param {Question | Draft} question
 */
const imagesOf = (chat, { images }) =>
  Promise.all(images.map(async (image) => ({ name: image.name, url: (await chat.imageUrl(image)) ?? null })));

/**
 * Closes a code block that the text leaves open, since it would take in all later turns.
 * @param {string} text
 */
function withClosedFence(text) {
  let open = "";
  for (const [, fence, rest] of text.matchAll(/^ {0,3}(`{3,}|~{3,})([^`\n]*)$/gm)) {
    if (!open) open = fence;
    else if (fence.startsWith(open) && !rest.trim()) open = "";
  }
  return open ? `${text}\n${open}` : text;
}

/**
 * @param {Chat} chat
 * @param {Turn} turn
 */
async function asMarkdown(chat, turn) {
  if (turn.role === "assistant") {
    const reasoning = turn.reasoning.trim() && turn.reasoning.trim().replace(/^/gm, "> ");
    return [`## ${turn.model || "Model"}`, reasoning, withClosedFence(turn.text), turn.error];
  }
  const images = (await imagesOf(chat, turn)).map(({ name, url }) => `![${name.replace(/[[\\\]]/g, "\\$&")}](${url ?? ""})`);
  return ["## You", ...images, withClosedFence(turn.text)];
}

/**
 * @param {Chat} chat
 * @param {Turn[]} branch
 */
export async function exportBranch(chat, branch) {
  const shown = branch.filter((turn) => !chat.get(`removed/${turn.role === "user" ? turn.id : turn.parent}`));
  const blocks = [`# ${chat.name}`, ...(await Promise.all(shown.map((turn) => asMarkdown(chat, turn)))).flat()];
  const name = (chat.name.match(/[\p{L}\p{M}\p{N}]+/gu) ?? ["chat"]).join("-").slice(0, 60);
  download(`${name}.md`, "text/markdown", [blocks.filter(Boolean).join("\n\n"), "\n"]);
}

/** @param {Chat} chat */
async function asJson(chat) {
  /** @param {string} place */
  const draftAt = async (place) => {
    const draft = chat.get(`draft/${place}`);
    return draft && { text: draft.text, images: await imagesOf(chat, draft) };
  };
  const turns = chat.turns.map(async (turn) => {
    if (turn.role === "assistant") return turn;
    return { ...turn, images: await imagesOf(chat, turn), removed: chat.get(`removed/${turn.id}`), draft: await draftAt(turn.id) };
  });
  const whole = { name: chat.name, deleted: chat.get("deleted"), draft: await draftAt(NEXT), turns: await Promise.all(turns) };
  return JSON.stringify(whole, null, 2);
}

/** @param {Chat[]} chats */
export async function exportAll(chats) {
  // Each chat is a part of its own, because all images together may be more than one string can hold.
  const parts = [];
  for (const chat of chats) parts.push(parts.length > 0 ? ",\n" : "", new Blob([await asJson(chat)]));
  download("reprise-chats.json", "application/json", ["[\n", ...parts, "\n]\n"]);
}
