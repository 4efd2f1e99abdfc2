"""Keys, limits, bans, hang-ups and draining, on Responses and Messages as on chat completions."""

import json
import signal

import httpx
import pytest
from harness import ENDLESS, HELLO, MESSAGES, ONE_AT_A_TIME, RESPONSES, Server

BODIES = {RESPONSES: {"input": HELLO}, MESSAGES: {"messages": HELLO}}


@pytest.fixture(params=BODIES)
def path(request):
    return request.param


def kind_of_error(response):
    body = response.json()
    assert (body.get("type") == "error") == response.url.path.startswith(MESSAGES)
    return response.status_code, body["error"]["type"]


def text_of(reply):
    return reply["output"][0]["content"][0]["text"] if "output" in reply else reply["content"][0]["text"]


def test_the_key_is_needed_in_either_header():
    with Server(key="secret") as server, httpx.Client(base_url=server.url, trust_env=False) as client:
        for path, body in {**BODIES, f"{MESSAGES}/count_tokens": BODIES[MESSAGES]}.items():

            def post(headers, path=path, body=body):
                return client.post(path, json={**body, "max_tokens": 1}, headers=headers)

            for wrong in [{}, {"x-api-key": "other"}, {"x-api-key": ""}, {"Authorization": "Bearer other"}]:
                assert kind_of_error(post(wrong)) == (401, "authentication_error")
            assert post({"x-api-key": "secret"}).is_success
            assert post({"Authorization": "Bearer secret", "x-api-key": "unused"}).is_success
        assert client.get("/v1/models/any").status_code == 401


def test_refusals_before_the_body_is_read_have_the_apis_shape(tiny, path):
    foreign = tiny.http.post(path, json=BODIES[path], headers={"Origin": "https://other.example"})
    assert kind_of_error(foreign) == (403, "permission_error")
    assert kind_of_error(tiny.http.post(path, content=b" " * (9 << 20)))[0] == 413
    assert kind_of_error(tiny.http.post(path, content=b"{")) == (400, "invalid_request_error")
    assert kind_of_error(tiny.http.get(path))[0] == 405


def test_a_full_queue_gets_429():
    with Server(*ONE_AT_A_TIME) as server, server.with_one_queued():
        for path, body in BODIES.items():
            response = server.http.post(path, json={**body, "stream": True})
            assert kind_of_error(response) == (429, "rate_limit_error")
            assert response.headers["retry-after"] == "1"


def test_the_operators_bans_hold_and_stay_unlisted(tiny, path, tmp_path):
    (tmp_path / "bans.txt").write_text("e\n")
    body = {**BODIES[path], "seed": 3, "max_tokens": 80, "ignore_eos": True}
    assert "e" in text_of(tiny.post(path, **body))
    with Server("--ban-file", tmp_path / "bans.txt") as server:
        text = text_of(server.post(path, **body, ban=[]))
        assert text
        assert "e" not in text.lower()
        for field in ["trace", "top_logprobs"]:
            assert server.http.post(path, json={**body, field: 2}).status_code == 400


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_ends_the_work(tiny, path, stream):
    cancelled = tiny.metric("cancelled_requests_total")
    with tiny.send(path, **BODIES[path], stream=stream, **ENDLESS):
        tiny.wait_for_metric("sequences_running", 1)
    tiny.wait_until_idle()
    assert tiny.metric("cancelled_requests_total") == cancelled + 1


def test_sigterm_lets_a_running_stream_finish(path):
    body = {**BODIES[path], **ENDLESS, "max_tokens": 3000, "stream": True}
    with Server() as server, server.http.stream("POST", path, json=body) as response:
        lines = response.iter_lines()
        next(lines)
        server.process.send_signal(signal.SIGTERM)
        *_, last = (json.loads(line[6:]) for line in lines if line.startswith("data: "))
        assert last["type"] in ("response.incomplete", "message_stop")
        assert server.process.wait(60) == 0
