"""One request gives one answer, through every front end."""

import dataclasses
import json
import subprocess

import numpy as np
import pytest
from harness import BINARY, CHAT, HELLO, TINY, Server

RUST_EXAMPLE = BINARY.parent / "examples/json"
TEXT = "Hello there, world"


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


def printed(*command):
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def plain(value):
    """A result in the form that JSON has."""
    return json.loads(json.dumps(value, default=_parts))


def _parts(value):
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.tolist() if isinstance(value, np.ndarray) else list(value)


@pytest.mark.parametrize("preset", ["extract", "code", "chat", "creative"])
def test_the_command_http_rust_and_python_give_the_same_text_and_logprobs(model, server, preset):
    fields = {"preset": preset, "seed": 7, "max_tokens": 32, "min_tokens": 32, "logprobs": True}
    flags = ["--preset", preset, "--seed", "7", "--max-tokens", "32", "--min-tokens", "32", "--logprobs"]
    command = printed(BINARY, "run", "Hello", "-m", TINY, "--json", *flags)
    http = server.post(CHAT, messages=HELLO, **fields)
    rust = printed(RUST_EXAMPLE, TINY, json.dumps({"prompt": "Hello", **fields}))
    python = model.generate("Hello", **fields)

    expected = (python.fingerprint, python.text, [entry.logprob for entry in python.logprobs])
    assert len(expected[2]) == 32
    for response in (command, http):
        (choice,) = response["choices"]
        logprobs = [entry["logprob"] for entry in choice["logprobs"]["content"]]
        assert (response["system_fingerprint"], choice["message"]["content"], logprobs) == expected
    (choice,) = rust["choices"]
    assert (
        rust["fingerprint"],
        choice["text"],
        [entry["logprob"] for entry in choice["logprobs"]],
    ) == expected


def test_pythons_reply_has_all_that_rusts_has(model):
    schema = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
    fields = {"seed": 7, "n": 2, "vote": True, "trace": 2, "logprobs": True, "top_logprobs": 2, "echo": True}
    fields |= {"json_schema": schema, "max_tokens": 20, "top_k": 5, "top_p": 0.9}
    rust = printed(RUST_EXAMPLE, TINY, json.dumps({"prompt": "Hello", **fields}))
    python = plain(model.generate("Hello", **fields))
    for choice in python["choices"]:
        assert [token["id"] for token in choice.pop("tokens")] == choice["token_ids"]
        assert choice.pop("labels") is None
    for reply in (rust, python):
        reply["timings"], reply["usage"]["cached_tokens"] = sorted(reply["timings"]), None
    assert python == {**rust, "_schema": None}


def test_labels_have_the_shares_of_score_in_every_front_end(model, server, tmp_path):
    labels = ["no", "not", "not sure", "yes", "é"]
    prompt = model.generate("Hello", trace=1, max_tokens=1).prompt_token_ids

    def probability(label):
        ids = [prompt + model.tokenize(label) + [end] for end in model.end_ids]
        return sum(np.exp(model.score(each).logprobs[len(prompt) - 1 :].sum()) for each in ids)

    total = sum(map(probability, labels))
    shares = model.generate("Hello", labels=labels).labels
    assert shares == pytest.approx({label: probability(label) / total for label in labels}, rel=1e-9)

    store = ["--store", tmp_path / "runs.db"]
    run = [
        BINARY,
        "run",
        "Hello",
        "-m",
        TINY,
        "--json",
        "--seed=1",
        *(f"--labels={it}" for it in labels),
        *store,
    ]
    fresh, stored = printed(*run), printed(*run)
    assert stored["pellucid"]["cached"]
    last = [chunk for chunk in server.chunks(CHAT, messages=HELLO, labels=labels) if chunk["choices"]][-1]
    for response in (fresh, stored, server.post(CHAT, messages=HELLO, labels=labels), last):
        assert response["choices"][0]["pellucid"]["labels"] == shares
    rust = printed(RUST_EXAMPLE, TINY, json.dumps({"prompt": "Hello", "labels": labels}))
    assert rust["choices"][0]["labels"] == shares
    subprocess.run([BINARY, "runs", "replay", fresh["pellucid"]["run_id"], *store], check=True)


def test_labels_are_off_under_the_servers_bans(tmp_path):
    (tmp_path / "bans").write_text("secret\n")
    with Server("--ban-file", tmp_path / "bans") as server:
        response = server.http.post(CHAT, json={"messages": HELLO, "labels": ["yes", "no"]})
    assert (response.status_code, response.json()["error"]["param"]) == (400, "labels")


def test_inspection_gives_the_servers_values(model, server):
    def served(route, prompt=TEXT, **fields):
        return server.post(f"/v1/inspect/{route}", prompt=prompt, **fields)

    assert plain(model.next(TEXT, top_k=3, seed=1)).items() <= served("next", top_k=3, seed=1).items()
    assert plain(model.score(TEXT)) == served("score")
    assert plain(model.lens(TEXT)) == served("lens")["layers"]
    assert plain(model.neighbors("#300 - #301")) == served("neighbors", "#300 - #301")["neighbors"]
    for fields in [{}, {"layer": 1}, {"layer": 2, "project": 2}]:
        vectors = np.float32(served("embeddings", **fields)["vectors"])
        assert np.array_equal(model.embeddings(TEXT, **fields).vectors, vectors)
    for fields in [{}, {"token": 2}, {"mean": True, "skip_first": True}]:
        weights = np.float32(served("attention", **fields)["weights"])
        assert np.array_equal(model.attention(TEXT, **fields).weights, weights)


def test_attention_can_be_narrowed(model):
    whole, part = model.attention(TEXT), model.attention(TEXT, layers=[1], heads=[0, 2])
    assert whole.weights.shape == (model.layers, model.heads, len(model.tokenize(TEXT)))
    assert np.array_equal(part.weights, whole.weights[1:2, ::2][:, :2])
