#!/usr/bin/env python3
"""Compares real embedders' vectors and the reranker's logits with sentence-transformers' in float32.

It needs the `pellucid` package and sentence-transformers, and fails if any number is off by more than 0.0001.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

import pellucid

EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base",
]
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TOLERANCE = 1e-4
PROSE = (Path(__file__).resolve().parent.parent / "fixtures/prose.txt").read_text(encoding="utf-8")
TEXTS = [
    "",
    "Hello",
    "The quick brown fox jumps over the lazy dog.",
    "  Spaces,\ttabs\nand line ends.  ",
    "Zażółć gęślą jaźń, naïve café, İstanbul, Straße",
    "東京は日本の首都です。서울 Москва القاهرة नई दिल्ली",
    "Emoji 🙂👩‍👩‍👧, a ligature in ﬁnd, ½ and ①, and a zero\u200bwidth space",
    'fn main() { println!("{}", 3.14e-7); }',
    "x" * 150,
    PROSE[:600],
    PROSE * 2,  # Past every model's length.
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*EMBEDDERS, RERANKER])
    warnings.filterwarnings("ignore", message=".* cut to fit")
    errors = []
    for name in parser.parse_args().models:
        if name == RERANKER:
            reference = CrossEncoder(name, device="cpu", activation_fn=torch.nn.Identity())
            queries, reranker = ["What does the fox do?", PROSE], pellucid.Reranker(name)
            # An empty second text is no pair at all to transformers.
            theirs = reference.predict(
                [(query, text) for query in queries for text in TEXTS[1:]], batch_size=1
            )
            ours = np.concatenate([reranker.score(query, TEXTS[1:], logits=True) for query in queries])
        else:
            theirs = SentenceTransformer(name, device="cpu").encode(TEXTS, batch_size=1)
            ours = pellucid.Embedder(name).embed(TEXTS)
        each = np.abs(ours - theirs).reshape(len(ours), -1).max(axis=1)
        errors.append(each.max())
        print(f"{name}: largest error {each.max():.1e}, at item {each.argmax()} of {len(each)}", flush=True)
    if max(errors) > TOLERANCE:
        raise SystemExit(f"an error is over {TOLERANCE}")


if __name__ == "__main__":
    main()
