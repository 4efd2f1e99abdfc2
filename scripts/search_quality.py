#!/usr/bin/env python3
"""nDCG@10 on SciFact: of one vector for each abstract, and of each way to search an index of them."""

import argparse
import json
import math
import random
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import pellucid

WAYS: dict[str, dict[str, Any]] = {
    "words": {"by": "words", "rerank": False},
    "meaning": {"by": "meaning", "rerank": False},
    "hybrid": {"by": "hybrid", "rerank": False},
    "default": {},
}
# As many as the default search reranks anyway. They nearly always come from ten documents or more.
PASSAGES = 20


def ndcg(ranked: Iterable[str], relevant: list[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    found = sum(gain for gain, name in zip(gains, dict.fromkeys(ranked), strict=False) if name in relevant)
    return found / sum(gains[: len(relevant)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with corpus.jsonl and queries.jsonl")
    parser.add_argument(
        "work", type=Path, help="a folder for the vectors and the index, which a later run reuses"
    )
    parser.add_argument("ways", nargs="*", default=["vectors", *WAYS])
    parser.add_argument("--limit", type=int, help="a sample of so many queries")
    parser.add_argument(
        "--documents", type=int, help="a corpus of their relevant ones, and others up to so many"
    )
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", message=".* cut to fit")
    corpus, queries = (
        [json.loads(line) for line in (args.data / name).read_text().splitlines()]
        for name in ["corpus.jsonl", "queries.jsonl"]
    )
    queries = random.Random(0).sample(queries, len(queries))[: args.limit]
    if args.documents:
        needed = {name for query in queries for name in query["relevant"]}
        shuffled = random.Random(0).sample(corpus, len(corpus))
        corpus = sorted(shuffled, key=lambda row: row["id"] not in needed)[: args.documents]
    args.work.mkdir(parents=True, exist_ok=True)
    embedder = pellucid.Embedder(threads=args.threads)

    def by_vectors() -> list[list[str]]:
        saved = args.work / f"{embedder.fingerprint}-{len(corpus)}-{args.limit}.f32"
        with saved.open("ab") as file:
            for start in range(file.tell() // (4 * embedder.dimensions), len(corpus), 64):
                texts = [f"{row['title']} {row['text']}" for row in corpus[start : start + 64]]
                file.write(embedder.embed(texts).tobytes())
                file.flush()
        vectors = np.fromfile(saved, np.float32).reshape(len(corpus), -1)
        cosines = embedder.embed(query["text"] for query in queries) @ vectors.T
        return [[corpus[index]["id"] for index in np.argsort(-row)[:10]] for row in cosines]

    def by_search(way: str) -> list[list[str]]:
        (args.work / "corpus.jsonl").write_text("".join(json.dumps(row) + "\n" for row in corpus))
        index = pellucid.Index(args.work / "corpus.index", embedder=embedder, threads=args.threads)
        index.update(args.work / "corpus.jsonl")
        found = (index.search(query["text"], top=PASSAGES, **WAYS[way]) for query in queries)
        return [[passage.document for passage in passages] for passages in found]

    for way in args.ways:
        rankings = by_vectors() if way == "vectors" else by_search(way)
        scores = [ndcg(ranked, query["relevant"]) for ranked, query in zip(rankings, queries, strict=True)]
        print(
            f"{way}: {np.mean(scores):.4f} over {len(queries)} queries and {len(corpus)} documents",
            flush=True,
        )


if __name__ == "__main__":
    main()
