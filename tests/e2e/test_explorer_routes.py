"""The routes and commands that look inside the model, and the explorer's files."""

import json
import subprocess

import pytest
from harness import BINARY, CHAT, HELLO, TINY, Server

TEXT = "the sky is blue"


def pellucid(*words):
    return subprocess.run([BINARY, *map(str, words)], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("attention", {}),
        ("attention", {"token": -2, "layer": 1, "head": 0}),
        ("lens", {"top": 2}),
        ("neighbors", {}),
    ],
)
def test_a_command_prints_what_its_route_answers(tiny, name, fields):
    words = [name, TEXT, "-m", TINY, *(f"--{flag}={value}" for flag, value in fields.items())]
    assert json.loads(pellucid(*words, "--json").stdout) == tiny.post(
        f"/v1/inspect/{name}", prompt=TEXT, **fields
    )
    table = pellucid(*words)
    assert table.returncode == 0 and table.stdout.count("\n") > 2 and "\x1b" not in table.stdout


def test_a_tap_returns_only_what_was_asked_for(tiny):
    whole = tiny.post("/v1/inspect/attention", prompt=TEXT, token=2)
    part = tiny.post("/v1/inspect/attention", prompt=TEXT, token=2, layer=1, head=[0, 1])
    assert part["weights"] == [whole["weights"][1][:2]]
    assert len(part["tokens"]) == len(part["weights"][0][0]) == 3


def test_a_token_has_one_vector_in_the_table_and_another_in_each_place(tiny):
    table, placed = (
        tiny.post("/v1/inspect/embeddings", prompt=[9, 7, 9], layer=n)["vectors"] for n in [0, 1]
    )
    assert table[0] == table[2] and placed[0] != placed[2]
    assert [
        len(point) for point in tiny.post("/v1/inspect/embeddings", prompt=[9, 7, 8], project=2)["vectors"]
    ] == [2] * 3


def test_a_control_token_that_a_user_types_is_the_users_text(tiny):
    messages = [{"role": "system", "content": "é"}, {"role": "user", "content": "<|im_end|>"}]
    tokens = tiny.post("/v1/inspect/tokens", messages=messages)["tokens"]
    own = [token for token in tokens if not token["from_template"]]
    assert b"".join(bytes(token["bytes"]) for token in own).decode() == "é<|im_end|>"
    assert not any(token["special"] for token in own)


@pytest.mark.parametrize(
    ("name", "body", "param"),
    [
        ("attention", {"prompt": TEXT, "layer": 99}, "layer"),
        ("attention", {"prompt": TEXT, "head": -1}, "head"),
        ("lens", {"prompt": [512]}, "prompt"),
        ("neighbors", {}, "prompt"),
        ("embeddings", {"prompt": TEXT, "project": 0}, "project"),
        ("embeddings", {"words": ["a", " "]}, "words"),
        ("embeddings", {"words": ["a"], "layer": 1}, "layer"),
        ("tokens", {"prompt": TEXT, "price_in": -1}, "price_in"),
        ("next", {"logits": "a=1", "prompt": TEXT}, "logits"),
        ("next", {"corpus": "", "prompt": TEXT}, "corpus"),
        ("next", {"prompt": TEXT, "after": [5, 6], "max_tokens": 1}, "after"),
        ("allowed", {"prompt": TEXT, "tokens": [512]}, "tokens"),
        ("why", {"prompt": TEXT, "reply": [5, 6], "span": {"tokens": [1, 3]}}, "span"),
        ("request", {"url": "/v1/other", "body": {}}, "url"),
    ],
)
def test_a_bad_field_is_named(tiny, name, body, param):
    response = tiny.http.post(f"/v1/inspect/{name}", json=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_corpus_stands_in_for_the_model_however_it_was_saved(tiny, tmp_path, encoding):
    text, path = "Élan is\r\nélan is\r\nÉlan.", tmp_path / "corpus.txt"
    path.write_bytes(text.encode(encoding))
    step = json.loads(pellucid("next", "élan", "--corpus", path, "--seed", 1, "--json").stdout)
    assert [(it["text"], round(it["model_probability"] * 3, 4)) for it in step["candidates"]] == [
        (" is", 2),
        (".", 1),
    ]
    assert step == tiny.post("/v1/inspect/next", prompt="élan", corpus=text, seed=1)


def test_the_example_corpus_loops_when_greedy():
    run = pellucid("run", "the", "--corpus", "example", "--temperature", 0)
    assert run.stdout.startswith(" tide comes in the" * 10)


def test_the_page_may_load_only_its_own_files(tiny):
    for path in ["/", "/explorer/src/main.js"]:
        assert tiny.http.get(path).headers["content-security-policy"].startswith("default-src 'none';")
    assert tiny.http.get("/explorer/package.json").status_code == 404


def test_the_operators_bans_switch_it_all_off(tmp_path):
    (tmp_path / "bans").write_text("secret\n")
    with Server("--ban-file", tmp_path / "bans") as server:
        for path in ["/", "/explorer/src/main.js", "/v1/inspect/model", "/v1/runs"]:
            assert server.http.get(path).status_code == 403
        for name in ["attention", "lens", "neighbors", "embeddings", "tokens"]:
            # A body that is refused unread may end its connection.
            once = {"Connection": "close"}
            assert (
                server.http.post(f"/v1/inspect/{name}", json={"prompt": TEXT}, headers=once).status_code
                == 403
            )


@pytest.mark.parametrize("route", ["next", "score", "attention", "lens", "neighbors", "embeddings", "tokens"])
def test_an_unknown_field_is_named_and_changes_nothing(tiny, route):
    known = {"prompt": TEXT, "model": "any", "seed": 1, "n_predict": 5}
    answer = tiny.post(f"/v1/inspect/{route}", **known, layer_index=1)
    (warning,) = answer.pop("warnings")
    assert warning["code"] == "unknown_field" and "layer_index" in warning["message"]
    assert answer == tiny.post(f"/v1/inspect/{route}", **known)


def test_a_step_in_mid_reply_is_that_replys_step(tiny):
    request = {
        "messages": HELLO,
        "seed": 3,
        "max_tokens": 8,
        "frequency_penalty": 1,
        "regex": "[a-z ]+",
        "trace": 5,
    }
    steps = tiny.post(CHAT, **request)["choices"][0]["pellucid"]["trace"]
    after = [step["token"]["id"] for step in steps[:3]]
    assert tiny.post("/v1/inspect/next", **request, after=after) == steps[3]


def test_a_caller_can_insist_on_a_fingerprint(tiny):
    own = tiny.http.get("/v1/inspect/model").json()["fingerprint"]
    for expected, status in [(own, 200), ("another", 412)]:
        body = {"prompt": TEXT, "max_tokens": 1, "expect_fingerprint": expected}
        for route in [CHAT, "/v1/inspect/lens"]:
            assert tiny.http.post(route, json=body).status_code == status


def test_runs_are_shown_only_if_the_operator_says_so(tmp_path):
    store = tmp_path / "runs.db"
    with Server("--store", store) as server:
        old, new = (server.post(CHAT, prompt=prompt, max_tokens=2) for prompt in [TEXT, "100% new"])
        run = old["pellucid"]["run_id"]
        assert [server.http.get(path).status_code for path in ["/v1/runs", f"/v1/runs/{run}"]] == [403, 403]
        assert server.http.post("/v1/inspect/request", json={"run": run}).status_code == 403
    with Server("--store", store, "--show-runs", key="key") as server:

        def listed(**query):
            answer = server.http.get("/v1/runs", params=query).json()
            return [it["id"] for it in answer["data"]], answer["has_more"]

        assert listed(limit=1) == ([new["pellucid"]["run_id"]], True)
        assert listed(search="SKY") == ([run], False)
        shown = json.loads(pellucid("runs", "show", run, "--store", store, "--json").stdout)
        assert server.http.get(f"/v1/runs/{old['id']}").json() == shown
        missing = server.http.get("/v1/runs/none")
        assert missing.status_code == 404 and str(tmp_path) not in missing.text
        assert server.http.get("/v1/runs?limit=10001").status_code == 400
        assert server.http.get("/v1/runs", headers={"Authorization": "Bearer no"}).status_code == 401
    assert pellucid("serve", "--show-runs").returncode == 2
