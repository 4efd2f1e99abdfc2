"""Requests at the stated limits, under a cap on memory. Run with -s to see the figures."""

import json
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import (
    BINARY,
    CHAT,
    COMPLETIONS,
    HELLO,
    MESSAGES,
    RESPONSES,
    ROOT,
    SMOL,
    TINY,
    Server,
    capped,
    peak_mebibytes,
    wait_until,
)

GIB = 1 << 30
PROSE = (ROOT / "fixtures/prose.txt").read_text()
LONG = {"ignore_eos": True, "max_tokens": 4000}


def prose(size):
    return (PROSE * (size // len(PROSE) + 1))[:size]


def words(count):
    return [f"w{number * 7919:x}" for number in range(count)]


def enum(count):
    return {"json_schema": {"enum": words(count)}}


def answer(server, path, body, patience=None):
    """A response's status and size. With `patience`, the client leaves after so many pieces."""
    with server.http.stream("POST", path, json=body, timeout=1800) as response:
        if response.status_code != 200:
            assert response.status_code in {400, 413, 429}, response.read()
            assert json.loads(response.read())["error"]["message"]
            return response.status_code, 0
        size, last = 0, b""
        for count, piece in enumerate(response.iter_bytes()):
            size, last = size + len(piece), (last + piece)[-1000:]
            if count == patience:
                return "left", size
        assert last.rstrip().endswith((b"}", b"[DONE]"))
        return ("failed" if b'data: {"error"' in last else 200), size


SERVED = {
    "a large enum, 1,024 times": ({"prompt": "a", "n": 1024, "max_tokens": 30, **enum(5000)}, 200),
    "a long text to quote, 1,024 times": (
        {"prompt": "a", "n": 1024, "max_tokens": 4, "quote_from": " ".join(words(7000))[:60_000]},
        300,
    ),
    "an echo, 1,024 times": (
        {"prompt": [5] * 4000, "n": 1024, "echo": True, "logprobs": 0, "max_tokens": 1},
        100,
    ),
    "long stop strings, for 128 prompts": (
        {"prompt": [[5] * 100] * 128, "stop": [word.ljust(1024, "x") for word in words(256)]},
        250,
    ),
    "two long traces": ({"prompt": "a", "n": 2, "trace": 500, **LONG}, 400),
    "a long text that is dropped": ({"prompt": prose(7_800_000), "context_overflow": "drop_oldest"}, 200),
}


@pytest.mark.parametrize("name", SERVED)
def test_a_request_at_the_limits_is_served_in_little_memory(name):
    body, most = SERVED[name]
    with Server(address_space=4 * GIB) as server:
        began = time.monotonic()
        status, size = answer(server, COMPLETIONS, body)
        peak = peak_mebibytes(server.process)
    print(f"\n{name}: {size / 1e6:.0f} MB sent, {peak:.0f} MiB held, {time.monotonic() - began:.0f} s")
    assert status == 200
    assert peak < most


def test_echoes_that_cannot_fit_are_refused_before_any_work():
    body = {"prompt": [[5] * 2000] * 256, "echo": True, "logprobs": 10, "max_tokens": 0}
    with Server(address_space=4 * GIB) as server:
        assert answer(server, COMPLETIONS, body)[0] == 400
        assert server.metric("computed_tokens_total") == 0


def test_long_traces_side_by_side_and_unread_stay_small():
    body = {"prompt": "a", "n": 2, "trace": 500, **LONG}
    with Server(address_space=4 * GIB) as server, server.send(COMPLETIONS, **body, stream=True):
        server.wait_until_paused()
        unread = peak_mebibytes(server.process)
        with ThreadPoolExecutor() as pool:
            assert [it[0] for it in pool.map(lambda _: answer(server, COMPLETIONS, body), range(2))] == [
                200,
                200,
            ]
        print(f"\nunread: {unread:.0f} MiB; two at once: {peak_mebibytes(server.process):.0f} MiB")
        assert unread < 100
        assert peak_mebibytes(server.process) < 800


def measured(*command):
    """The seconds and the most MiB that a command takes."""
    began, peak = time.monotonic(), 0
    process = subprocess.Popen([BINARY, *command], stdout=subprocess.DEVNULL, preexec_fn=capped(4 * GIB))
    while process.poll() is None:
        peak = max(peak, peak_mebibytes(process))
        time.sleep(0.005)
    assert process.returncode == 0
    return time.monotonic() - began, peak


def banned_rows(folder, rows, bans):
    (folder / "bans").write_text("\n".join(words(bans)))
    (folder / "in.jsonl").write_text(
        "".join(json.dumps({"prompt": f"row {row}"}) + "\n" for row in range(rows))
    )
    files = [folder / "in.jsonl", "-o", folder / "out.jsonl", "--store", folder / "runs.db"]
    return ["batch", *files, "--ban-file", folder / "bans", "--max-tokens", "2", "-m", TINY]


def saved(folder, text):
    (folder / "input").write_text(text)
    return folder / "input"


def chain(rules):
    return "\n".join(
        ["root ::= r0", *(f'r{at} ::= "a" | "b" r{at + 1}' for at in range(rules)), f'r{rules} ::= "c"']
    )


RUN = ["run", "a", "-m", TINY, "--max-tokens", "60", "--seed", "1", "--enable-thinking=false"]
INPUTS = {
    "bytes of text": (
        10**7,
        lambda at, size: ["tokens", "--count", "-m", SMOL, "-f", saved(at, prose(size))],
    ),
    "bytes of one word": (
        10**6,
        lambda at, size: ["tokens", "--count", "-m", SMOL, "-f", saved(at, "a" * size)],
    ),
    "rows under 10,000 bans": (30, lambda at, size: banned_rows(at, size, 10_000)),
    "bans": (10_000, lambda at, size: [*RUN, "--ban-file", saved(at, "\n".join(words(size)))]),
    "enum values": (
        500,
        lambda at, size: [*RUN, "--schema-file", saved(at, json.dumps({"enum": words(size)}))],
    ),
    "grammar rules": (100, lambda at, size: [*RUN, "--grammar-file", saved(at, chain(size))]),
    "bytes to quote": (
        6000,
        lambda at, size: [*RUN, "--quote-from", " ".join(words(size))[:size]],
    ),
}


@pytest.mark.parametrize("name", INPUTS)
def test_ten_times_the_usual_input_stays_under_400_megabytes(name, tmp_path_factory):
    usual, command = INPUTS[name]
    for size in [usual, 10 * usual]:
        seconds, peak = measured(*command(tmp_path_factory.mktemp("input"), size))
        print(f"\n{size:,} {name}: {seconds:.2f} s, {peak:.0f} MiB", end="")
        assert peak * 2**20 < 400e6


def at_the_limits(rng):
    """A request with a few fields at or near their limits. A reply that would take hours is kept short."""
    near = lambda limit: rng.choice([limit, limit, limit - 1, limit // 2, limit + 1])  # noqa: E731
    tool = lambda name: {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}  # noqa: E731
    extremes = [
        lambda: {"n": near(1024)},
        lambda: {"trace": near(1000)},
        lambda: {"logprobs": True, "top_logprobs": near(100)},
        lambda: {"echo": True, "logprobs": True},
        lambda: {"stop": [word.ljust(1024, "x") for word in words(near(256))]},
        lambda: {"ban": words(near(100_000))},
        lambda: {"ban_regex": [word + "[0-9]{1,3}" for word in words(near(256))]},
        lambda: {"logit_bias": {str(token): 1 for token in range(near(512))}},
        lambda: rng.choice(
            [enum(near(5000)), {"quote_from": prose(near(64 << 10))}, {"labels": words(near(1000))}]
        ),
        lambda: {"tools": [tool(name) for name in words(near(1024))], "context_overflow": "drop_oldest"},
        lambda: {"messages": HELLO * near(10_000), "context_overflow": "drop_oldest"},
        lambda: {"messages": [{"role": "user", "content": prose(near(8_000_000))}]},
        lambda: {"unknown": [0] * near(2_000_000)},
    ]
    path = rng.choice(
        [CHAT, CHAT, COMPLETIONS, COMPLETIONS, RESPONSES, MESSAGES, "/tokenize", "/v1/inspect/score"]
    )
    body = {"messages": HELLO, "max_tokens": 12, "seed": 1, "stream": rng.random() < 0.5}
    for extreme in rng.sample(extremes, rng.randint(1, 3)):
        body |= extreme()
    if "n" not in body and rng.random() < 0.2:
        body |= {"max_tokens": 2000, "ignore_eos": True}
    if path == COMPLETIONS:
        text = body.pop("messages")[0]["content"]
        body["prompt"] = rng.choice([text, [5] * near(4000), [[5] * 100] * near(256)])
    if path == RESPONSES:
        body["input"] = body.pop("messages")
    return path, body


def test_sixteen_clients_at_the_limits_stay_within_a_gibibyte():
    def client(seed):
        rng = random.Random(seed)
        path, body = at_the_limits(rng)
        return answer(server, path, body, patience=rng.choice([None, 3, 200, 200]))[0]

    with Server("--request-memory", "512M", "--kv-memory", "64M") as server, ThreadPoolExecutor(16) as pool:
        outcomes = Counter(pool.map(client, range(320)))
        server.wait_until_idle()
        wait_until(lambda: server.metric("request_memory_used_bytes") == 0, "the budget is back")
        peak = peak_mebibytes(server.process)
        print(f"\noutcomes: {dict(outcomes)}; {peak:.0f} MiB")
        assert "panicked" not in server.log()
    assert outcomes[200] > 80
    assert not outcomes["failed"]
    assert peak < 1024
