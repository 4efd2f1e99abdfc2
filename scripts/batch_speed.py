#!/usr/bin/env python3
"""Times `batch` on the example job against the same rows one by one, each in a fresh process with no cache.

Loading the model is left out on both sides, and the two must give the same text.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SUPPORT = ROOT / "examples/support"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary",
        default=os.environ.get("PELLUCID_BIN", ROOT / "target/release/pellucid"),
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, default=104)
    args = parser.parse_args()

    def batch(lines: list[str]) -> tuple[float, list[Any]]:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "out.jsonl"
            job = [
                "--template-file",
                f"{SUPPORT}/prompt.jinja",
                "--schema-file",
                f"{SUPPORT}/schema.json",
            ]
            flags = ["-m", args.model, "--preset", "extract", "--no-store", "--json"]
            command = [args.binary, "batch", "-", "-o", output, *job, *flags]
            ran = subprocess.run(
                command,
                input="\n".join(lines),
                stdout=subprocess.PIPE,
                text=True,
                check=True,
            )
            rows = output.read_text().splitlines()
            return json.loads(ran.stdout)["seconds"], [json.loads(row)["output"] for row in rows]

    lines = (SUPPORT / "test-set.jsonl").read_text().splitlines()[: args.rows]
    together, outputs = batch(lines)
    singles = [batch([line]) for line in lines]
    if outputs != [output for _, [output] in singles]:
        raise SystemExit("the outputs differ")
    alone = sum(seconds for seconds, _ in singles)
    print(f"{len(lines)} rows: {together:.1f} s as a batch, {alone:.1f} s one by one")
    print(f"the batch is {alone / together:.1f} times as fast")


if __name__ == "__main__":
    main()
