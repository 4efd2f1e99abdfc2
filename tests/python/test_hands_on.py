"""Sessions, and the examples that are built on them and on stages."""

import itertools
import re
import runpy

import numpy as np
import pytest
from harness import HELLO, ROOT, SMOL

import pellucid

EXAMPLES = ROOT / "examples/python"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize("prompt", [HELLO, [5, 6, 7]])
def test_a_loop_by_hand_gives_the_tokens_of_generate(model, prompt):
    settings = {"temperature": 0.8, "top_p": 0.9, "presence_penalty": 1, "seed": 3}
    reply = model.generate(prompt, max_tokens=10, ignore_eos=True, trace=1, **settings)
    session, sampler = model.session(prompt), model.sampler(prompt, **settings)
    for _ in range(10):
        session.push(sampler.sample(session.logits(), session.tokens).token.id)
    assert session.tokens == reply.prompt_token_ids + reply.token_ids


def test_a_fork_goes_its_own_way_and_a_rewind_comes_back(model):
    session = model.session([5, 6])
    start = session.logits()
    fork = session.fork()
    fork.push(np.int64(7))
    assert (session.tokens, fork.tokens) == ([5, 6], [5, 6, 7])
    assert np.array_equal(fork.logits(), model.session([5, 6, 7]).logits())
    fork.rewind(1)
    fork.logits()[:] = 0
    assert np.array_equal(fork.logits(), start)
    assert (start.dtype, start.shape) == (np.float32, (model.vocab_size,))


@pytest.mark.parametrize(("method", "number"), [("push", 512), ("push", -1), ("rewind", 2), ("rewind", -1)])
def test_a_session_refuses_what_is_out_of_range(model, method, number):
    session = model.session([5, 6])
    with pytest.raises(pellucid.InvalidRequestError):
        getattr(session, method)(number)
    assert session.tokens == [5, 6]


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_an_example_runs(python, name):
    assert python(f"import runpy; runpy.run_path({str(EXAMPLES / name)!r}, run_name='__main__')").strip()


def test_the_hand_written_sampler_has_the_engines_distribution(model):
    chances = example("sampler")["nucleus"](model.session("Hello").logits(), temperature=0.7, top_p=0.9)
    step = model.next("Hello", temperature=0.7, top_p=0.9, trace=model.vocab_size)
    assert np.count_nonzero(chances) == step.final.kept
    for candidate in step.candidates:
        assert chances[candidate.id] == pytest.approx(candidate.final_probability, abs=1e-6)


def test_beams_are_ranked_by_their_scores_and_one_beam_is_greedy(model):
    search, start = example("beam_search")["beam_search"], len(model.tokenize("Hello"))
    beams = search(model, "Hello", width=3, length=5)
    assert all(better.logprob >= worse.logprob for better, worse in itertools.pairwise(beams))
    for beam in beams:
        assert beam.logprob == pytest.approx(
            model.score(beam.session.tokens).logprobs[start - 1 :].sum(), abs=1e-4
        )
    (only,) = search(model, "Hello", width=1, length=5)
    assert (
        only.session.tokens[start:]
        == model.generate("Hello", raw=True, temperature=0, max_tokens=5).token_ids
    )


def test_the_watermark_is_found_only_where_it_is_and_only_with_its_key(model):
    ours, theirs = (example("watermark")["Watermark"](key, model.vocab_size) for key in (1, 2))
    plain, marked = (
        model.generate("Hello", stages=stages, min_tokens=100, max_tokens=100, seed=7).token_ids
        for stages in ([], [ours])
    )
    assert ours.z_score(marked) > 4 > max(ours.z_score(plain), theirs.z_score(marked))


def test_the_manuals_code_runs(python):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(blocks) > 1
    assert python("\n".join(blocks).replace(f'"{SMOL}"', "threads=1"))
