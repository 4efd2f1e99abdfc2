"""Embeddings, reranking, search and ask, and several models in one server."""

import json
import subprocess
from pathlib import Path

import numpy as np
import openai
import pytest
from harness import BINARY, CHAT, EMBEDDER, ENDLESS, HELLO, RERANKER, ROOT, TINY, Server, lasting

EXPECTED = json.loads((ROOT / "fixtures/expected/encoders.json").read_text())
TEXTS, VECTORS = EXPECTED["texts"], EXPECTED["embedders"]["bert"]["plain"]
XLM = str(ROOT / "fixtures/encoders/xlm-roberta")
ASK = {"question": "When?", "decline_below": 0, "max_tokens": 8, "seed": 1}


def command(*words):
    return json.loads(subprocess.check_output([BINARY, *map(str, words), "--json", "-q"]))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    (folder / "bridge.md").write_text("The bridge opened in 1932. It is grey.\n")
    (folder / "ferry.md").write_text("The ferry closed in 1933.\n")
    command("index", folder, "-o", folder / "index", "-m", EMBEDDER)
    return folder / "index"


@pytest.fixture(scope="module")
def server(index):
    with Server("-m", RERANKER, "--index", index, key="secret") as server:
        yield server


def test_openais_sdk_gets_the_vectors_in_either_format(server):
    # Left to itself, the SDK asks for base64.
    packed = server.openai.embeddings.create(model="text-embedding-3-small", input=TEXTS)
    plain = server.strict_openai.embeddings.create(model="any", input=TEXTS, encoding_format="float")
    ours = [np.float32([item.embedding for item in response.data]) for response in (packed, plain)]
    assert np.array_equal(*ours)
    np.testing.assert_allclose(ours[0], VECTORS, atol=2e-5)
    assert [warning["code"] for warning in plain.pellucid["warnings"]] == ["input_cut"]
    short = server.openai.embeddings.create(model="any", input="a", dimensions=4)
    assert (len(short.data[0].embedding), short.usage.prompt_tokens, short.model) == (4, 3, EMBEDDER)


def test_langchains_embeddings_work_unchanged(server, monkeypatch):
    from langchain_openai import OpenAIEmbeddings
    from tiktoken.load import load_tiktoken_bpe

    # LangChain sends tiktoken's ids. The table that tiktoken would download is in a crate of this build.
    metadata = ["cargo", "metadata", "--offline", "--format-version=1", "--filter-platform=host-tuple"]
    packages = json.loads(subprocess.check_output(metadata, cwd=ROOT))["packages"]
    manifest = next(Path(it["manifest_path"]) for it in packages if it["name"] == "tiktoken-rs")
    table = str(manifest.with_name("assets") / "cl100k_base.tiktoken")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    monkeypatch.setattr(
        "tiktoken_ext.openai_public.load_tiktoken_bpe", lambda *_, **__: load_tiktoken_bpe(table)
    )

    embeddings = OpenAIEmbeddings(base_url=f"{server.url}/v1", api_key="secret")
    np.testing.assert_allclose(embeddings.embed_documents(TEXTS), VECTORS, atol=2e-5)
    np.testing.assert_allclose(embeddings.embed_query(TEXTS[2]), VECTORS[2], atol=2e-5)


def test_reranking_orders_by_the_references_scores(server):
    (query, short), (_, long) = EXPECTED["pairs"][:2]
    scores = 1 / (1 + np.exp(-np.array(EXPECTED["rerankers"]["bert-reranker"][:2])))
    results = server.post("/v1/rerank", query=query, documents=[short, {"text": long}])["results"]
    assert [result["index"] for result in results] == list(np.argsort(-scores))
    for result in results:
        assert result["relevance_score"] == pytest.approx(scores[result["index"]], abs=2e-5)
        assert result["document"] == {"text": [short, long][result["index"]]}
    [best] = server.post("/v2/rerank", model="rerank-v3.5", query=query, documents=[short, long], top_n=1)[
        "results"
    ]
    assert best == {key: results[0][key] for key in ["index", "relevance_score"]}
    assert server.post("/v2/rerank", query=query, documents=[])["results"] == []


def test_search_and_ask_give_what_the_commands_print(server, index):
    flags = ["--index", index, "--reranker", RERANKER]
    assert server.post("/v1/search", query="bridge", top=1) == command("search", "bridge", "--top", 1, *flags)
    unranked = command("search", "bridge", "--index", index, "--by", "words", "--no-rerank")
    for field in [{"rerank": False}, {"no_rerank": True}]:
        assert server.post("/v1/search", query="bridge", by="words", **field) == unranked

    printed = command(
        "ask", "When?", "-m", TINY, "--decline-below", 0, "--max-tokens", 8, "--seed", 1, *flags
    )
    whole, (*deltas, last) = server.post("/v1/ask", **ASK), server.chunks("/v1/ask", **ASK)
    for answer in [printed, whole, last]:
        answer["response"] = lasting(answer["response"])
    assert printed == whole == last
    assert whole["citations"]
    assert "".join(event["delta"] for event in deltas) == whole["answer"]

    declined = server.post("/v1/ask", **{**ASK, "decline_below": 1})
    assert (declined["answer"], declined["response"], declined["passages"]) == (None, None, whole["passages"])
    assert server.chunks("/v1/ask", **{**ASK, "decline_below": 1}) == [declined]
    server.wait_for_metric("request_memory_used_bytes", 0)


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/v1/embeddings", {}, "input"),
        ("/v1/embeddings", {"input": []}, "input"),
        ("/v1/embeddings", {"input": ["a", None]}, "input"),
        ("/v1/embeddings", {"input": [10**6]}, "input"),
        ("/v1/embeddings", {"input": ["a"] * 2049}, "input"),
        ("/v1/embeddings", {"input": "a", "dimensions": 33}, "dimensions"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "int8"}, "encoding_format"),
        ("/v1/rerank", {"query": "a", "documents": [1]}, "documents"),
        ("/v1/rerank", {"query": "a", "documents": ["a"], "top_n": 0}, "top_n"),
        ("/v1/search", {"query": " "}, "query"),
        ("/v1/search", {"query": "a", "top": 1001}, "top"),
        ("/v1/ask", {}, "question"),
        ("/v1/ask", {"question": "a", "decline_below": 1, "temperature": -1}, "temperature"),
    ],
)
def test_a_bad_body_is_refused_by_its_field_and_a_missing_key_first(server, path, body, param):
    response = server.http.post(path, json=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert server.http.post(path, json=body, headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_a_server_says_what_it_lacks(tiny):
    for path, code in [
        ("/v1/embeddings", "model_not_found"),
        ("/v1/search", "no_index"),
        ("/v1/ask", "no_index"),
    ]:
        response = tiny.http.post(path, json={})
        assert (response.status_code, response.json()["error"]["code"]) == (404, code)
    with Server(model=EMBEDDER) as server:
        assert server.post("/v1/embeddings", input="a")["data"]
        assert server.metric("request_memory_limit_bytes") > 0
        with pytest.raises(openai.NotFoundError, match="no generator"):
            server.openai.chat.completions.create(model="any", messages=HELLO)


def test_the_model_field_picks_among_several_that_share_one_budget(tmp_path):
    other = tmp_path / "other"
    other.symlink_to(TINY)
    budgets = ["--request-memory", "256M", "--kv-memory", "8M"]
    with Server(*budgets) as alone:
        pages = alone.metric("kv_pages_limit")
    with Server("-m", other, "-m", EMBEDDER, "-m", XLM, "--served-name", "first", *budgets) as server:
        kinds = [(model.id, model.kind) for model in server.openai.models.list()]
        assert kinds == [
            ("first", "generator"),
            (str(other), "generator"),
            (EMBEDDER, "embedder"),
            (XLM, "embedder"),
        ]
        for name, answering in [(None, "first"), ("first", "first"), (str(other), str(other))]:
            assert server.post(CHAT, model=name, messages=HELLO, max_tokens=1)["model"] == answering
        vector = server.post("/v1/embeddings", model=XLM, input=TEXTS[0])["data"][0]["embedding"]
        assert vector == pytest.approx(EXPECTED["embedders"]["xlm-roberta"]["plain"][0], abs=2e-5)
        for path, listed in [(CHAT, str(other)), ("/v1/embeddings", XLM)]:
            response = server.http.post(path, json={"model": "gpt-4o"})
            assert response.status_code == 404
            assert listed in response.json()["error"]["message"]

        assert (server.metric("request_memory_limit_bytes"), server.metric("kv_pages_limit")) == (
            256 << 20,
            pages,
        )
        server.wait_for_metric("request_memory_used_bytes", 0)
        with server.send(CHAT, model=str(other), messages=HELLO, stream=True, **ENDLESS):
            server.wait_for_metric("sequences_running", 1)
            assert server.metric("request_memory_used_bytes") > 0
            assert server.post("/v1/embeddings", input="a")["model"] == EMBEDDER
        server.wait_for_metric("request_memory_used_bytes", 0)


def test_a_ban_file_holds_in_every_field_and_a_store_keeps_the_answer(index, tmp_path):
    (tmp_path / "bans").write_text("grey\n")
    flags = ["--index", index, "--reranker", RERANKER, "--ban-file", tmp_path / "bans"]
    with Server(*flags, "--store", tmp_path / "runs.db") as server:
        found, answer = server.post("/v1/search", query="bridge"), server.post("/v1/ask", **ASK)
        assert [passage["document"] for passage in found["passages"]] == ["ferry.md"]
        assert "grey" not in json.dumps([answer, server.post("/v1/rerank", query="a", documents=["grey"])])
        again = server.post("/v1/ask", **ASK)
        assert [it["response"]["pellucid"]["cached"] for it in (answer, again)] == [False, True]
        assert again["citations"] == answer["citations"]
