"""What real clients send to chat and text completions beside the documented fields."""

import json

import pytest
from dialogue import CHAT_TOOL, WEATHER
from harness import CHAT, COMPLETIONS, HELLO

SHORT = {"messages": HELLO, "max_tokens": 30, "seed": 3}


def test_the_older_functions_get_a_function_call(tiny):
    client = tiny.strict_openai.chat.completions
    body = {"model": "any", "messages": HELLO, "max_tokens": 120, "seed": 3, "functions": [WEATHER]}
    body["function_call"] = {"name": "get_weather"}
    (choice,) = client.create(**body).choices
    call = choice.message.function_call
    assert (choice.finish_reason, call.name, choice.message.tool_calls) == (
        "function_call",
        "get_weather",
        None,
    )
    assert list(json.loads(call.arguments)) == ["city"]

    chunks = [chunk.choices[0] for chunk in client.create(**body, stream=True)]
    pieces = [chunk.delta.function_call for chunk in chunks if chunk.delta.function_call]
    assert (pieces[0].name, "".join(piece.arguments for piece in pieces)) == (call.name, call.arguments)
    assert chunks[-1].finish_reason == "function_call"


def test_a_function_message_is_a_tools_result(tiny):
    function = {"name": "get_weather", "arguments": '{"city": "Oslo"}'}
    older = [{"role": "assistant", "function_call": function}, {"role": "function", "content": "12"}]
    newer = [{"role": "assistant", "tool_calls": [{"function": function}]}, {"role": "tool", "content": "12"}]
    replies = [tiny.post(CHAT, messages=HELLO + turns, max_tokens=1, trace=1) for turns in (older, newer)]
    assert replies[0]["pellucid"]["prompt"] == replies[1]["pellucid"]["prompt"]


def test_a_tool_that_is_no_function_is_left_out_with_a_warning(tiny):
    extras = tiny.post(CHAT, **SHORT, tools=[{"type": "custom", "custom": {"name": "a"}}, CHAT_TOOL])[
        "pellucid"
    ]
    assert extras["settings"]["tools"] == [CHAT_TOOL]
    assert '"custom"' in extras["warnings"][0]["message"]


@pytest.mark.parametrize("field", [{"stop": ""}, {"stop": [""]}, {"grammar": ""}, {"guided_grammar": ""}])
def test_an_empty_value_means_none(tiny, field):
    assert tiny.post(CHAT, **SHORT, **field)["choices"] == tiny.post(CHAT, **SHORT)["choices"]


@pytest.mark.parametrize(("path", "field"), [(CHAT, "max_completion_tokens"), (COMPLETIONS, "max_tokens")])
def test_minus_one_tokens_is_no_limit(tiny, path, field):
    reply = tiny.post(path, prompt="Hi", context=80, ignore_eos=True, **{field: -1})
    assert reply["usage"]["total_tokens"] == 80


def test_half_an_emoji_is_the_replacement_character(tiny):
    response = tiny.http.post(COMPLETIONS, content=rb'{"prompt": "a\ud83d", "echo": true, "max_tokens": 0}')
    assert response.json()["choices"][0]["text"] == "a\ufffd"


@pytest.mark.parametrize("order", [1, -1])
def test_json_object_beside_a_schema_is_held_to_the_schema(tiny, order):
    fields = [("response_format", {"type": "json_object"}), ("json_schema", {"const": {"a": 1}})][::order]
    assert json.loads(tiny.post(CHAT, **SHORT, **dict(fields))["choices"][0]["message"]["content"]) == {
        "a": 1
    }


def test_a_control_token_is_a_stop_string(smol):
    body = {"prompt": "<|im_start|>user\nHi<|im_end|>\n", "temperature": 0, "max_tokens": 6}
    assert "assistant" in smol.post(COMPLETIONS, **body)["choices"][0]["text"]
    (choice,) = smol.post(COMPLETIONS, **body, stop=["<|im_start|>"])["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("", "stop")


def test_a_suffix_is_refused_where_it_would_be_ignored(tiny):
    error = tiny.http.post(COMPLETIONS, json={"prompt": "a", "suffix": "b"}).json()["error"]
    assert error["param"] == "suffix"
    assert tiny.http.post(COMPLETIONS, json={"prompt": "a", "suffix": ""}).is_success


def test_the_model_is_found_by_its_id_with_its_slashes(tiny):
    (listed,) = tiny.openai.models.list().data
    assert "/" in listed.id
    assert tiny.openai.models.retrieve(listed.id) == listed
    assert tiny.http.get(f"/v1/models/{listed.id}").json() == listed.to_dict()


def test_only_a_wrong_base_url_is_blamed_for_a_missing_route(tiny):
    hints = {path: tiny.http.post(path).json()["error"]["message"] for path in ["/responses", "/v1/files"]}
    assert "base URL" in hints["/responses"]
    assert "base URL" not in hints["/v1/files"]
    assert "adds /v1 itself" in tiny.http.post("/v1/v1/messages").json()["error"]["message"]
