"""10,000 requests on loopback, many of them badly behaved. Nothing may be lost or leak."""

import json
import random
import subprocess
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

from harness import CHAT, COMPLETIONS, ENDLESS, HELLO, Server
from workload import mixed_requests

ROUNDS = 10
REQUESTS_PER_ROUND = 1000
CLIENTS = 24
STALLED_AT_ONCE = 8
WARM_UP_ROUNDS = 3
# A leak of 2 KB a request would pass this. It is there for the allocator's own ups and downs.
MAX_GROWTH_KB = 12_000

WRONG_VALUES = [None, -1, 1e308, "", "x", [], [[]], {}, {"a": None}, True, 2**64]


class Soak:
    def __init__(self, server):
        self.server = server
        self.stalled = deque()
        self.fields = sorted(server.post(CHAT, messages=HELLO, max_tokens=1)["pellucid"]["settings"])

    def answer(self, path, content):
        response = self.server.http.post(path, content=content)
        assert response.status_code in {200, 400, 429}, response.text
        if response.status_code != 200:
            assert response.json()["error"]["message"]
        elif response.headers["content-type"] == "text/event-stream":
            assert response.text.endswith("data: [DONE]\n\n")
            assert 'data: {"error"' not in response.text
        else:
            assert response.json()["choices"]
        return response.status_code

    def one(self, index, path, body):
        rng = random.Random(index)
        stream = rng.random() < 0.5
        payload = json.dumps({**body, "stream": stream}).encode()
        behaviours = {
            "plain": 60,
            "hang up": 15,
            "stall": 3,
            "cut body": 7,
            "wrong value": 10,
            "half sent": 5,
        }
        [behaviour] = rng.choices(list(behaviours), list(behaviours.values()))
        match behaviour:
            case "plain":
                status = self.answer(path, payload)
                assert status != 400
                return behaviour, status
            case "cut body":
                return behaviour, self.answer(path, payload[: rng.randrange(len(payload))])
            case "wrong value":
                wrong = {rng.choice(self.fields): rng.choice(WRONG_VALUES)}
                return behaviour, self.answer(path, json.dumps(body | wrong))
            case "hang up":
                with self.server.send(COMPLETIONS, prompt="a", stream=stream, **ENDLESS) as connection:
                    if stream and rng.random() < 0.7:
                        connection.recv(1)
            case "half sent":
                head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(payload)}\r\n\r\n"
                whole = head.encode() + payload
                self.server.send_bytes(whole[: rng.randrange(1, len(whole))]).close()
            case "stall":
                self.stalled.append(self.server.send(path, **body, stream=True, trace=100))
                if len(self.stalled) > STALLED_AT_ONCE:
                    self.stalled.popleft().close()
        return behaviour, None

    def resident_kb(self):
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.server.process.pid)]))


def test_every_request_is_answered_or_refused_and_nothing_leaks():
    flags = ["--kv-memory", "1M", "--context", "1024", "--max-queue", "16"]
    outcomes, memory = Counter(), []
    with Server(*flags) as server, ThreadPoolExecutor(CLIENTS) as pool:
        soak = Soak(server)
        for round_ in range(ROUNDS):
            requests = enumerate(mixed_requests(REQUESTS_PER_ROUND, round_), round_ * REQUESTS_PER_ROUND)
            outcomes.update(pool.map(lambda request: soak.one(request[0], *request[1]), requests))
            while soak.stalled:
                soak.stalled.pop().close()
            server.wait_until_idle()
            memory.append(soak.resident_kb())
        preemptions = server.metric("preemptions_total")
        print(f"\noutcomes: {dict(outcomes)}\nresident KB: {memory}\npreemptions: {preemptions:.0f}")

        # The longest prompts can all still run, so no page is lost uncounted either.
        assert server.post(COMPLETIONS, prompt=[[first] * 1000 for first in range(10, 14)])["choices"]
        assert "panicked" not in server.log()
    assert outcomes["plain", 200] > ROUNDS * REQUESTS_PER_ROUND // 4
    assert max(memory[WARM_UP_ROUNDS:]) - max(memory[:WARM_UP_ROUNDS]) < MAX_GROWTH_KB
