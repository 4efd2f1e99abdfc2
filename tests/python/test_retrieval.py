"""Embedders, rerankers and the index."""

import dataclasses
import json
import subprocess

import numpy as np
import pytest
from harness import BINARY, EMBEDDER, RERANKER, ROOT, TINY
from indexing import survive
from pydantic import BaseModel

import pellucid

EXPECTED = json.loads((ROOT / "fixtures/expected/encoders.json").read_text())
BRIDGE = "# Le pont\n\nÇa 🙂 va. The bridge opened in 1932.\n"


@pytest.fixture(scope="module")
def embedder():
    return pellucid.Embedder(EMBEDDER, threads=1)


@pytest.fixture
def index(tmp_path, embedder):
    (tmp_path / "bridge.md").write_text(BRIDGE)
    index = pellucid.Index(
        tmp_path / "index", embedder=embedder, reranker=pellucid.Reranker(RERANKER, threads=1)
    )
    reports = []
    assert index.update(tmp_path, progress=lambda *report: reports.append(report)).added == 1
    assert reports[-1] == ("bridge.md", len(BRIDGE.encode()), len(BRIDGE.encode()))
    return index


def test_vectors_come_as_arrays_and_a_cut_as_a_warning(embedder):
    with pytest.warns(UserWarning, match="was cut"):
        vectors = embedder.embed(iter(EXPECTED["texts"]))
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, EXPECTED["embedders"]["bert"]["plain"], atol=2e-5)
    assert np.array_equal(embedder.embed(EXPECTED["texts"][0]), vectors[0])
    assert embedder.embed([]).shape == (0, 32)
    assert embedder.embed(["a"], dimensions=4).shape == (1, 4)


def test_a_score_is_the_sigmoid_of_the_logit():
    (query, text), logit = EXPECTED["pairs"][0], EXPECTED["rerankers"]["bert-reranker"][0]
    reranker = pellucid.Reranker(RERANKER, threads=1)
    assert reranker.score(query, [text], logits=True) == pytest.approx([logit], abs=2e-5)
    assert reranker.score(query, [text]) == pytest.approx([1 / (1 + np.exp(-logit))], abs=2e-5)


def test_bad_arguments_are_named(embedder, index):
    for param, call in [
        ("texts", lambda: embedder.embed(["a", None])),
        ("dimensions", lambda: embedder.embed("a", dimensions=-1)),
        ("prompt_name", lambda: embedder.embed("a", prompt_name="title")),
        ("by", lambda: index.search("a", by="smell")),
        ("top", lambda: index.search("a", top=0)),
    ]:
        with pytest.raises(pellucid.InvalidRequestError) as raised:
            call()
        assert raised.value.param == param
    with pytest.raises(TypeError, match="'kv'"):
        pellucid.Embedder(EMBEDDER, kv="f32")


def test_an_answer_is_the_commands(index, model):
    answer = index.ask(model, "When?", decline_below=0, max_tokens=8)
    flags = ["-m", TINY, "--reranker", RERANKER, "--decline-below", "0", "--max-tokens", "8", "--json"]
    printed = json.loads(subprocess.check_output([BINARY, "ask", "When?", "--index", index.path, *flags]))
    assert (answer.answer, answer.support) == (printed["answer"], printed["support"])
    assert [dataclasses.asdict(it) for it in answer.citations] == [
        {**it, "page": None} for it in printed["citations"]
    ]
    assert answer.citations
    assert all(BRIDGE[it.start : it.end] == it.quote for it in answer.citations)

    question = index.question(model, "When?", decline_below=0, max_tokens=8)
    assert "".join(delta.text for delta in question.stream) == answer.answer
    assert question.answer().citations == answer.citations


def test_a_schema_is_parsed_and_a_decline_has_the_passages(index, model):
    class Year(BaseModel):
        known: bool

    assert isinstance(index.ask(model, "When?", decline_below=0, schema=Year).reply.parsed, Year)
    declined = index.ask(model, "When?", decline_below=1)
    assert (declined.answer, declined.reply, declined.citations) == (None, None, [])
    assert declined.passages == index.search("When?")


def test_an_index_survives_kills_and_shows_whole_documents(tmp_path):
    survive(tmp_path, 1)
