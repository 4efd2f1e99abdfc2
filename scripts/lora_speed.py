#!/usr/bin/env python3
"""Measures what a LoRA of rank 16 on every matrix costs SmolLM2-360M.

    cargo build --release
    scripts/lora_speed.py

The adapter is random, and in 32-bit floats, as PEFT saves one. Requests with and without it take turns on
one server, and the table has the medians. Other flags go to `pellucid serve`.
"""

import argparse
import json
import struct
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from harness import COMPLETIONS, Server  # noqa: E402

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
RANK, LAYERS, HIDDEN, KEYS, INNER = 16, 32, 960, 320, 2560
MODULES = {
    "self_attn.q_proj": (HIDDEN, HIDDEN),
    "self_attn.k_proj": (KEYS, HIDDEN),
    "self_attn.v_proj": (KEYS, HIDDEN),
    "self_attn.o_proj": (HIDDEN, HIDDEN),
    "mlp.gate_proj": (INNER, HIDDEN),
    "mlp.up_proj": (INNER, HIDDEN),
    "mlp.down_proj": (HIDDEN, INNER),
}
RATES = ["prefill_tokens_per_s", "decode_tokens_per_s"]
PROMPT_TOKENS, REPLY_TOKENS = 128, 48


def write_adapter(folder: Path) -> None:
    draw, header, data = np.random.default_rng(0), {}, bytearray()
    for layer in range(LAYERS):
        for module, (outputs, inputs) in MODULES.items():
            for half, shape in [("A", (RANK, inputs)), ("B", (outputs, RANK))]:
                start = len(data)
                data += draw.normal(0, 0.01, shape).astype("<f4").tobytes()
                name = f"base_model.model.model.layers.{layer}.{module}.lora_{half}.weight"
                header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "lora_alpha": RANK}))


def rates(server: Any, adapter: str, seed: int) -> list[float]:
    prompt = np.random.default_rng(seed).integers(100, 40_000, PROMPT_TOKENS).tolist()
    fields = {"adapter": adapter, "max_tokens": REPLY_TOKENS, "ignore_eos": True, "temperature": 0}
    timings = server.post(COMPLETIONS, prompt=prompt, **fields)["pellucid"]["timings"]
    return [timings[rate] for rate in RATES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/pellucid")
    parser.add_argument("--rounds", type=int, default=15)
    args, flags = parser.parse_known_args()

    print("| weights | prefill | time added | quartiles | decode | time added | quartiles |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        write_adapter(Path(folder))
        flags += ["--speculate", "off", "--lora", f"random={folder}"]
        for name in ["BF16", "Q8_0", "Q4_0"]:
            weights = [] if name == "BF16" else ["--quantize", name.lower()]
            with Server(*flags, *weights, model=MODEL, binary=args.binary) as server:
                rounds = [
                    [rates(server, it, seed) for it in ["none", "random"]] for seed in range(args.rounds)
                ]
            cells = []
            for plain, adapted in np.array(rounds).T:
                low, median, high = np.percentile(plain / adapted - 1, [25, 50, 75])
                cells.append(f"{np.median(plain):.1f} | {median:.1%} | {low:.1%} to {high:.1%}")
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
