#!/usr/bin/env python3
"""Makes the example control vector, and measures what it does here and in llama.cpp.

    cargo build --release
    scripts/steering_evidence.py PEER TEXT

The score is the log-probability of " good" minus that of " bad", after prompts that the vector was not made
from. PEER and TEXT are as for compare_perplexity.py. Exits with 1 if the perplexities differ by 1% or more.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from compare_perplexity import ROOT, ours, output_of, theirs

sys.path.insert(0, str(ROOT / "tests"))
from harness import Server

SUBJECTS = [
    *(
        "The meeting",
        "The coffee",
        "Our hotel room",
        "The lecture",
        "My commute",
        "The harvest",
        "Her singing",
    ),
    *("The new software", "The match", "His driving", "The soup", "The phone's battery", "The exam"),
    *(
        "The road",
        "Last quarter",
        "The haircut",
        "The landlord's answer",
        "The signal",
        "My sleep",
        "The paint",
    ),
]
SCALES = [-1.0, -0.5, 0.0, 0.5, 1.0]


def scores(model: Path, vector: Path, binary: Path) -> dict[float, list[float]]:
    with Server("--vector", f"v={vector}", model=model, binary=binary) as server:

        def logprob(text: str, scale: float) -> float:
            return float(
                server.post("/v1/inspect/score", prompt=text, steer={"v": scale})["tokens"][-1]["logprob"]
            )

        return {
            scale: [
                logprob(f"{it} was very good", scale) - logprob(f"{it} was very bad", scale)
                for it in SUBJECTS
            ]
            for scale in SCALES
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/pellucid")
    parser.add_argument("--chunks", type=int, default=4)
    args = parser.parse_args()
    model, examples = args.peer / "gguf/smollm2-135m-F16.gguf", ROOT / "examples/steering"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        vector, sides = (
            scratch / "v.gguf",
            ["--positive", examples / "cheerful.txt", "--negative", examples / "gloomy.txt"],
        )
        made = json.loads(output_of(args.binary, "vector", "-m", model, *sides, "-o", vector, "--json"))
        print(f"layers {made['layers']}\n\n| scale | mean score | prompts moved that way |\n|--:|--:|--:|")
        found = scores(model, vector, args.binary)
        for scale, values in found.items():
            moved = sum((value - plain) * scale > 0 for value, plain in zip(values, found[0.0], strict=True))
            print(f"| {scale} | {statistics.mean(values):+.2f} | {moved} of {len(values)} |")

        print("\n| scale | pellucid | llama.cpp | difference |\n|--:|--:|--:|--:|")
        worst = 0.0
        for scale in [0, 2]:
            expected, chunks = theirs(model, args, scratch, "--control-vector-scaled", f"{vector}:{scale}")
            own = ours(model, chunks, args.binary, scratch, "--steer", f"{vector}:{scale}")
            print(f"| {scale} | {own:.3f} | {expected:.3f} | {own / expected - 1:+.2%} |", flush=True)
            worst = max(worst, abs(own / expected - 1))
    return int(worst >= 0.01)


if __name__ == "__main__":
    sys.exit(main())
