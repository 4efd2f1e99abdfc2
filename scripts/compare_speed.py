#!/usr/bin/env python3
"""Measures speed and peak memory beside llama.cpp, and prints the table of docs/evidence.md.

    cargo build --release
    scripts/compare_speed.py PEER

PEER is a folder with llama.cpp's tools in build/bin and the models in gguf. The engines take turns, with the
same file and threads, and llama.cpp is given its best of flash attention and repacking, each on or off,
as found in a first round that does not count. Run nothing else meanwhile. With --baseline, another build of
pellucid takes its turn too.
"""

import argparse
import contextlib
import itertools
import json
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Work:
    model: str
    prompt_tokens: int = 0
    gen_tokens: int = 0
    depth: int = 0
    batch: int = 1
    kv: str = "f16"
    """Ours. llama.cpp keeps f16."""

    def __str__(self) -> str:
        name = f"prefill {self.prompt_tokens}" if self.prompt_tokens else "decode"
        name += f" at depth {self.depth:,}" if self.depth else ""
        name += f", {self.batch} sequences" if self.batch > 1 else ""
        return f"{name}, {self.model}" + (f", `--kv {self.kv}`" if self.kv != "f16" else "")


MODELS = [
    "smollm2-360m-BF16",
    "smollm2-360m-Q8_0",
    "smollm2-360m-Q4_0",
    "random-1b-Q4_K_M",
    "random-1b-IQ4_XS",
    "random-hybrid-Q4_K_M",
    "random-moe-Q4_K_M",
]
WORK = [
    *(Work(model, gen_tokens=64) for model in MODELS),
    *(Work(model, prompt_tokens=512) for model in MODELS),
    Work("smollm2-360m-Q8_0", gen_tokens=32, batch=16),
    Work("smollm2-135m-Q8_0", gen_tokens=64, depth=4096),
    Work("smollm2-135m-Q8_0", gen_tokens=64, depth=4096, kv="q8_0"),
    Work("smollm2-135m-Q8_0", prompt_tokens=256, depth=4096),
]


@dataclass(frozen=True)
class Run:
    tokens_per_s: float
    peak_mib: float


def execute(*command: object) -> tuple[str, float]:
    """A command's output, and its peak resident memory in MiB."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{command[0]} failed:\n{errors.read().decode(errors='replace')[-2000:]}")
        return output.read().decode(), usage.ru_maxrss / 1024


def ours(work: Work, args: argparse.Namespace, binary: Path) -> Run:
    output, peak = execute(
        *(binary, "bench", "--json", "--no-limits", "--repeat", 1, "--threads", args.threads),
        *("-m", args.peer / "gguf" / f"{work.model}.gguf", "--depth", work.depth, "--batch", work.batch),
        *("--prompt-tokens", work.prompt_tokens, "--gen-tokens", work.gen_tokens, "--kv", work.kv),
    )
    speeds = json.loads(output)
    return Run(speeds["prefill_tokens_per_s" if work.prompt_tokens else "decode_tokens_per_s"], peak)


def theirs(work: Work, args: argparse.Namespace, flash: str, repack: bool) -> Run:
    tools = args.peer / "build/bin"
    common = ("-m", args.peer / "gguf" / f"{work.model}.gguf", "-t", args.threads, "-fa", flash)
    if work.batch > 1:
        sizes = ("-npp", 1, "-ntg", work.gen_tokens, "-npl", work.batch, "-c", 256 * work.batch)
        rest = ("--repack" if repack else "--no-repack", "--output-format", "jsonl")
        output, peak = execute(tools / "llama-batched-bench", *common, *sizes, *rest)
        return Run(json.loads(output[output.index("{") :].splitlines()[0])["speed_tg"], peak)
    sizes = ("-p", work.prompt_tokens, "-n", work.gen_tokens, "-d", work.depth, "-r", 1)
    output, peak = execute(tools / "llama-bench", *common, *sizes, "--repack", int(repack), "-o", "json")
    return Run(json.loads(output)[0]["avg_ts"], peak)


def median(runs: list[Run]) -> Run:
    return Run(statistics.median(r.tokens_per_s for r in runs), statistics.median(r.peak_mib for r in runs))


def compare(work: Work, args: argparse.Namespace) -> str:
    settings = itertools.product(["on", "off"], [True] if work.model.endswith("BF16") else [True, False])
    best = max(settings, key=lambda setting: theirs(work, args, *setting).tokens_per_s)
    our_runs: list[Run] = []
    better: list[Run] = []
    earlier: list[Run] = []
    for _ in range(args.rounds):
        our_runs.append(ours(work, args, args.binary))
        # An earlier release may not run this work.
        with contextlib.suppress(SystemExit):
            earlier += [ours(work, args, args.baseline)] if args.baseline else []
        better.append(theirs(work, args, *best))
    ratios = [a.tokens_per_s / b.tokens_per_s for a, b in zip(our_runs, better, strict=True)]
    us, them = median(our_runs), median(better)
    return (
        f"| {work} | {us.tokens_per_s:,.1f} | {them.tokens_per_s:,.1f} "
        f"| **{us.tokens_per_s / them.tokens_per_s:.2f}** | {min(ratios):.2f} to {max(ratios):.2f} "
        f"| {us.peak_mib:,.0f} / {them.peak_mib:,.0f} | {best[0]}, {'on' if best[1] else 'off'} "
        f"| {f'{us.tokens_per_s / median(earlier).tokens_per_s:.2f}' if earlier else ''} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/pellucid")
    parser.add_argument("--baseline", type=Path, help="the binary of an earlier release")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="measure the rows whose name matches this pattern")
    args = parser.parse_args()
    print("| work | pellucid, tokens/s | llama.cpp | ratio | by round | peak MiB, ours / theirs", end=" ")
    print("| flash attention, repacking | to the baseline |\n|---|--:|--:|--:|--:|--:|---|--:|")
    for work in WORK:
        if re.search(args.only, str(work)):
            print(compare(work, args), flush=True)


if __name__ == "__main__":
    main()
