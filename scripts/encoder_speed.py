#!/usr/bin/env python3
"""Times all-MiniLM-L6-v2 in float32 against sentence-transformers and ONNX Runtime, in alternating rounds.

All three get the same texts and threads, and tokenizing counts. The others sort by length, 32 to a batch.
"""

import argparse
import json
import re
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer

import pellucid

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 32


def with_onnx(tokenizer: Any, threads: int) -> Callable[[list[str]], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), options
    )

    def embed(texts: list[str]) -> Any:
        order, parts = sorted(range(len(texts)), key=lambda index: len(texts[index])), []
        for start in range(0, len(texts), BATCH):
            batch = [texts[index] for index in order[start : start + BATCH]]
            inputs = tokenizer(batch, padding=True, truncation=True, max_length=256, return_tensors="np")
            sums = (session.run(None, dict(inputs))[0] * inputs["attention_mask"][..., None]).sum(axis=1)
            parts.append(sums / np.linalg.norm(sums, axis=1, keepdims=True))
        return np.concatenate(parts)[np.argsort(order)]

    return embed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="SciFact's corpus.jsonl")
    parser.add_argument("--limit", type=int, default=256, help="how many abstracts")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", message=".* cut to fit")
    torch.set_num_threads(args.threads)

    abstracts = [json.loads(line)["text"] for line in args.corpus.read_text().splitlines()[: args.limit]]
    sentences = [part for text in abstracts for part in re.split(r"(?<=\.) ", text)][: 4 * args.limit]
    reference = SentenceTransformer(MODEL, device="cpu")
    engines: dict[str, Callable[[list[str]], Any]] = {
        "pellucid": pellucid.Embedder(MODEL, threads=args.threads).embed,
        "sentence-transformers": reference.encode,
        "ONNX Runtime": with_onnx(reference.tokenizer, args.threads),
    }
    for kind, texts in [("abstracts", abstracts), ("sentences", sentences)]:
        best, made = dict.fromkeys(engines, np.inf), {}
        for _ in range(args.rounds):
            for name, embed in engines.items():
                started = time.perf_counter()
                made[name] = embed(texts)
                best[name] = min(best[name], time.perf_counter() - started)
        if any(np.abs(vectors - made["pellucid"]).max() > 1e-3 for vectors in made.values()):
            raise SystemExit("the vectors differ")
        rates = ", ".join(f"{name} {len(texts) / seconds:.1f}" for name, seconds in best.items())
        print(f"{len(texts)} {kind}, texts a second in the best round: {rates}", flush=True)


if __name__ == "__main__":
    main()
