#!/usr/bin/env python3
"""Measures how often `why` names the sentence that holds an answer, and what ruling out in groups saves.

    cargo build --release
    scripts/why_evidence.py answers QA
    scripts/why_evidence.py long

QA is a folder with questions.jsonl and documents/. `answers` gives each question its whole document, and its
known answer as the reply. `long` makes prompts of 100 sentences, and compares with `exhaustive`. It counts
tokens on a server with nothing cached. Five prompts differ only in their question, so that the exhaustive
runs can share their work. Other flags go to `pellucid serve`.
"""

import argparse
import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from harness import Server  # noqa: E402

# As `ask` puts it. A known answer is a few words, which a model would not reply with unasked.
BRIEFLY = "Answer the question briefly, using only the text above.\nQuestion: "
THINGS = ["boat", "lamp", "clock", "chair", "kite", "drum", "vase", "rug", "bell", "map", "cart"]
OWNERS = ["Ann", "Ben", "Cleo", "Dan", "Eve", "Finn", "Gus", "Hana", "Ivo"]


def why(server: Any, prompt: str, reply: str, **more: Any) -> Any:
    body = {"prompt": prompt, "reply": reply, "temperature": 0, "max_tokens": 1, **more}
    return server.http.post("/v1/inspect/why", json=body, timeout=None).raise_for_status().json()


def strongest(answer: Any, end: int) -> Any:
    """Among the parts that end by the character `end`."""
    parts = [part for part in answer["parts"] if part["end"] <= end and part["effect"] is not None]
    return max(parts, key=lambda part: part["effect"])


def answers(server: Any, args: argparse.Namespace) -> None:
    rows = [json.loads(line) for line in (args.qa / "questions.jsonl").read_text().splitlines()]
    by_size = sorted((args.qa / "documents").iterdir(), key=lambda path: path.stat().st_size)
    documents, draw = {path.name for path in by_size[: args.documents]}, random.Random(0)
    rows = [row for row in rows if row["answer"] and row["document"] in documents]
    # One document's questions share its prefixes.
    rows = sorted(draw.sample(rows, min(args.limit or 100, len(rows))), key=lambda row: row["document"])
    has_text = has_place = 0
    for number, row in enumerate(rows, 1):
        text = (args.qa / "documents" / row["document"]).read_text().rstrip()
        part = strongest(why(server, f"{text}\n\n{BRIEFLY}{row['question']}", row["answer"]), len(text))
        has_text += row["answer"] in part["text"]
        has_place += part["start"] <= row["offset"] < part["end"]
        print(f"{number} questions: {has_text} hold the answer, {has_place} at its marked place", flush=True)


def long(server: Any, start: Callable[[], Any], args: argparse.Namespace) -> None:
    print("| asked about | strongest | tokens | share of rescoring | same as exhaustive |")
    print("|--:|--:|--:|--:|---|")
    count = args.limit or 10
    for seed in sorted(range(count), key=lambda seed: seed % 2):
        draw = random.Random(seed % 2)
        facts = [(owner, thing, draw.randrange(10, 100)) for owner in OWNERS for thing in THINGS]
        draw.shuffle(facts)
        asked = (2 * seed + 1) * len(facts) // (2 * count)
        owner, thing, price = facts[asked]
        text = " ".join(f"{owner}'s {thing} costs {price}." for owner, thing, price in facts)
        prompt = f"{text} What does {owner}'s {thing} cost?"
        reply = {"reply": f"{owner}'s {thing} costs {price}.", "span": str(price)}
        with start() as cold:
            quick, computed = why(cold, prompt, **reply), cold.metric("computed_tokens_total")
        rescoring = len(quick["parts"]) * server.post("/tokenize", prompt=prompt, chat=True)["count"]
        found, same = strongest(quick, len(text)), "not run"
        if not args.no_exhaustive:
            same = str(found == strongest(why(server, prompt, **reply, exhaustive=True), len(text)))
        cells = [asked, quick["parts"].index(found), int(computed), f"{computed / rescoring:.1%}", same]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["answers", "long"])
    parser.add_argument("qa", type=Path, nargs="?")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/pellucid")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--limit", type=int, help="100 questions or 10 prompts by default")
    parser.add_argument("--documents", type=int, help="draw the questions from only this many, the shortest")
    parser.add_argument("--no-exhaustive", action="store_true", help="leave out that comparison")
    args, flags = parser.parse_known_args()

    def start() -> Any:
        return Server("--kv-memory", "6G", *flags, model=args.model, binary=args.binary)

    with start() as server:
        if args.what == "answers":
            answers(server, args)
        else:
            long(server, start, args)


if __name__ == "__main__":
    main()
