"""A program written for OpenAI, with only its base URL changed."""

import json
from typing import Literal

import openai
import pytest
from harness import HELLO
from pydantic import BaseModel, Field


class Weather(BaseModel):
    unit: Literal["celsius", "fahrenheit"]
    days: int = Field(ge=1, le=7)


class Clock(BaseModel):
    utc: bool


TOOLS = [openai.pydantic_function_tool(Weather), openai.pydantic_function_tool(Clock)]
NAMED = {"type": "function", "function": {"name": "Weather"}}
BASE = {"model": "gpt-4o", "messages": HELLO, "seed": 7}


def test_create_names_the_real_model(tiny):
    reply = tiny.openai.chat.completions.create(**BASE, max_completion_tokens=8, user="someone")
    [model] = tiny.openai.models.list()
    assert (reply.object, reply.model) == ("chat.completion", model.id)
    assert (reply.choices[0].message.role, reply.choices[0].finish_reason) == ("assistant", "length")
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + 8
    assert reply.pellucid["seed"] == 7
    assert [warning["code"] for warning in reply.pellucid["warnings"]] == ["truncated"]


def test_a_stream_reassembles_to_the_whole_reply(tiny):
    fields = {**BASE, "max_tokens": 20, "n": 3, "logprobs": True, "top_logprobs": 2}
    whole = tiny.openai.chat.completions.create(**fields)
    with tiny.openai.chat.completions.stream(**fields) as stream:
        streamed = stream.until_done().current_completion_snapshot
    assert len({choice.message.content for choice in whole.choices}) == 3
    for one, other in zip(whole.choices, streamed.choices, strict=True):
        assert one.message.content == other.message.content
        assert one.logprobs.content == other.logprobs.content
        assert len(one.logprobs.content[0].top_logprobs) == 2


def test_include_usage_adds_a_last_chunk_with_totals_and_no_choices(tiny):
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = tiny.openai.chat.completions.create(**BASE, max_tokens=5, **options)
    assert (last.choices, last.usage.completion_tokens) == ([], 5)
    assert all(chunk.usage is None for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason == "length"


def test_parse_gives_a_pydantic_model(tiny):
    reply = tiny.openai.chat.completions.parse(**BASE, response_format=Weather)
    assert isinstance(reply.choices[0].message.parsed, Weather)
    assert set(reply.choices[0].pellucid["confidence"]["fields"]) == {"/unit", "/days"}


def test_a_required_call_follows_its_schema(tiny):
    for seed in range(6):
        fields = {**BASE, "seed": seed, "tools": TOOLS, "tool_choice": "required"}
        [choice] = tiny.openai.chat.completions.parse(**fields).choices
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
        function = choice.message.tool_calls[0].function
        assert type(function.parsed_arguments).__name__ == function.name


def test_a_streamed_call_reassembles_to_the_whole_one(tiny):
    fields = {**BASE, "tools": TOOLS, "tool_choice": NAMED}
    [whole] = tiny.openai.chat.completions.create(**fields).choices[0].message.tool_calls
    with tiny.openai.chat.completions.stream(**fields) as stream:
        deltas = [event for event in stream if event.type == "tool_calls.function.arguments.delta"]
        [call] = stream.get_final_completion().choices[0].message.tool_calls
    assert len(deltas) > 1
    assert (call.id, call.function.name) == (whole.id, "Weather")
    assert call.function.arguments == whole.function.arguments


def test_under_auto_a_call_that_the_model_starts_is_held_to_its_schema(tiny):
    [opener] = tiny.post("/tokenize", prompt="<tool_call>")["tokens"]
    fields = {**BASE, "tools": TOOLS, "logit_bias": {opener: 100}, "parallel_tool_calls": False}
    [call] = tiny.openai.chat.completions.create(**fields, max_tokens=200).choices[0].message.tool_calls
    {"Weather": Weather, "Clock": Clock}[call.function.name].model_validate_json(call.function.arguments)


def test_a_replayed_call_reaches_the_template_as_an_object(tiny):
    message = tiny.openai.chat.completions.create(**BASE, tools=TOOLS, tool_choice=NAMED).choices[0].message
    [call] = message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": "sunny"}
    fields = {**BASE, "messages": [*HELLO, message.model_dump(), result], "tools": TOOLS}
    reply = tiny.openai.chat.completions.create(
        **fields, tool_choice="none", temperature=None, max_tokens=1, extra_body={"trace": 1}
    )
    assert f'"arguments": {json.dumps(json.loads(call.function.arguments))}' in reply.pellucid["prompt"]
    assert "<tool_response>\nsunny" in reply.pellucid["prompt"]


def test_a_template_without_tools_takes_named_calls_and_auto(smol):
    reply = smol.openai.chat.completions.parse(**BASE, tools=TOOLS, tool_choice=NAMED, temperature=0)
    assert isinstance(reply.choices[0].message.tool_calls[0].function.parsed_arguments, Weather)
    reply = smol.openai.chat.completions.create(**BASE, tools=TOOLS, max_tokens=4, extra_body={"trace": 1})
    assert TOOLS[0]["function"]["name"] in reply.pellucid["prompt"]
    assert reply.pellucid["warnings"]


def test_thinking_is_split_from_the_content(tiny):
    extra = {"chat_template_kwargs": {"enable_thinking": True}, "reasoning_budget": 6}
    reply = tiny.openai.chat.completions.parse(**BASE, response_format=Clock, extra_body=extra)
    assert reply.choices[0].message.reasoning_content
    assert isinstance(reply.choices[0].message.parsed, Clock)
    assert reply.usage.completion_tokens_details.reasoning_tokens > 0


def test_errors_are_typed_and_name_their_field(tiny):
    for stream in [False, True]:
        with pytest.raises(openai.BadRequestError, match=r"1\.5") as error:
            tiny.openai.chat.completions.create(**BASE, top_p=1.5, stream=stream)
        assert (error.value.param, error.value.type) == ("top_p", "invalid_request_error")
        assert error.value.request_id
    with pytest.raises(openai.NotFoundError):
        tiny.openai.embeddings.create(model="x", input="a")
