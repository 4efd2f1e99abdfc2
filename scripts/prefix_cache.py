#!/usr/bin/env python3
"""Measures how much a repeated prefix cuts the time to the first token, on a running server.

    pellucid serve &
    scripts/prefix_cache.py

Each trial sends a new prefix with one question, and then the same prefix with another. The time is the
client's, from sending to the first chunk. Exits with 1 if the median gain is under --at-least.
"""

import argparse
import json
import random
import statistics
import sys
import time
import urllib.request
from http.client import HTTPResponse
from pathlib import Path

PROSE = Path(__file__).resolve().parent.parent / "fixtures/prose.txt"
QUESTIONS = ["\n\nWhat is this text about?", "\n\nWho might have written it?"]


def post(url: str, **body: object) -> HTTPResponse:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    response: HTTPResponse = direct.open(url, json.dumps(body).encode())
    return response


def tokenize(url: str, text: str) -> list[int]:
    with post(f"{url}/tokenize", prompt=text) as response:
        return list(json.load(response)["tokens"])


def first_token(url: str, prompt: list[int]) -> tuple[float, int]:
    """The seconds to the first chunk, and how many tokens came from the cache."""
    options = {"max_tokens": 1, "temperature": 0, "stream": True, "stream_options": {"include_usage": True}}
    start = time.perf_counter()
    with post(f"{url}/v1/completions", prompt=prompt, **options) as response:
        chunks = [(time.perf_counter(), line) for line in response if line.startswith(b"data: {")]
    usage = json.loads(chunks[-1][1].removeprefix(b"data: "))["usage"]
    return chunks[0][0] - start, usage["prompt_tokens_details"]["cached_tokens"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    parser.add_argument("--tokens", type=int, default=2000, help="the length of the prefix")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--at-least", type=float, default=20)
    args = parser.parse_args()

    prose = tokenize(args.url, PROSE.read_text())
    gains = []
    for _ in range(args.repeat):
        # Unseeded, so that the server cannot have seen it in an earlier run.
        prefix = random.choices(prose, k=args.tokens)
        (cold, _), (warm, cached) = (first_token(args.url, prefix + tokenize(args.url, q)) for q in QUESTIONS)
        gains.append(cold / warm)
        print(
            f"cold {cold * 1e3:.0f} ms, warm {warm * 1e3:.0f} ms with {cached} cached: {gains[-1]:.1f} times"
        )
    print(f"median: {statistics.median(gains):.1f} times")
    return int(statistics.median(gains) < args.at_least)


if __name__ == "__main__":
    sys.exit(main())
