"""One forgetful agent for each API, on the official SDKs: it drops reasoning, trims text and sorts keys."""

import json
from dataclasses import dataclass

import anthropic
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from .harness import PATIENCE_S


@dataclass
class Answer:
    text: str
    calls: list[tuple[str, str, dict]]  # id, name, arguments
    reasoning: str
    computed: int


def sorted_keys(value):
    return json.loads(json.dumps(value, sort_keys=True))


class Agent:
    sdk = openai.OpenAI
    base = "/v1"

    def __init__(self, server, tools, stream):
        self.client = self.sdk(base_url=server.url(self.base), api_key="unused", max_retries=0, timeout=PATIENCE_S)
        self.functions = [entry["function"] for entry in tools]
        self.stream = stream
        self.history = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def ask(self) -> Answer:
        answer = self.request()
        self.functions = sorted_keys(self.functions)
        self.keep(answer.text.strip(), [(key, name, sorted_keys(value)) for key, name, value in answer.calls])
        return answer


class ChatAgent(Agent):
    def request(self):
        tools = [{"type": "function", "function": function} for function in self.functions]
        fields = {"model": "any", "messages": self.history, "tools": tools, "temperature": 0}
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in self.client.chat.completions.create(
                **fields, stream=True, stream_options={"include_usage": True}
            ):
                state.handle_chunk(chunk)
            reply = state.get_final_completion()
        else:
            reply = self.client.chat.completions.create(**fields)
        message, usage = reply.choices[0].message, reply.usage
        calls = [
            (call.id, call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []
        ]
        assert reply.choices[0].finish_reason == ("tool_calls" if calls else "stop")
        computed = usage.prompt_tokens - usage.prompt_tokens_details.cached_tokens
        return Answer(message.content or "", calls, getattr(message, "reasoning_content", ""), computed)

    def keep(self, text, calls):
        entries = [
            {"id": key, "type": "function", "function": {"name": name, "arguments": json.dumps(value, indent=1)}}
            for key, name, value in calls
        ]
        self.history.append(
            {"role": "assistant", "content": text or None, **({"tool_calls": entries} if calls else {})}
        )

    def report(self, key, result):
        self.history.append({"role": "tool", "tool_call_id": key, "content": result})


class MessagesAgent(Agent):
    sdk = anthropic.Anthropic
    base = ""

    def request(self):
        tools = [
            {"name": function["name"], "description": function["description"], "input_schema": function["parameters"]}
            for function in self.functions
        ]
        fields = {"model": "any", "messages": self.history, "tools": tools, "max_tokens": 500}
        if self.stream:
            with self.client.messages.stream(**fields, extra_body={"temperature": 0}) as events:
                reply = events.get_final_message()
        else:
            reply = self.client.messages.create(**fields, extra_body={"temperature": 0})
        calls = [(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"]
        assert reply.stop_reason == ("tool_use" if calls else "end_turn")
        text, reasoning = (
            "".join(getattr(block, kind) for block in reply.content if block.type == kind)
            for kind in ("text", "thinking")
        )
        return Answer(text, calls, reasoning, reply.usage.input_tokens)

    def keep(self, text, calls):
        blocks = [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "tool_use", "id": key, "name": name, "input": value} for key, name, value in calls]
        self.history.append({"role": "assistant", "content": blocks})

    def report(self, key, result):
        self.say([{"type": "tool_result", "tool_use_id": key, "content": result}])


class ResponsesAgent(Agent):
    def request(self):
        tools = [{"type": "function", **function} for function in self.functions]
        fields = {"model": "any", "input": self.history, "tools": tools, "temperature": 0, "store": False}
        if self.stream:
            with self.client.responses.stream(**fields) as events:
                reply = events.get_final_response()
        else:
            reply = self.client.responses.create(**fields)
        assert reply.status == "completed"
        calls = [(it.call_id, it.name, json.loads(it.arguments)) for it in reply.output if it.type == "function_call"]
        reasoning = "".join(item.content[0].text for item in reply.output if item.type == "reasoning")
        computed = reply.usage.input_tokens - reply.usage.input_tokens_details.cached_tokens
        return Answer(reply.output_text, calls, reasoning, computed)

    def keep(self, text, calls):
        self.history += [{"role": "assistant", "content": text}] if text else []
        self.history += [
            {"type": "function_call", "call_id": key, "name": name, "arguments": json.dumps(value)}
            for key, name, value in calls
        ]

    def report(self, key, result):
        self.history.append({"type": "function_call_output", "call_id": key, "output": result})


AGENTS = {"chat": ChatAgent, "messages": MessagesAgent, "responses": ResponsesAgent}
