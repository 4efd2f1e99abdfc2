#!/usr/bin/env python3
"""How often `ask` answers, declines, cites and is right, on XQuAD's articles with some paragraphs left out.

All the articles are in the index. In order of name, the even ones' questions are for choosing thresholds, and
the odd ones' for reporting. An answer or a quote "holds" the known answer if it has its words in a row,
without case, punctuation or articles.
"""

import argparse
import json
import random
import re
from pathlib import Path
from typing import Any

import numpy as np

import pellucid


def words(text: str) -> str:
    kept = [word for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the")]
    return f" {' '.join(kept)} "


def auc(rows: list[dict[str, Any]], measure: str) -> float:
    """The chance that a right answer has more of it than a wrong one."""
    right, wrong = (
        np.array([row[measure] for row in rows if row["right"] == side]) for side in (True, False)
    )
    return float(np.mean((np.sign(right[:, None] - wrong) + 1) / 2))


def share(rows: list[dict[str, Any]], key: str) -> str:
    count = sum(row[key] for row in rows)
    return f"{count} of {len(rows)} ({count / max(len(rows), 1):.1%})"


def questions_of(data: Path, half: str) -> list[dict[str, Any]]:
    questions = [json.loads(line) for line in (data / "questions.jsonl").read_text().splitlines()]
    names = sorted(path.name for path in (data / "documents").iterdir())
    # A question with no answer names no article, but stands among that article's.
    article = None
    for question in questions:
        article = question["article"] = question.get("document", article)
    chosen = [it for it in questions if names.index(it["article"]) % 2 == (half == "report")]
    return random.Random(0).sample(chosen, len(chosen))


def judged(question: dict[str, Any], answer: pellucid.Answer[Any], documents: Path) -> dict[str, Any]:
    known = words(question["answer"]) if question["answer"] else None
    logprobs = [it.logprob for it in answer.reply.choices[0].logprobs or []] if answer.reply else []
    texts = [(documents / it.document).read_text(encoding="utf-8") for it in answer.citations]
    return {
        **question,
        "said": answer.answer,
        "answered": answer.answer is not None,
        "declined": answer.answer is None,
        "relevance": answer.relevance,
        "quotes": [it.quote for it in answer.citations],
        "exact": all(
            text[it.start : it.end] == it.quote for text, it in zip(texts, answer.citations, strict=True)
        ),
        "cited": bool(known and any(known in words(it.quote) for it in answer.citations[:2])),
        "right": bool(known and known in words(answer.answer or "")),
        "support": answer.support,
        "weak": answer.weak,
        "mean_logprob": float(np.mean(np.array(logprobs or [0.0]))),
    }


def print_thresholds(index: pellucid.Index, model: pellucid.Model, questions: list[dict[str, Any]]) -> None:
    """Relevance is known before the model runs, so this declines everything."""
    answers: list[pellucid.Answer[Any]] = [
        index.ask(model, question["question"], decline_below=1) for question in questions
    ]
    scores = np.array([answer.relevance for answer in answers])
    answerable = np.array([bool(question["answer"]) for question in questions])
    print(f"| decline below | answered, of {answerable.sum()} | declined, of {(~answerable).sum()} |")
    for threshold in [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]:
        declined = scores < threshold
        print(f"| {threshold} | {1 - declined[answerable].mean():.1%} | {declined[~answerable].mean():.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with documents/ and questions.jsonl")
    parser.add_argument("rows", type=Path, help="JSON Lines of the results, from which a later run goes on")
    parser.add_argument("--model")
    parser.add_argument("--quantize")
    parser.add_argument("--half", choices=["choose", "report"], default="report")
    parser.add_argument("--thresholds", action="store_true", help="only show what each threshold declines")
    parser.add_argument("--limit", type=int, help="a sample of so many questions")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    documents = args.data / "documents"
    index = pellucid.Index(args.rows.with_name("qa.index"), threads=args.threads)
    index.update(documents)
    model = pellucid.Model(args.model, quantize=args.quantize, threads=args.threads)
    if args.thresholds:
        return print_thresholds(index, model, questions_of(args.data, args.half)[: args.limit])
    with args.rows.open("a") as file:
        for question in questions_of(args.data, args.half)[
            len(args.rows.read_text().splitlines()) : args.limit
        ]:
            answer: pellucid.Answer[Any] = index.ask(model, question["question"], logprobs=True)
            print(json.dumps(judged(question, answer, documents)), file=file, flush=True)

    rows = [json.loads(line) for line in args.rows.read_text().splitlines()]
    answerable, answered = [row for row in rows if row["answer"]], [row for row in rows if row["answered"]]
    both = [row for row in answerable if row["answered"]]
    print("answerable questions answered:", share(answerable, "answered"))
    print("other questions declined:", share([row for row in rows if not row["answer"]], "declined"))
    print("of the answerable and answered, the first two citations hold the answer:", share(both, "cited"))
    print("and the answer does:", share(both, "right"))
    print("answers whose quotes are all exact:", share(answered, "exact"))
    print("right answers flagged as weak:", share([row for row in answered if row["right"]], "weak"))
    print("wrong answers flagged as weak:", share([row for row in answered if not row["right"]], "weak"))
    print(f"AUC: support {auc(answered, 'support'):.3f}, mean logprob {auc(answered, 'mean_logprob'):.3f}")


if __name__ == "__main__":
    main()
