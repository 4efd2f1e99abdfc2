import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from typing import Literal

import numpy as np
import pydantic
import pytest
from harness import HELLO, TINY

import pellucid
from pellucid import _native

SHORT = {"max_tokens": 12, "seed": 7, "logprobs": True}


class Invoice(pydantic.BaseModel):
    currency: Literal["EUR", "USD"]
    cents: int = pydantic.Field(ge=1, le=999)


def test_the_keywords_are_the_engines_fields():
    assert list(pellucid.Fields.__annotations__) == _native.field_names()


def test_a_text_is_a_users_message(model):
    assert model.generate("Hello", **SHORT).choices == model.generate(HELLO, **SHORT).choices
    prompt = model.generate("Hello", system="Be brief.", trace=1, **SHORT).prompt
    assert "system\nBe brief.<|im_end|>" in prompt
    assert model.generate("Hello", raw=True, trace=1, **SHORT).prompt == "Hello"


def test_numpy_values_are_taken_as_plain_ones(model):
    ids = model.tokenize("Hello there")
    plain = model.generate(ids, logit_bias={5: 2.0}, top_k=9, **SHORT)
    arrays = model.generate(np.array(ids), logit_bias={np.int64(5): np.float32(2)}, top_k=np.int8(9), **SHORT)
    assert arrays.choices == plain.choices
    assert model.detokenize(np.array(ids)) == "Hello there"


def test_its_settings_make_a_reply_again(model):
    reply = model.generate("Hello", max_tokens=12, preset="creative", ban=["e"])
    assert model.generate("Hello", **reply.settings).choices == reply.choices


def test_a_reply_is_plain_data(model):
    # Under one seed in ten the model thinks first, and then the tokens are more than the text.
    fields = {"n": 2, "vote": True, "trace": 2, "top_logprobs": 2, "logprobs": True, "seed": 7}
    reply = model.generate("Hello", schema=Invoice, **fields)
    assert pickle.loads(pickle.dumps(reply)) == reply
    assert b"".join(entry.token.bytes for entry in reply.logprobs).decode() == str(reply)
    with pytest.raises(dataclasses.FrozenInstanceError):
        reply.seed = 1


def test_a_pydantic_class_is_a_schema(model):
    reply = model.generate("Hello", schema=Invoice, seed=1, max_tokens=40)
    assert reply.parsed == Invoice(**json.loads(reply.text))
    assert set(reply.confidence.fields) == {"/currency", "/cents"}
    schema = {**Invoice.model_json_schema(), "additionalProperties": False}
    as_dict = model.generate("Hello", schema=schema, seed=1, max_tokens=40)
    assert as_dict.parsed == reply.parsed.model_dump()


def test_free_text_is_not_parsed(model):
    with pytest.raises(pellucid.InvalidRequestError, match="not JSON"):
        _ = model.generate("Hello", regex="[1-9]").parsed


def test_deltas_join_to_the_reply(model):
    stream = model.stream("Hello", n=2, **SHORT)
    deltas = list(stream)
    whole = model.generate("Hello", n=2, **SHORT)
    assert stream.reply().choices == whole.choices
    for choice in whole.choices:
        assert "".join(delta.text for delta in deltas if delta.choice == choice.index) == choice.text


def test_a_closed_stream_has_ended(model):
    with model.stream("Hello", **SHORT) as stream:
        pass
    assert list(stream) == []
    with pytest.raises(pellucid.GenerationError, match="closed"):
        stream.reply()


def test_many_prompts_and_many_threads_get_the_replies_of_one(model):
    prompts = [f"Number {number}" for number in range(12)]
    alone = [model.generate(prompt, **SHORT).choices for prompt in prompts]
    assert [reply.choices for reply in model.generate_many(iter(prompts), **SHORT)] == alone
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda prompt: model.generate(prompt, **SHORT).choices, prompts)) == alone


def test_more_prompts_than_run_at_once_keep_their_order(model):
    prompts = [[3 + number % 500, 3 + number // 500] for number in range(600)]
    replies = model.generate_many(prompts, max_tokens=1, trace=1)
    assert [reply.prompt_token_ids for reply in replies] == prompts


def test_a_bad_prompt_among_many_is_raised_or_returned(model):
    prompts = ["Hello", [10**6], "Bye"]
    with pytest.raises(pellucid.InvalidRequestError, match=r"prompts\[1\]"):
        model.generate_many(prompts, **SHORT)
    kinds = [type(result) for result in model.generate_many(prompts, return_exceptions=True, **SHORT)]
    assert kinds == [pellucid.Reply, pellucid.InvalidRequestError, pellucid.Reply]


@pytest.mark.parametrize(
    ("prompt", "arguments", "param"),
    [
        ("Hi", {"temperature": -1}, "temperature"),
        ("Hi", {"temperature": float("nan")}, "temperature"),
        ("Hi", {"max_tokens": 10**30}, "max_tokens"),
        ("Hi", {"regex": "("}, "regex"),
        ("Hi", {"bans": ["x"]}, "bans"),
        ("Hi", {"schema": int}, "schema"),
        ("Hi", {"schema": {}, "response_format": {"type": "json_object"}}, "schema"),
        ("Hi", {"stages": len}, "stages"),
        ("Hi", {"stages": [1]}, "stages"),
        ("\ud800", {}, "prompt"),
        (b"Hi", {}, "prompt"),
        (["Hi", "Bye"], {}, "prompt"),
        ([1, 2], {"system": "Be brief."}, "system"),
    ],
)
def test_a_refusal_names_the_argument(model, prompt, arguments, param):
    with pytest.raises(pellucid.InvalidRequestError) as refusal:
        model.generate(prompt, **arguments)
    assert refusal.value.param == param
    assert pickle.loads(pickle.dumps(refusal.value)).param == param


def test_an_unknown_keyword_is_refused_but_an_alias_is_not(model):
    with pytest.raises(TypeError, match="did you mean 'temperature'"):
        model.generate("Hi", temprature=0.5)
    assert model.generate("Hi", max_completion_tokens=3).settings["max_tokens"] == 3


def test_a_long_prompt_is_refused_with_both_sizes():
    with pytest.raises(pellucid.ContextLengthError, match=r"100 tokens.* 64"):
        pellucid.Model(TINY, context=64, threads=1).generate([5] * 100)


def test_loading_refuses_bad_models_and_options(tmp_path):
    with pytest.raises(pellucid.ModelError):
        pellucid.Model(tmp_path)
    with pytest.raises(pellucid.InvalidRequestError, match="q8_0"):
        pellucid.Model(TINY, quantize="q3")
    with pytest.raises(pellucid.InvalidRequestError, match="threads is -1"):
        pellucid.Model(TINY, threads=-1)
    with pytest.raises(TypeError, match="'thread'"):
        pellucid.Model(TINY, thread=1)


def test_only_some_options_change_the_fingerprint(model):
    same = pellucid.Model(TINY, threads=2, isa="scalar", speculate="lookup", prefill_chunk=3, kv_memory=2**20)
    assert same.generate("Hello", **SHORT).choices == model.generate("Hello", **SHORT).choices
    others = [same, pellucid.Model(TINY, kv="f32"), pellucid.Model(TINY, quantize="q8_0")]
    assert [other.fingerprint == model.fingerprint for other in others] == [True, False, False]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("reporting", [{}, {"logprobs": True}, {"trace": 1}])
def test_a_notebook_shows_coloured_tokens_and_never_markup(model, reporting):
    text = '<img src=x onerror="a()"> &amp; 🦀'
    page = Page(model.generate("Hello", choice=[text], seed=1, reasoning_budget=0, **reporting)._repr_html_())
    assert text in page.text
    assert {tag for tag, _ in page.tags} == {"div", "span"}
    assert len({attrs["style"] for tag, attrs in page.tags if tag == "span"}) > 1
