"""A given reply as the event stream of each chat API."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from tools.replay.server import Json


@dataclass(frozen=True)
class Reply:
    id: str
    reasoning: str
    text: str
    call: Json | None  # Its `name` and `arguments`, and on the Responses API perhaps a `namespace`.


def chat_chunks(reply: Reply, usage: Json) -> Iterator[Json]:
    delta: Json = {"role": "assistant", "reasoning_content": reply.reasoning, "content": reply.text}
    if reply.call:
        function = {"name": reply.call["name"], "arguments": json.dumps(reply.call["arguments"])}
        delta["tool_calls"] = [{"index": 0, "id": f"call_{reply.id}", "type": "function", "function": function}]
    chunk = {"id": f"chatcmpl-{reply.id}", "object": "chat.completion.chunk"}
    yield {**chunk, "choices": [{"index": 0, "delta": delta}]}
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.call else "stop"}
    yield {**chunk, "choices": [end], "usage": usage}


def message_blocks(reply: Reply) -> Iterator[tuple[Json, Json]]:
    """Each block as it starts, and the delta that fills it."""
    if reply.reasoning:
        empty = {"type": "thinking", "thinking": "", "signature": ""}
        yield empty, {"type": "thinking_delta", "thinking": reply.reasoning}
    if reply.text:
        yield {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}
    if reply.call:
        use = {"type": "tool_use", "id": f"call_{reply.id}", "name": reply.call["name"], "input": {}}
        yield use, {"type": "input_json_delta", "partial_json": json.dumps(reply.call["arguments"])}


def message_events(reply: Reply, model: str, usage: Json) -> Iterator[Json]:
    message = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    for index, (block, delta) in enumerate(message_blocks(reply)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if reply.call else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def response_items(reply: Reply) -> Iterator[Json]:
    if reply.reasoning:
        content = [{"type": "reasoning_text", "text": reply.reasoning}]
        yield {"type": "reasoning", "id": f"rs_{reply.id}", "summary": [], "content": content, "encrypted_content": ""}
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        yield {"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "content": content}
    if reply.call:
        call = {**reply.call, "arguments": json.dumps(reply.call["arguments"])}
        yield {"type": "function_call", "id": f"fc_{reply.id}", "call_id": f"call_{reply.id}", **call}


def response_events(reply: Reply, usage: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": {"id": f"resp_{reply.id}"}}
    for index, item in enumerate(response_items(reply)):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{reply.id}", "usage": usage}}


def event_stream(path: str, reply: Reply, model: str, usage: Json) -> str:
    """`usage` is in the form of the API at `path`."""
    if path.startswith("/v1/chat"):
        return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chat_chunks(reply, usage)) + "data: [DONE]\n\n"
    events = message_events(reply, model, usage) if path.startswith("/v1/messages") else response_events(reply, usage)
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
