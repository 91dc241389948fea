// This module draws one branch of a chat. A turn keeps its elements while it is shown, and with them focus and selection.
import { byId } from "./dom.js";
import { keepsQuestion, streamingIn } from "./reply.js";
import { QuestionView, ReplyView } from "./turns.js";

/** @import { Chat } from "./chats.js" */
/** @import { Turn, TurnActions } from "./types.js" */

// The view follows a growing reply only while it is scrolled to within this distance of the end.
const FOLLOW_PIXELS = 40;

const list = byId("messages");
const scroller = byId("scroller");
/** @type {{chat: Chat, id: string, view: QuestionView | ReplyView}[]} */
const drawn = [];

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

/** @param {string} turn */
export const revealTurn = (turn) => drawn.find(({ id }) => id === turn)?.view.element.scrollIntoView();

/**
 * @param {Chat} chat
 * @param {Turn[]} branch
 */
function update(chat, branch) {
  const streaming = streamingIn(chat);
  for (const [index, turn] of branch.entries()) {
    const { view } = drawn[index];
    view.versions.show(turn, chat.versionsOf(turn));
    if (turn.role === "assistant" && view instanceof ReplyView) {
      view.show(turn, streaming?.reply.id === turn.id ? streaming : undefined);
    } else if (view instanceof QuestionView) {
      view.show(!keepsQuestion(branch[index + 1]));
    }
  }
}

/**
 * @param {Chat} chat
 * @param {Turn[]} branch
 * @param {TurnActions} actions
 */
export function showTranscript(chat, branch, actions) {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  const focused = document.activeElement;
  let kept = 0;
  while (kept < branch.length && drawn[kept]?.chat === chat && drawn[kept].id === branch[kept].id) kept++;
  const dropped = drawn.splice(kept);
  const arrow = dropped[0]?.view.versions.element.contains(focused) ? focused?.ariaLabel : null;
  for (const { view } of dropped) view.element.remove();
  for (const turn of branch.slice(kept)) {
    const view = turn.role === "user" ? new QuestionView(chat, turn, actions) : new ReplyView(chat, turn, actions);
    drawn.push({ chat, id: turn.id, view });
    list.append(view.element);
  }
  update(chat, branch);
  if (arrow) drawn[kept]?.view.versions.focus(arrow);
  else if (scrollHeight - scrollTop - clientHeight < FOLLOW_PIXELS && !list.querySelector("form:focus-within")) scrollToEnd();
}
