"""Conversations with tools through chat completions, Responses and Messages."""

from itertools import pairwise

import pytest
from dialogue import Chat, Messages, Responses, ResponsesById, ResponsesByReference
from harness import GRANITE, Server


def ten_turns(api):
    """Each API gets a server of its own, so that none finds another's prompts in the cache."""
    with Server() as server:
        dialogue, turns = api(server, system="Be brief."), []
        for index in range(5):
            fields = {"seed": index, "max_tokens": 90, "logprobs": True, "parallel_tool_calls": False}
            dialogue.say(f"What is the weather in city {index}?")
            turns.append(dialogue.turn("required", **fields))
            dialogue.give(turns[-1].calls[0][0], f"{index} degrees")
            turns.append(dialogue.turn("auto", **fields, ban=["<tool"], regex="[a-z]{3,9}( [a-z]{3,9}){2}"))
        return turns, server.metric("computed_tokens_total")


@pytest.fixture(scope="module")
def through_chat():
    return ten_turns(Chat)


def said(turns):
    return [(it.text, [call[1:] for call in it.calls], it.logprobs, it.prompt_tokens) for it in turns]


@pytest.mark.parametrize("api", [Chat, Responses, ResponsesById, ResponsesByReference, Messages])
def test_each_api_gives_the_same_turns_and_computes_only_what_is_new(api, through_chat):
    turns, computed = ten_turns(api)
    assert all(turn.logprobs and (turn.text or turn.calls) for turn in turns)
    assert (said(turns), computed) == (said(through_chat[0]), through_chat[1])
    assert turns[0].cached_tokens == 0
    for earlier, turn in pairwise(turns):
        assert turn.cached_tokens >= earlier.prompt_tokens


@pytest.fixture(scope="module")
def granite():
    with Server(model=GRANITE) as server:
        yield server


@pytest.mark.parametrize("api", [Chat, Responses, Messages])
def test_a_real_model_calls_a_tool_and_answers_from_its_result(granite, api):
    dialogue = api(granite)
    dialogue.say("What is the weather in Oslo?")
    ((call_id, name, arguments),) = dialogue.turn(seed=1).calls
    # The model ends its call with `"}}\n`, which is one token. Without that it would go on with ", Norway".
    assert (name, arguments) == ("get_weather", {"city": "Oslo"})
    dialogue.give(call_id, '{"temperature_celsius": 17, "sky": "cloudy"}')
    answer = dialogue.turn(seed=1)
    assert "17" in answer.text
    assert not answer.calls
