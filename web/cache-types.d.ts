// The types of the cache view. Fields that the page does not read are left out.

/** Why a request did not extend a cached prompt. docs/explanations.md describes the fields. */
export interface Explanation {
  summary: string;
  advice: string;
  message: number | null;
  role: string | null;
  token: number;
  shared: string;
  was: string;
  now: string;
  tokens: number;
  seconds: number;
}

/** The edits that a request was answered without, by their names in docs/deferred-edits.md. */
export interface Deferral {
  edits: ("system_text" | "tools" | "tool_results" | "reasoning" | "order")[];
  saved_tokens: number;
}

/** An entry of `GET /cache/requests`. `time` is in Unix seconds, and the counts are tokens. */
export interface RequestRecord {
  id: number;
  time: number;
  outcome: "finished" | "cancelled" | "failed";
  conversation: number | null;
  is_side_request: boolean;
  prompt: number;
  reused: number;
  computed: number;
  wasted: number;
  ahead: number;
  generated: number;
  load_seconds: number;
  wait_seconds: number;
  prompt_seconds: number;
  reply_seconds: number;
  saved_seconds: number;
  drafted: number;
  accepted: number;
  explanation: Explanation | null;
  deferred: Deferral | null;
}

export interface NamedConversation {
  id: number;
  name: string;
  client: string;
  kind: "chat" | "sub_agent" | "side_request" | "raw_prompts";
}

/** The reply of `GET /cache/requests`. The server has `kept` requests in all. */
export interface RequestList {
  requests: RequestRecord[];
  kept: number;
  conversations: NamedConversation[];
}

export type Tier = "live" | "ram" | "disk" | "evicted";

/** A run of tokens in the prefix tree. `rows` is the fastest tier that holds its KV cache. The root's id is 0. */
export interface TreeNode {
  id: number;
  parent: number;
  begin: number;
  end: number;
  rows: Tier;
  checkpoint: Tier | null;
  text: string;
  requests: number[];
  name: string;
}

/** The bytes that a tier holds, and the most that it may hold. */
export interface TierUse {
  used: number;
  budget: number;
}

/** The reply of `GET /cache/tree`. Parents come before their children. */
export interface CacheTree {
  nodes: TreeNode[];
  omitted: number;
  hides_use: boolean;
  ram: TierUse;
  disk: TierUse & { model: number };
}

/** The sizes are in bytes. */
export interface MemoryPlan {
  layers: number;
  gpu_layers: number;
  cpu_expert_layers: number;
  cpu_dense_layers: number;
  micro_batch: number;
  expert_cache: number;
  devices: Record<string, { weights: number; state: number; compute: number }>;
}

/** An entry of `GET /cache/models`. `context` and `memory` are null until the model's first load. */
export interface ModelResidence {
  id: string;
  status: "unloaded" | "loading" | "loaded" | "sleeping";
  failed: boolean;
  context: number | null;
  memory: MemoryPlan | null;
  disk: number;
}

/** What the page has gathered of a conversation. Each branch is a path from the root, and the first is the latest. */
export interface Conversation {
  key: string;
  title: string;
  client: string;
  requests: RequestRecord[];
  branches: TreeNode[][];
}

/** The reply of each route that the cache view reads. */
export interface CacheReplies {
  "cache/models": { models: ModelResidence[] };
  "cache/requests": RequestList;
  "cache/tree": CacheTree;
}

/** The elements of cache-board.js that the modules look up, by id. */
export interface CacheElements {
  "all-branches": HTMLInputElement;
  "cache-filters": HTMLFormElement;
  "cached-conversations": HTMLOListElement;
  "cached-conversations-foot": HTMLParagraphElement;
  drafts: HTMLDivElement;
  "drafts-card": HTMLElement;
  memory: HTMLDivElement;
  "model-status": HTMLDivElement;
  requests: HTMLOListElement;
  "requests-foot": HTMLParagraphElement;
  "requests-scope": HTMLParagraphElement;
  totals: HTMLDListElement;
  tree: HTMLDivElement;
  "tree-detail": HTMLParagraphElement;
  "tree-frame": HTMLDivElement;
  zoom: HTMLInputElement;
}
