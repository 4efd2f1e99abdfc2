#!/usr/bin/env python3
"""Checks that quantized models have llama.cpp's perplexity, on exactly the tokens that it scored.

    cargo build --release
    scripts/compare_perplexity.py PEER TEXT

PEER is a folder with llama.cpp's tools in build/bin and the models in gguf. As in llama-perplexity, the text
is cut into chunks and the second half of each is scored. Exits with 1 if any file differs by 1% or more.
"""

import argparse
import json
import math
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TYPES = ["Q8_0", "Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K"]
CHUNK = 512


def output_of(*command: object) -> str:
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, errors="replace", check=True
    )
    return done.stdout + done.stderr


def theirs(
    model: Path, args: argparse.Namespace, scratch: Path, *flags: str
) -> tuple[float, list[tuple[int, ...]]]:
    """llama.cpp's perplexity, and the token ids of each chunk, which head its file of logits."""
    logits = scratch / "logits"
    output = output_of(
        *(args.peer / "build/bin/llama-perplexity", "-m", model, "-f", args.text),
        *("-c", CHUNK, "--chunks", args.chunks, "--save-all-logits", logits, *flags),
    )
    found = re.search(r"PPL = ([\d.]+)", output)
    if not found:
        raise SystemExit(f"llama-perplexity gave no perplexity:\n{output[-2000:]}")
    with logits.open("rb") as file:
        _magic, length, _vocab, count = struct.unpack("<8s3i", file.read(20))
        return float(found[1]), [struct.unpack(f"<{length}i", file.read(4 * length)) for _ in range(count)]


def ours(model: Path, chunks: list[tuple[int, ...]], binary: Path, scratch: Path, *flags: str) -> float:
    logprobs: list[float] = []
    for chunk in chunks:
        (scratch / "ids").write_text(json.dumps(chunk))
        score = json.loads(
            output_of(binary, "score", "-m", model, "--ids", scratch / "ids", "--json", *flags)
        )
        logprobs += [token["logprob"] for token in score["tokens"][CHUNK // 2 + 1 :]]
    return math.exp(-math.fsum(logprobs) / len(logprobs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/pellucid")
    parser.add_argument("--chunks", type=int, default=20)
    parser.add_argument("--model", default="smollm2-135m", help="the start of the files' names")
    parser.add_argument("--types", nargs="+", default=TYPES)
    parser.add_argument("--kv", help="compare this precision of keys and values with our own f16 instead")
    args = parser.parse_args()
    print(f"| file | pellucid | {'f16' if args.kv else 'llama.cpp'} | difference |\n|---|--:|--:|--:|")
    worst = 0.0
    for kind in args.types:
        model = args.peer / "gguf" / f"{args.model}-{kind}.gguf"
        with tempfile.TemporaryDirectory() as scratch:
            expected, chunks = theirs(model, args, Path(scratch))
            found = ours(model, chunks, args.binary, Path(scratch))
            if args.kv:
                expected, found = found, ours(model, chunks, args.binary, Path(scratch), "--kv", args.kv)
        print(f"| {kind} | {found:.3f} | {expected:.3f} | {found / expected - 1:+.2%} |", flush=True)
        worst = max(worst, abs(found / expected - 1))
    return int(worst >= 0.01)


if __name__ == "__main__":
    sys.exit(main())
