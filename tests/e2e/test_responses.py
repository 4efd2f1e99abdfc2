"""OpenAI's Responses API, through its SDK with strict validation."""

import json

import openai
import pytest
from dialogue import RESPONSES_TOOL
from harness import CHAT, HELLO, RESPONSES, Server
from openai.types.responses import ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

EVENT = TypeAdapter(ResponseStreamEvent)
THINKING = {"chat_template_kwargs": {"enable_thinking": True}, "reasoning_budget": 12}
KINDS = {
    "text": ({}, {}, ["message"]),
    "cut": ({"max_output_tokens": 3}, {"ignore_eos": True}, ["message"]),
    "call": ({"tools": [RESPONSES_TOOL], "tool_choice": "required"}, {}, ["function_call"]),
    "thinking": ({}, {**THINKING, "regex": "[a-z]{9}"}, ["reasoning", "message"]),
    "thinking, then a call": (
        {"tools": [RESPONSES_TOOL], "tool_choice": {"type": "function", "name": "get_weather"}},
        THINKING,
        ["reasoning", "function_call"],
    ),
}


@pytest.fixture
def responses(tiny):
    return tiny.strict_openai.responses


def without_ids(output):
    return [{key: value for key, value in item.items() if key not in ("id", "call_id")} for item in output]


def prompt(server, **body):
    return server.post(RESPONSES, **body, max_output_tokens=1, trace=1)["pellucid"]["prompt"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_is_valid_event_by_event_and_equals_the_whole(tiny, responses, kind):
    own, extra, types = KINDS[kind]
    body = {"model": "any", "input": "Hello", "max_output_tokens": 120, "parallel_tool_calls": False, **own}
    body["include"], extra = ["message.output_text.logprobs"], {"seed": 3, **extra}
    whole = responses.create(**body, extra_body=extra).to_dict()
    assert [item["type"] for item in whole["output"]] == types

    events = tiny.events(RESPONSES, **body, **extra)
    for event in events:
        EVENT.validate_python(event, strict=True)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert (events[0]["type"], events[-1]["type"]) == ("response.created", f"response.{whole['status']}")
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"]
    assert without_ids(done) == without_ids(whole["output"])
    for index, item in enumerate(done):
        pieces = [event["delta"] for event in events if "delta" in event and event["output_index"] == index]
        assert "".join(pieces) == (item.get("arguments") or item["content"][0]["text"])

    # The SDK's own reassembly fails on an event that comes before its item or its part.
    with responses.stream(**body, extra_body=extra) as stream:
        assert [event.type for event in stream] == [event["type"] for event in events]


def test_a_cut_reply_is_incomplete(responses):
    reply = responses.create(model="any", input="Hi", max_output_tokens=3, extra_body={"ignore_eos": True})
    assert (reply.status, reply.output[0].status) == ("incomplete", "incomplete")
    assert (reply.incomplete_details.reason, reply.usage.output_tokens) == ("max_output_tokens", 3)


def test_a_text_has_the_logprobs_of_its_own_tokens(tiny):
    fields = {"seed": 3, "top_logprobs": 2, "logprobs": True, "max_tokens": 40}
    (part,) = tiny.post(RESPONSES, input=HELLO, **fields)["output"][0]["content"]
    assert part["logprobs"] == tiny.post(CHAT, messages=HELLO, **fields)["choices"][0]["logprobs"]["content"]
    (part,) = tiny.post(RESPONSES, input=HELLO, **fields, **THINKING, regex="[a-z]{9}")["output"][1][
        "content"
    ]
    assert "".join(entry["token"] for entry in part["logprobs"]).strip() == part["text"]


def test_a_format_is_parsed(responses):
    class Verdict(BaseModel):
        urgent: bool

    reply = responses.parse(model="any", input="Hi", text_format=Verdict, max_output_tokens=60)
    assert isinstance(reply.output_parsed, Verdict)


def test_instructions_hold_for_one_request_and_system_messages_stay(tiny):
    system = {"role": "developer", "content": "KEPT"}
    first = tiny.post(RESPONSES, instructions="DROPPED", input=[system, *HELLO], choice=["yes"])
    later = prompt(tiny, previous_response_id=first["id"], input="More")
    turns = [system, *HELLO, {"role": "assistant", "content": "yes"}, {"role": "user", "content": "More"}]
    assert later == tiny.post(CHAT, messages=turns, max_tokens=1, trace=1)["pellucid"]["prompt"]


def test_a_response_that_was_not_kept_cannot_be_continued(responses):
    first = responses.create(model="any", input="Hi", max_output_tokens=2, store=False)
    with pytest.raises(openai.BadRequestError, match="send the whole conversation") as error:
        responses.create(model="any", input="More", previous_response_id=first.id)
    assert error.value.param == "previous_response_id"


def test_a_store_keeps_a_conversation_across_a_restart(tmp_path):
    store = ["--store", tmp_path / "runs.db"]
    with Server(*store) as server:
        made = [
            server.post(RESPONSES, instructions="Be brief.", input="Hi", choice=["yes"]),
            server.post(RESPONSES, input=[{"role": "system", "content": "Be brief."}, *HELLO], choice=["no"]),
        ]
        before = [prompt(server, previous_response_id=it["id"], input="More") for it in made]
        unkept = server.post(RESPONSES, input="Secret", max_output_tokens=2, store=False)
    with Server(*store) as server:
        assert [prompt(server, previous_response_id=it["id"], input="More") for it in made] == before
        for name in [unkept["id"], made[0]["pellucid"]["run_id"], made[0]["id"][:-4], "resp_"]:
            assert server.http.post(RESPONSES, json={"previous_response_id": name}).status_code == 400


def test_what_only_a_hosted_service_could_do_is_passed_over(tiny):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    reply = tiny.post(
        RESPONSES,
        input=[search, *HELLO],
        tools=[{"type": "web_search"}, RESPONSES_TOOL],
        prompt_cache_retention="24h",
        text={"verbosity": "low"},
        metadata={"team": "a"},
        max_output_tokens=60,
    )
    warnings = " ".join(warning["message"] for warning in reply["pellucid"]["warnings"])
    assert all(
        name in warnings
        for name in ["web_search_call", '"web_search"', "prompt_cache_retention", "verbosity"]
    )
    assert [tool["function"]["name"] for tool in reply["pellucid"]["settings"]["tools"]] == ["get_weather"]
    assert reply["metadata"] == {"team": "a"}


@pytest.mark.parametrize(
    ("param", "body"),
    [
        ("input", {"input": None}),
        ("input", {"input": []}),
        ("input[0].content[0]", {"input": [{"role": "user", "content": [{"type": "input_image"}]}]}),
        ("input[0].call_id", {"input": [{"type": "function_call_output", "output": "a"}]}),
        ("input[0].id", {"input": [{"type": "item_reference", "id": "msg_0_0"}]}),
        ("max_output_tokens", {"max_output_tokens": "many"}),
        ("text.format", {"text": {"format": {"type": "json_schema"}}}),
        ("tool_choice", {"tool_choice": {"type": "web_search"}}),
        ("conversation", {"conversation": "conv_1"}),
        ("bans", {"bans": ["a"]}),
        ("n", {"n": 2}),
    ],
)
def test_a_refusal_names_the_member_as_it_was_sent(tiny, param, body):
    response = tiny.http.post(RESPONSES, content=json.dumps({"input": "Hi", **body}))
    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (400, param)
    assert f"`{param}`" in error["message"]
