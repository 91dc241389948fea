// Calls to the server. Paths are relative, so that the page works under any prefix.
import { askForKey, currentKey, headersFor, noteAccepted } from "./key.js";

// Its message is a sentence for the user. `status` is that of the server's answer, if there was one.
export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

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
    // A proxy's error is not JSON.
    const error = response.ok ? null : (await response.json().catch(() => null))?.error;
    // The server checks the key before it says that its model is still loading.
    if (response.ok || error?.type === "unavailable_error") noteAccepted(key);
    if (response.ok) return response;
    throw new ApiError(`The server answered ${response.status}: ${error?.message ?? response.statusText}`, response.status);
  }
}

export async function get(path, query = {}) {
  const response = await call(`${path}?${new URLSearchParams(query)}`, { cache: "no-store" });
  return response.json();
}

// Yields the events of a streamed reply. Throws unless the stream reaches its end.
export async function* stream(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const response = await call(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new ApiError("The connection was lost before the reply ended.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new ApiError(`The server failed: ${event.error.message}`);
      yield event;
    }
  }
}
