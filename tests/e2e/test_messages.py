"""Anthropic's Messages API, through its SDK with strict validation."""

import anthropic
import pytest
from anthropic.types import ErrorResponse, RawMessageStreamEvent
from dialogue import MESSAGES_TOOL
from harness import CHAT, HELLO, MESSAGES
from pydantic import BaseModel, TypeAdapter

EVENT = TypeAdapter(RawMessageStreamEvent)
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 12}}
CALL = {"tools": [MESSAGES_TOOL], "tool_choice": {"type": "any", "disable_parallel_tool_use": True}}
KINDS = {
    "text": ({}, {"regex": "[a-z]{9}"}, ["text"], "end_turn"),
    "cut": ({"max_tokens": 3}, {"ignore_eos": True}, ["text"], "max_tokens"),
    "call": (CALL, {}, ["tool_use"], "tool_use"),
    "thinking": (THINKING, {"regex": "[a-z]{9}"}, ["thinking", "text"], "end_turn"),
    "thinking, then a call": (THINKING | CALL, {}, ["thinking", "tool_use"], "tool_use"),
}


def said(message):
    return [
        block.model_dump(include={"type", "text", "thinking", "name", "input"}) for block in message.content
    ]


def extras(server, **body):
    return server.post(MESSAGES, **body, max_tokens=1, trace=1)["pellucid"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_is_valid_event_by_event_and_equals_the_whole(tiny, kind):
    own, extra, types, reason = KINDS[kind]
    body, extra = {"model": "any", "messages": HELLO, "max_tokens": 120, **own}, {"seed": 3, **extra}
    whole = tiny.anthropic.messages.create(**body, extra_body=extra)
    assert ([block.type for block in whole.content], whole.stop_reason) == (types, reason)

    events = tiny.events(MESSAGES, **body, **extra)
    for event in events:
        EVENT.validate_python(event, strict=True)
    frame = [event["type"] for event in events if event["type"] != "content_block_delta"]
    blocks = ["content_block_start", "content_block_stop"] * len(types)
    assert frame == ["message_start", *blocks, "message_delta", "message_stop"]
    assert events[-2]["pellucid"]["seed"] == 3

    with tiny.anthropic.messages.stream(**body, extra_body=extra) as stream:
        streamed = stream.get_final_message()
    assert (said(streamed), streamed.stop_reason) == (said(whole), reason)
    counts = [(it.usage.input_tokens + it.usage.cache_read_input_tokens) for it in (whole, streamed)]
    assert counts == [events[0]["message"]["usage"]["input_tokens"]] * 2
    assert streamed.usage.output_tokens == whole.usage.output_tokens


def test_the_stop_sequence_that_was_met_is_named(tiny):
    body = {
        "model": "any",
        "messages": HELLO,
        "max_tokens": 200,
        "extra_body": {"seed": 3, "ignore_eos": True},
    }
    text = tiny.anthropic.messages.create(**body).content[0].text
    stop = text[10:13]
    reply = tiny.anthropic.messages.create(**body, stop_sequences=["never said", stop])
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", stop)
    assert reply.content[0].text == text[: text.index(stop)]


def test_a_last_assistant_message_is_continued(tiny):
    messages = [*HELLO, {"role": "assistant", "content": "The answer is"}]
    assert extras(tiny, messages=messages)["prompt"].endswith("assistant\nThe answer is")


def test_a_format_is_parsed(tiny):
    class Verdict(BaseModel):
        urgent: bool

    reply = tiny.anthropic.messages.parse(model="any", messages=HELLO, max_tokens=60, output_format=Verdict)
    assert isinstance(reply.parsed_output, Verdict)


def test_count_tokens_is_what_a_request_is_charged(tiny):
    body = {"model": "any", "system": "Be brief.", "messages": HELLO, "tools": [MESSAGES_TOOL]}
    usage = tiny.anthropic.messages.create(**body, max_tokens=60).usage
    counted = tiny.anthropic.messages.count_tokens(**body).input_tokens
    assert counted == usage.input_tokens + usage.cache_read_input_tokens


def test_blocks_give_the_prompt_of_the_same_chat(tiny):
    cached = {"cache_control": {"type": "ephemeral"}}
    system = [
        {"type": "text", "text": text, **cached} for text in ["x-anthropic-billing-header: 1", "A", "B"]
    ]
    use = {"type": "tool_use", "id": "c1", "name": "get_weather", "input": {"city": "Oslo"}}
    result = {"type": "tool_result", "tool_use_id": "c1", "is_error": True, "content": "no such city"}
    document = {"type": "document", "title": "Map", "source": {"type": "text", "data": "Oslo is north."}}
    messages = [
        *HELLO,
        {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, use]},
        {"role": "user", "content": [result, document, {"type": "text", "text": "Again"}]},
    ]
    call = {"id": "c1", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
    chat = [
        {"role": "system", "content": "A\nB"},
        *HELLO,
        {"role": "assistant", "content": "Looking.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "Error: no such city"},
        {"role": "user", "content": "Map\nOslo is north.\nAgain"},
    ]
    ours = extras(
        tiny, system=system, messages=messages, tools=[{"type": "web_search_20250305", "name": "w"}]
    )
    assert ours["prompt"] == tiny.post(CHAT, messages=chat, max_tokens=1, trace=1)["pellucid"]["prompt"]
    warnings = " ".join(warning["message"] for warning in ours["warnings"])
    assert "system[0]" in warnings
    assert "web_search_20250305" in warnings


@pytest.mark.parametrize(
    ("words", "body"),
    [
        (
            "`messages[0].content[0]` has the type",
            {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
        ),
        ("`messages` is required", {"messages": []}),
        ("`stop_sequences`", {"stop_sequences": [1]}),
        ("prompt is too long", {"messages": [{"role": "user", "content": "word " * 5000}]}),
    ],
)
def test_a_refusal_has_anthropics_shape(tiny, words, body):
    with pytest.raises(anthropic.BadRequestError) as error:
        tiny.anthropic.messages.create(**{"model": "any", "messages": HELLO, "max_tokens": 5, **body})
    refusal = ErrorResponse.model_validate(error.value.body, strict=True).error
    assert refusal.type == "invalid_request_error"
    assert words in refusal.message
