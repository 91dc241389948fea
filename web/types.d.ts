// The types that the page's modules share. Only the type checker reads this file; the build does not embed it.
import type { CacheElements, CacheReplies } from "./cache-types.js";

// index.html loads the libraries as classic scripts, which define globals. TweetNaCl's own types, which tsconfig.json
// names, declare `nacl`. Of KaTeX and Prism, only what the page calls is declared.
declare global {
  const marked: typeof import("marked");
  const katex: { __renderToDomTree(tex: string, options: object): KatexNode };
  const Prism: { languages: Record<string, unknown>; tokenize(text: string, grammar: object): PrismContent };
}

export interface KatexNode {
  attributes?: Record<string, string>;
  children?: KatexNode[];
  toNode(): HTMLElement;
}

export type PrismContent = string | { type: string; alias?: string | string[]; content: PrismContent } | PrismContent[];

// What the server sends. Fields that the page does not read are left out.

/** An entry of `GET /v1/models`. It has a `status` only if the server has several models. */
export interface Model {
  id: string;
  architecture: { input_modalities: string[] };
  status?: { value: "unloaded" | "loading" | "loaded" | "sleeping" };
}

/** The reply of each route that the page reads with GET. */
export interface GetReplies extends CacheReplies {
  "v1/models": { data: Model[] };
}

/** How far prefill has come, in tokens. `processed` includes the `cache` tokens that were reused. */
export interface Progress {
  total: number;
  cache: number;
  processed: number;
  time_ms: number;
}

/** The `prompt_` fields measure prefill, and the `predicted_` fields measure decode. */
export interface Timings {
  cache_n: number;
  prompt_n: number;
  prompt_ms: number;
  predicted_n: number;
  predicted_per_second: number;
}

export type FinishReason = "stop" | "length" | "tool_calls";

export interface ServerError {
  type: string;
  message: string;
}

/** An event of a streamed chat completion. It has one choice, since the page asks for neither `n` nor usage. */
export interface ChatChunk {
  choices: [{ delta: { content?: string | null; reasoning_content?: string }; finish_reason: FinishReason | null }];
  prompt_progress?: Progress;
  timings?: Timings;
}

// What the browser stores. Users have values of these shapes from earlier versions, so a change must still read them.

/** An image in a question. Its data URL is stored apart, and read only when it is needed. */
export interface ImageLink {
  id: string;
  name: string;
}

/** A turn's place in its chat's tree. `parent` is empty for a first turn, and `time` is in Unix milliseconds. */
interface Place {
  id: string;
  parent: string;
  time: number;
}

export interface Question extends Place {
  role: "user";
  text: string;
  images: ImageLink[];
}

export interface Reply extends Place {
  role: "assistant";
  model: string;
  text: string;
  reasoning: string;
  /** It is null while the reply streams, and stays null if the page is closed before the reply ends. */
  ending: FinishReason | "stopped" | "failed" | null;
  timings?: Timings;
  error?: string;
}

export type Turn = Question | Reply;

/** A question that is being written or edited. */
export interface Draft {
  text: string;
  images: ImageLink[];
  time: number;
}

/** The records of one chat, by their names. Each is stored on its own. */
export interface ChatRecords {
  /** Without it, the chat is named after its first question. */
  name?: string;
  deleted?: true;
  /** A chat opens on the newest branch that has this turn. */
  shown?: string;
  [byId: `turn/${string}`]: Turn | undefined;
  [byPlace: `draft/${string}`]: Draft | undefined;
  /** Neither this question nor its reply is sent to the model. */
  [byId: `removed/${string}`]: true | undefined;
}

/** New values for some records. The type checker takes a computed name for any string, so it cannot match them up. */
export type ChatChanges = Record<string, ChatRecords[keyof ChatRecords]>;

/** A turn as it was stored while the page had only one conversation. */
export type EarlierTurn = { role: "user"; text: string; images: { name: string; url: string }[] } | Omit<Reply, keyof Place>;

/** The fields of the Settings dialog. Numbers are kept as they were typed, and `hasty` turns reasoning off. */
export interface Settings {
  system: string;
  temperature: string;
  limit: string;
  hasty: boolean;
}

/** The value that is stored under each name. */
export interface Stored {
  model: string;
  settings: Settings;
  [byChatAndRecord: `chat/${string}`]: unknown;
  [byChatAndId: `image/${string}`]: string;
  /** Only migration.js reads these two. */
  conversation: { messages: EarlierTurn[]; replaced: EarlierTurn[] | null };
  draft: string;
}

// What the modules give each other.

/** What the buttons of a turn do. */
export interface TurnActions {
  sendEdit(question: Question): void;
  regenerate(reply: Reply): void;
  setRemoved(question: Question, isRemoved: boolean): void;
  showVersion(turn: Turn): void;
}

/** The elements around the open chat, by id. */
interface ChatListElements {
  bin: HTMLDetailsElement;
  "bin-list": HTMLDivElement;
  "bin-title": HTMLElement;
  "chat-list": HTMLDivElement;
  "chat-name": HTMLInputElement;
  chats: HTMLElement;
  "close-list": HTMLButtonElement;
  conversation: HTMLDivElement;
  "delete-chat": HTMLButtonElement;
  "deleted-chat": HTMLParagraphElement;
  erase: HTMLButtonElement;
  "export-all": HTMLButtonElement;
  "export-chat": HTMLButtonElement;
  "open-list": HTMLButtonElement;
  "restore-chat": HTMLButtonElement;
  search: HTMLInputElement;
}

/** The elements of index.html that the modules look up, by id. Keep the two files in step. */
export interface PageElements extends CacheElements, ChatListElements {
  attach: HTMLButtonElement;
  attachments: HTMLDivElement;
  cache: HTMLElement;
  chat: HTMLElement;
  composer: HTMLFormElement;
  draft: HTMLTextAreaElement;
  files: HTMLInputElement;
  "forget-key": HTMLButtonElement;
  key: HTMLDialogElement;
  "key-refused": HTMLParagraphElement;
  messages: HTMLDivElement;
  model: HTMLSelectElement;
  "new-chat": HTMLButtonElement;
  notices: HTMLDivElement;
  "open-settings": HTMLButtonElement;
  scroller: HTMLDivElement;
  send: HTMLButtonElement;
  settings: HTMLDialogElement;
  spoken: HTMLParagraphElement;
  stop: HTMLButtonElement;
}
