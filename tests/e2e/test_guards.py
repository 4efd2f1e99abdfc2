"""What the server refuses: callers, sites, sizes, and anything that would list the operator's bans."""

import json
import subprocess

import httpx
import openai
import pytest
from harness import BINARY, CHAT, COMPLETIONS, HELLO, TINY, Server
from workload import SCHEMA

SHORT = {"prompt": "a", "max_tokens": 1}


def test_the_key_guards_every_route_but_health():
    with Server(key="sesame") as server, httpx.Client(base_url=server.url, trust_env=False) as stranger:
        for path, item in server.http.get("/openapi.json").json()["paths"].items():
            [method] = item
            assert stranger.request(method, path).status_code == (200 if path == "/health" else 401), path
        with pytest.raises(openai.AuthenticationError):
            server.openai.with_options(api_key="sesam").models.list()
        assert server.openai.completions.create(model="x", **SHORT).choices
        assert "sesam" not in server.log()


@pytest.mark.parametrize("header", [{"Host": "other.example"}, {"Origin": "https://other.example"}])
def test_a_foreign_host_or_origin_is_refused(tiny, header):
    response = tiny.http.post(COMPLETIONS, json=SHORT, headers=header)
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers


def test_an_allowed_origin_gets_its_preflight_without_the_key():
    origin = {"Origin": "https://app.example"}
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    with Server("--allow-origin", "https://app.example", key="sesame") as server:
        preflight = httpx.options(server.url + CHAT, headers=origin | asking, trust_env=False)
        assert preflight.headers["access-control-allow-headers"] == "authorization"
        for response in [preflight, server.http.post(COMPLETIONS, json=SHORT, headers=origin)]:
            assert response.status_code == 200
            assert response.headers["access-control-allow-origin"] == "https://app.example"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b'{"prompt": "\xff"}',
        b"[" * 100_000,
        "{}".encode("utf-16"),
    ],
    ids=["empty", "cut", "list", "latin-1", "deep", "utf-16"],
)
def test_a_malformed_body_gets_an_error_object(tiny, body):
    response = tiny.http.post(COMPLETIONS, content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_json")


def test_a_body_may_start_with_a_bom(tiny):
    assert tiny.http.post(COMPLETIONS, content=json.dumps(SHORT).encode("utf-8-sig")).status_code == 200


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_gets_413(tiny, chunked):
    body = b" " * (9 << 20)
    response = tiny.http.post(COMPLETIONS, content=iter([body]) if chunked else body)
    assert response.status_code == 413
    assert "8 MiB" in response.json()["error"]["message"]


def test_a_large_body_under_the_limit_is_answered(tiny):
    assert tiny.http.post(COMPLETIONS, content=json.dumps(SHORT) + " " * (7 << 20)).status_code == 200


def test_headers_past_the_limit_get_431(tiny):
    assert tiny.http.get("/health", headers={"x-filler": "a" * 70_000}).status_code == 431


@pytest.mark.parametrize("field", [{"n": 1025}, {"trace": 1001}, {"bans": ["a"]}, {"regex": "("}])
def test_a_field_past_its_limit_or_misspelt_is_named(tiny, field):
    response = tiny.http.post(COMPLETIONS, json=SHORT | field)
    assert (response.status_code, [response.json()["error"]["param"]]) == (400, list(field))


def test_a_taken_port_is_a_clear_error(tiny):
    command = [BINARY, "serve", "-m", TINY, "--port", str(tiny.port)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 1
    assert f"cannot listen on 127.0.0.1:{tiny.port}" in result.stderr


@pytest.fixture(scope="module")
def banning(tmp_path_factory):
    path = tmp_path_factory.mktemp("bans") / "bans.txt"
    path.write_text("Q\r\n\r\nrutabaga\r\n", encoding="utf-16")
    with Server("--ban-file", path, "--served-name", "house") as server:
        yield server


def test_the_operators_bans_hold_whatever_the_request_says(tiny, banning):
    [letter] = tiny.post("/tokenize", prompt="q")["tokens"]
    lifted = {"ban": [], "ban_case_sensitive": True, "server_bans": 0}
    body = {"messages": HELLO, "logit_bias": {letter: 100}, "max_tokens": 8, **lifted}
    assert tiny.post(CHAT, **body)["choices"][0]["message"]["content"] == "q" * 8
    reply = banning.post(CHAT, **body)
    assert "q" not in reply["choices"][0]["message"]["content"].lower()
    assert (reply["pellucid"]["settings"]["server_bans"], reply["model"]) == (2, "house")
    assert "rutabaga" not in json.dumps(reply) + banning.log()


def test_nothing_shows_the_tokens_that_the_operators_bans_removed(banning):
    for field in [{"trace": 1}, {"logprobs": 1}, {"top_logprobs": 1}, {"echo": True}]:
        assert banning.http.post(COMPLETIONS, json=SHORT | field).status_code == 400
    for path in banning.http.get("/openapi.json").json()["paths"]:
        if path.startswith("/v1/inspect/"):
            assert banning.http.post(path, json=SHORT).status_code == 403
    body = {"messages": HELLO, "json_schema": SCHEMA, "max_tokens": 60, "seed": 1}
    for reply in [banning.post(CHAT, **body), banning.chunks(CHAT, **body)[-1]]:
        fields = reply["choices"][0]["pellucid"]["confidence"]["fields"]
        assert {field["runner_up"] for field in fields.values()} == {None}
