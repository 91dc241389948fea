// These functions call the server. Paths are relative, so that the page works under any --api-prefix.
import { askForKey, currentKey, headersFor, noteAccepted } from "./key.js";

/** @import { ChatChunk, GetReplies, ServerError } from "./types.js" */

/** A failed call. Its message is a sentence for the user. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} [status] The HTTP status, if the server answered.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Returns whether a call failed because the user closed the key dialog without giving a key.
 * @param {unknown} error
 */
export const lacksKey = (error) => error instanceof ApiError && error.status === 401;

/**
 * Fetches with the API key. On a 401 it asks the user for a key and tries again.
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} [options]
 */
async function call(path, options = {}) {
  for (;;) {
    const key = currentKey();
    const response = await fetch(path, { ...options, headers: { ...options.headers, ...headersFor(key) } }).catch(() => {
      throw new ApiError("The server cannot be reached. Check that it is running.");
    });
    if (response.status === 401) {
      if (await askForKey()) continue;
      throw new ApiError("The server needs an API key.", 401);
    }
    // The body may not be JSON, for example if the error comes from a proxy.
    /** @type {ServerError | null | undefined} */
    const error = response.ok ? null : (await response.json().catch(() => null))?.error;
    // The server checks the key first, so "the model is still loading" also means that the key was accepted.
    if (response.ok || error?.type === "unavailable_error") noteAccepted(key);
    if (response.ok) return response;
    throw new ApiError(`The server answered ${response.status}: ${error?.message ?? response.statusText}`, response.status);
  }
}

/**
 * @template {keyof GetReplies} Path
 * @param {Path} path
 * @param {Record<string, string>} [query]
 * @returns {Promise<GetReplies[Path]>}
 */
export async function get(path, query = {}) {
  const response = await call(`${path}?${new URLSearchParams(query)}`, { cache: "no-store" });
  return response.json();
}

/**
 * Yields the server-sent events of a chat completion. It throws if the stream ends before `[DONE]`.
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<ChatChunk, void, void>}
 */
export async function* stream(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const response = await call(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  const bytes = /** @type {NonNullable<Response["body"]>} */ (response.body);
  const reader = bytes.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ value: undefined, done: true }));
    if (done) throw new ApiError("The connection was lost before the reply ended.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines.filter((text) => text.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      /** @type {ChatChunk & {error?: ServerError}} */
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new ApiError(`The server failed: ${event.error.message}`);
      yield event;
    }
  }
}
