import sys
import threading

import numpy as np
import pytest
from harness import ENDLESS, TINY, wait_until

import pellucid

SHORT = {"max_tokens": 8, "ignore_eos": True, "seed": 7}


def only_evens(logits, tokens):
    logits[1::2] = -np.inf
    return logits


def test_a_stage_sees_the_models_logits_and_the_tokens_so_far(model):
    seen = []

    def watch(logits, tokens):
        seen.append((logits.copy(), tokens))
        return logits

    reply = model.generate([5, 6], stages=[watch], **SHORT)
    assert reply.token_ids == model.generate([5, 6], **SHORT).token_ids
    assert [tokens for _, tokens in seen] == [[5, 6, *reply.token_ids[:count]] for count in range(8)]
    assert np.array_equal(seen[0][0], model.session([5, 6]).logits())


def test_stages_act_and_are_named_in_the_trace(model):
    stages = [only_evens, lambda logits, _: logits, lambda logits, _: logits.tolist()]
    reply = model.generate("Hello", stages=stages, trace=1, **SHORT)
    assert all(token % 2 == 0 for token in reply.token_ids)
    effects = [(stage.name, stage.kept) for stage in reply.trace[0].stages]
    assert effects[:3] == [("only_evens", 256), ("lambda", 256), ("lambda_3", 256)]


def test_sampler_order_places_a_stage(model):
    step = model.next("Hello", stages={"mine": only_evens}, top_k=99, sampler_order=["top_k", "mine"])
    assert [stage.name for stage in step.stages] == ["top_k", "mine"]


def test_a_stage_cannot_lift_a_ban(model):
    def favour(logits, tokens):
        logits[7] = 1000
        return logits

    assert 7 not in model.generate("Hello", stages=[favour], ban_token_ids=[7], **SHORT).token_ids


def test_an_exception_ends_its_own_request_only(model):
    def picky(logits, tokens):
        if tokens[0] == 6:
            raise KeyError("six")
        return logits

    first, failed, last = model.generate_many(
        [[5], [6], [7]], stages=[picky], return_exceptions=True, **SHORT
    )
    assert isinstance(failed, pellucid.StageError)
    assert "picky" in str(failed)
    assert failed.__cause__.args == ("six",)
    assert [first.text, last.text] == [model.generate(prompt, **SHORT).text for prompt in ([5], [7])]


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        (lambda logits, _: None, "not None"),
        (lambda logits, _: logits[:5], "5 logits"),
        (lambda logits, _: logits[None], r"shape \(1, 512\)"),
        (lambda logits, _: logits * np.nan, "NaN"),
        (lambda logits, _: sys.exit(3), "SystemExit"),
    ],
)
def test_a_bad_answer_is_an_error_that_says_why(model, stage, cause):
    with pytest.raises(pellucid.GenerationError, match=cause):
        model.generate("Hello", stages=[stage], **SHORT)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.generate("Hi"),
        lambda model: model.session("Hi").logits(),
        lambda model: model.score("Hi there"),
        lambda model: model.neighbors("#5"),
    ],
)
def test_a_stage_that_runs_its_own_model_is_refused(model, call):
    with pytest.raises(pellucid.StageError, match="waiting for it"):
        model.generate("Hello", stages=[lambda logits, _: call(model)], **SHORT)


def test_a_stage_may_tokenize_and_run_another_model(model):
    twin = pellucid.Model(TINY, threads=1)

    def twins_logits(_, tokens):
        assert model.tokenize(model.detokenize([300])) == [300]
        return twin.session(tokens).logits()

    assert (
        model.generate("Hello", stages=[twins_logits], **SHORT).text == model.generate("Hello", **SHORT).text
    )


def test_two_models_whose_stages_wait_for_each_other_do_not_deadlock(model):
    twin, both_waiting = pellucid.Model(TINY, threads=1), threading.Barrier(2)

    def asking(other):
        def stage(logits, tokens):
            both_waiting.wait()
            return other.session(tokens).logits()

        return [stage]

    streams = [
        one.stream("Hi", stages=asking(other), max_tokens=1) for one, other in [(model, twin), (twin, model)]
    ]
    refused = 0
    for stream in streams:
        try:
            stream.reply()
        except pellucid.StageError:
            refused += 1
    assert refused == 1


def test_an_unread_stream_holds_nobody_up_and_is_cancelled_when_dropped(model):
    before = set(threading.enumerate())
    stream = model.stream("Hello", stages=[only_evens], **ENDLESS)
    (serving,) = set(threading.enumerate()) - before
    assert len(model.generate("Hello", **SHORT).token_ids) == 8
    del stream
    wait_until(lambda: not serving.is_alive(), "the request has let go of its stage")
