#!/usr/bin/env python3
"""Measures what a LoRA of rank 16 on every matrix costs SmolLM2-360M.

    cargo build --release
    scripts/lora_speed.py

The adapter is random, and in 32-bit floats, as PEFT saves one. Runs with and without it take turns, and
the best of each is kept. Other flags go to `pellucid bench`.
"""

import argparse
import json
import struct
import tempfile
from pathlib import Path

import numpy as np
from compare_perplexity import ROOT, output_of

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/pellucid")
    parser.add_argument("--rounds", type=int, default=3)
    args, flags = parser.parse_known_args()

    def rates(*more: object) -> list[float]:
        report = json.loads(output_of(args.binary, "bench", "-q", "-m", MODEL, "--json", *flags, *more))
        return [report[rate] for rate in RATES]

    print("| weights | prefill | with the LoRA | time added | decode | with the LoRA | time added |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        write_adapter(Path(folder))
        for name, weights in [("BF16", []), ("Q8_0", ["--quantize", "q8_0"])]:
            rounds = [[rates(*weights), rates(*weights, "--lora", folder)] for _ in range(args.rounds)]
            cells = [
                f"{plain:.1f} | {lora:.1f} | {plain / lora - 1:.1%}"
                for plain, lora in np.max(rounds, axis=0).T
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
