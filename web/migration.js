// Earlier versions stored one conversation, the one that Undo would bring back, and a draft. This module makes chats of them.
import { idFrom, NEXT, storedForm } from "./chats.js";
import { load, saveAll } from "./storage.js";

/** @import { ChatRecords, EarlierTurn } from "./types.js" */

/** @param {unknown} value */
const digestOf = (value) => idFrom(nacl.hash(new TextEncoder().encode(JSON.stringify(value))));

/**
 * Ids are digests of the content. So branches share the turns that they begin with, and two tabs that migrate at once
 * write the same records.
 * @param {EarlierTurn[][]} branches The last one is shown.
 * @param {string} draft
 * @param {number} time
 */
function chatOf(branches, draft, time) {
  /** @type {ChatRecords} */
  const records = {};
  /** @type {Record<string, string>} */
  const urls = {};
  /** @param {{name: string, url: string}} image */
  const link = ({ name, url }) => {
    const id = digestOf(url);
    urls[id] = url;
    return { id, name };
  };
  for (const branch of branches) {
    let parent = "";
    for (const earlier of branch) {
      const turn = earlier.role === "user" ? { ...earlier, images: earlier.images.map(link) } : earlier;
      const id = digestOf([parent, turn]);
      records[`turn/${id}`] ??= { ...turn, id, parent, time: time++ };
      records.shown = parent = id;
    }
  }
  if (draft) records[`draft/${NEXT}`] = { text: draft, images: [], time };
  return storedForm(digestOf([records.shown, draft]), records, urls);
}

/** One transaction writes the chats and deletes what they were made from, so a failure leaves that as it was. */
export async function migrate() {
  const [conversation, draft] = await Promise.all([load("conversation"), load("draft")]);
  if (conversation === undefined && draft === undefined) return;
  const messages = conversation?.messages ?? [];
  const replaced = conversation?.replaced ?? [];
  const isBranch = JSON.stringify(messages[0]) === JSON.stringify(replaced[0]);
  const start = Date.now() - replaced.length - messages.length - 1;
  await saveAll({
    ...(isBranch ? {} : chatOf([replaced], "", start)),
    ...chatOf(isBranch ? [replaced, messages] : [messages], draft ?? "", isBranch ? start : start + replaced.length),
    // What could not be read is not deleted.
    ...(conversation !== undefined && { conversation: undefined }),
    ...(draft !== undefined && { draft: undefined }),
  });
}
