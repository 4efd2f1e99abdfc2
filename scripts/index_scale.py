#!/usr/bin/env python3
"""Indexing's peak memory as the index grows, and the time of a search before reranking. Linux only.

Each passage is a few words that follow one another in SciFact, so words have their natural frequencies. With
`--embedder`, a shallow model of the same width gives an index of the same size in far less time.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import pellucid

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with SciFact's corpus.jsonl and queries.jsonl")
    parser.add_argument("work", type=Path, help="a folder for the rows and the indexes")
    parser.add_argument("--binary", default=os.environ.get("PELLUCID_BIN", ROOT / "target/release/pellucid"))
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--limit", type=int, default=100_000, help="how many passages")
    parser.add_argument("--words", type=int, default=60, help="how many in a passage")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    corpus, queries = (
        [json.loads(line)["text"] for line in (args.data / name).read_text().splitlines()]
        for name in ["corpus.jsonl", "queries.jsonl"]
    )
    words, draw = " ".join(corpus).split(), random.Random(0)
    args.work.mkdir(parents=True, exist_ok=True)

    for count in [args.limit // 10, args.limit]:
        rows, path = args.work / f"{count}.jsonl", args.work / f"{count}.index"
        with rows.open("w") as file:
            for number in range(count):
                start = draw.randrange(len(words) - args.words)
                print(
                    json.dumps({"id": number, "text": " ".join(words[start : start + args.words])}), file=file
                )
        command = [
            args.binary,
            "index",
            rows,
            "-o",
            path,
            "-m",
            args.embedder,
            "--threads",
            str(args.threads),
        ]
        process, peak = subprocess.Popen(command), 0
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
            time.sleep(0.05)
        if process.returncode:
            raise SystemExit("indexing failed")
        print(
            f"{count} rows: peak memory {peak / 1024:.0f} MiB, file {path.stat().st_size / 2**20:.0f} MiB",
            flush=True,
        )

    index = pellucid.Index(path, threads=args.threads)
    ways: list[Any] = ["words", "meaning", "hybrid"]
    for by in ways:
        times = []
        for query in queries[:31]:
            started = time.perf_counter()
            index.search(query, by=by, rerank=False)
            times.append(1e3 * (time.perf_counter() - started))
        # The first may load the embedder.
        print(
            f"by {by}: median {statistics.median(times[1:]):.0f} ms, slowest {max(times[1:]):.0f} ms",
            flush=True,
        )


if __name__ == "__main__":
    main()
