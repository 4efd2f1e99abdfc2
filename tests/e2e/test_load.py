"""Many requests at once: the same answers, a bounded queue, hang-ups and shutdown."""

import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from harness import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    HELLO,
    ONE_AT_A_TIME,
    SMOL,
    Server,
    lasting,
    peak_mebibytes,
    wait_until,
)
from workload import mixed_requests

# 32 pages of the tiny model: 2,048 tokens.
SMALL_KV = ["--kv-memory", "512K", "--context", "1024"]


def test_replies_are_the_same_alone_and_under_preemption():
    requests = list(mixed_requests(200))
    with Server("--context", "1024") as server:
        alone = [lasting(server.post(path, **body)) for path, body in requests]
        assert server.metric("preemptions_total") == 0
    with Server(*SMALL_KV) as server, ThreadPoolExecutor(32) as pool:
        crowded = list(pool.map(lambda request: lasting(server.post(request[0], **request[1])), requests))
        assert server.metric("preemptions_total") > 0
        assert server.metric("cached_tokens_total") > 0
        server.wait_until_idle()
    for one, other in zip(alone, crowded, strict=True):
        assert one == other


def test_n_is_not_capped_by_what_fits_at_once():
    with Server(*SMALL_KV) as server:
        reply = server.post(CHAT, messages=HELLO, n=300, max_tokens=4, ignore_eos=True)
    assert [choice["index"] for choice in reply["choices"]] == list(range(300))


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_ends_the_work(tiny, stream):
    cancelled = tiny.metric("cancelled_requests_total")
    with tiny.send(CHAT, messages=HELLO, stream=stream, **ENDLESS):
        tiny.wait_for_metric("sequences_running", 1)
    tiny.wait_until_idle()
    assert tiny.metric("cancelled_requests_total") == cancelled + 1


def test_a_hang_up_in_prefill_leaves_the_rest_of_the_prompt_undone():
    with Server("--prefill-chunk", "1") as server:
        with server.send(COMPLETIONS, prompt=[[first] * 4000 for first in range(10, 30)]):
            wait_until(lambda: server.metric("computed_tokens_total") > 0, "prefill begins")
        server.wait_until_idle()
        assert server.metric("computed_tokens_total") < 20 * 4000


@pytest.mark.parametrize("route", ["score", "next", "attention"])
def test_a_hang_up_ends_an_inspection(route):
    with Server("--prefill-chunk", "1", model=SMOL) as server:
        with server.send(f"/v1/inspect/{route}", prompt=[100] * 8000):
            wait_until(lambda: server.metric("computed_tokens_total") > 0, "it begins")
        server.wait_until_idle()
        assert server.metric("computed_tokens_total") < 7999


def test_a_full_queue_gets_429_until_someone_leaves_it():
    with Server(*ONE_AT_A_TIME) as server, server.with_one_queued():
        with pytest.raises(openai.RateLimitError) as error:
            server.openai.completions.create(model="x", prompt="a")
        assert error.value.response.headers["retry-after"] == "1"


def test_a_client_that_stops_reading_pauses_itself_and_nobody_else(tiny):
    delivered = tiny.metric("completion_tokens_total")
    with tiny.send(CHAT, messages=HELLO, stream=True, trace=400, **ENDLESS | {"max_tokens": 12_000}):
        tiny.wait_until_paused()
        tiny.post(CHAT, messages=HELLO, max_tokens=5, ignore_eos=True)
    tiny.wait_until_idle()
    tiny.wait_for_metric("request_memory_used_bytes", 0)
    assert tiny.metric("completion_tokens_total") == delivered + 5


def test_a_response_of_many_megabytes_is_the_same_whole_and_streamed(tiny):
    body = {"messages": HELLO, "seed": 1, "top_k": 300, "trace": 400, "max_tokens": 20, "ignore_eos": True}
    extras = [chunk["choices"][0].get("pellucid", {}) for chunk in tiny.chunks(CHAT, **body)]
    whole = tiny.http.post(CHAT, json=body)
    assert len(whole.content) > 1 << 20
    assert whole.json()["choices"][0]["pellucid"]["trace"] == [
        step for it in extras for step in it.get("trace", [])
    ]


def test_a_request_waits_for_memory_and_is_refused_only_if_it_could_never_fit():
    large = {"prompt": "a", "trace": 400, "max_tokens": 1500, "ignore_eos": True}
    with Server("--request-memory", "64M") as server:
        refusal = server.http.post(COMPLETIONS, json=large | {"n": 2})
        assert (refusal.status_code, "request_memory" in refusal.text) == (400, True)
        with server.send(COMPLETIONS, **large), server.send(COMPLETIONS, **large):
            server.wait_for_metric("requests_waiting_for_memory", 1)
            assert server.post(COMPLETIONS, prompt="a")["choices"]
        server.wait_for_metric("request_memory_used_bytes", 0)


def test_a_list_of_prompts_is_refused_before_its_fields_are_copied_past_the_budget():
    body = {"prompt": ["a"] * 256, "ban": [f"{number:x}" for number in range(30_000)], "max_tokens": 1}
    with Server("--request-memory", "256M") as server:
        refusal = server.http.post(COMPLETIONS, json=body)
        assert (refusal.status_code, "request_memory" in refusal.text) == (400, True)
        assert peak_mebibytes(server.process) < 150


def test_a_constraint_runs_in_600_megabytes_of_address_space():
    with Server(address_space=600 << 20) as server:
        assert server.post(COMPLETIONS, prompt="a", regex="yes")["choices"][0]["text"] == "yes"


def test_sigterm_does_not_wait_for_half_a_request_line():
    with Server() as server, server.send_bytes(b"POST /v1/ch"):
        server.post(COMPLETIONS, prompt="a")
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0


def test_sigterm_lets_a_running_stream_finish():
    with Server() as server:
        fields = {
            "max_tokens": 3000,
            "stream_options": {"include_usage": True},
            "extra_body": {"ignore_eos": True},
        }
        stream = server.openai.chat.completions.create(model="x", messages=HELLO, stream=True, **fields)
        next(stream)
        server.process.send_signal(signal.SIGTERM)
        *_, last = stream
        assert last.usage.completion_tokens == 3000
        assert server.process.wait(60) == 0


def test_a_draining_server_takes_no_new_client_and_a_second_signal_ends_it():
    with Server() as server, server.send(CHAT, messages=HELLO, **ENDLESS):
        server.wait_for_metric("sequences_running", 1)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "draining" in server.log(), "it drains")
        with pytest.raises(ConnectionRefusedError):
            server.send(COMPLETIONS, prompt="a")
        assert server.process.poll() is None
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(60)
