"""Kills `pellucid index` at random moments, and searches while it runs."""

import json
import random
import subprocess
import time

from harness import BINARY, EMBEDDER

import pellucid

# Enough passages for several transactions.
ROWS, PARTS = 120, 5


def write_documents(path, numbers, version):
    """Rows of several passages each, every one of which names its row's version."""
    with path.open("w") as file:
        for number in numbers:
            paragraph = f"Marker {version} of {number}. " + "a b c d e f g h i j k l m n o p q r s t"
            print(json.dumps({"id": number, "text": "\n\n".join([paragraph] * PARTS)}), file=file)


def start(rows, index):
    return subprocess.Popen([BINARY, "index", rows, "-o", index, "-m", EMBEDDER, "--threads", "1", "-q"])


def results(path):
    index = pellucid.Index(path, threads=1)
    ways = ["words", "meaning", "hybrid"]
    return [index.search("marker 7 c", by=by, top=1000, rerank=False) for by in ways]


def versions(index):
    """Each document's version, from one search of every passage. It fails if one is partial or mixed."""
    found = {}
    for passage in index.search("marker", by="words", top=1000, rerank=False):
        found.setdefault(passage.document, []).append(passage.text.split()[1])
    assert all(len(parts) == PARTS and len(set(parts)) == 1 for parts in found.values()), found
    return {name: parts[0] for name, parts in found.items()}


def survive(folder, rounds):
    """Each round changes, adds and removes rows, kills the update, and runs it again.

    Returns how many kills came before the end, and how many searches saw an update half done.
    """
    draw, rows, path = random.Random(0), folder / "rows.jsonl", folder / "killed.index"
    killed = half_done = 0
    for round_ in range(rounds):
        version, fresh = f"v{round_}", folder / f"{round_}.index"
        write_documents(rows, draw.sample(range(ROWS + 20), ROWS), version)
        began = time.monotonic()
        assert start(rows, fresh).wait() == 0
        process = start(rows, path)
        time.sleep(draw.uniform(0, time.monotonic() - began))
        process.kill()
        killed += process.wait() != 0

        process = start(rows, path)
        while process.poll() is None:
            if path.exists():
                seen = list(versions(pellucid.Index(path)).values())
                half_done += 0 < seen.count(version) < ROWS
        assert process.returncode == 0
        assert results(path) == results(fresh)
        fresh.unlink()
    return killed, half_done
