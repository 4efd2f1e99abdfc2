"""One conversation with tools, held through each of the three APIs by their own SDKs.

Every response and every streamed event is validated against the SDK's types.
"""

import json
from dataclasses import dataclass

WEATHER = {
    "name": "get_weather",
    "description": "Get the current weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "maxLength": 12}},
        "required": ["city"],
        "additionalProperties": False,
    },
}
CHAT_TOOL = {"type": "function", "function": WEATHER}
RESPONSES_TOOL = {"type": "function", **WEATHER}
MESSAGES_TOOL = {"name": WEATHER["name"], "description": WEATHER["description"]} | {
    "input_schema": WEATHER["parameters"]
}


@dataclass
class Turn:
    text: str
    calls: list  # of (id, name, arguments)
    logprobs: list
    prompt_tokens: int
    cached_tokens: int


def numbers(entries):
    return [entry["logprob"] for entry in entries or []]


class Chat:
    def __init__(self, server, system=None):
        self.client = server.strict_openai
        self.history = [{"role": "system", "content": system}] if system else []

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def give(self, call_id, result):
        self.history.append({"role": "tool", "tool_call_id": call_id, "content": result})

    def turn(self, choice="auto", **fields):
        reply = self.client.chat.completions.create(
            model="any", messages=self.history, tools=[CHAT_TOOL], tool_choice=choice, extra_body=fields
        )
        message, usage = reply.choices[0].message, reply.usage
        self.history.append(message)
        calls = [
            (it.id, it.function.name, json.loads(it.function.arguments)) for it in message.tool_calls or []
        ]
        logprobs = numbers((reply.to_dict()["choices"][0]["logprobs"] or {}).get("content"))
        cached = usage.prompt_tokens_details.cached_tokens
        return Turn(message.content or "", calls, logprobs, usage.prompt_tokens, cached)


class Responses:
    """Sends the whole conversation each time."""

    def __init__(self, server, system=None):
        self.client = server.strict_openai
        self.history, self.options = [], {"instructions": system}

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def give(self, call_id, result):
        self.history.append({"type": "function_call_output", "call_id": call_id, "output": result})

    def keep(self, reply):
        self.history += reply.output

    def turn(self, choice="auto", **fields):
        reply = self.client.responses.create(
            model="any",
            input=self.history,
            tools=[RESPONSES_TOOL],
            tool_choice=choice,
            extra_body=fields,
            **self.options,
        )
        self.keep(reply)
        calls = [it for it in reply.output if it.type == "function_call"]
        calls = [(it.call_id, it.name, json.loads(it.arguments)) for it in calls]
        logprobs, usage = numbers(reply.pellucid.get("logprobs")), reply.usage
        cached = usage.input_tokens_details.cached_tokens
        return Turn(reply.output_text, calls, logprobs, usage.input_tokens, cached)


class ResponsesById(Responses):
    """Sends only what is new."""

    def keep(self, reply):
        self.history, self.options["previous_response_id"] = [], reply.id


class ResponsesByReference(Responses):
    """Names the model's earlier items instead of sending them, as Vercel's AI SDK does."""

    def keep(self, reply):
        self.history += [{"type": "item_reference", "id": item.id} for item in reply.output]


class Messages:
    def __init__(self, server, system=None):
        self.client, self.history, self.options = server.anthropic, [], {"system": system} if system else {}

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def give(self, call_id, result):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        self.history.append({"role": "user", "content": [block]})

    def turn(self, choice="auto", max_tokens=1024, **fields):
        reply = self.client.messages.create(
            model="any",
            max_tokens=max_tokens,
            messages=self.history,
            tools=[MESSAGES_TOOL],
            tool_choice={"type": {"required": "any"}.get(choice, choice)},
            extra_body=fields,
            **self.options,
        )
        self.history.append({"role": "assistant", "content": reply.content})
        text = "".join(block.text for block in reply.content if block.type == "text")
        calls = [(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"]
        cached = reply.usage.cache_read_input_tokens
        return Turn(
            text, calls, numbers(reply.pellucid.get("logprobs")), reply.usage.input_tokens + cached, cached
        )
