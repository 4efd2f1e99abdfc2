#!/usr/bin/env python3
"""Checks that lm-evaluation-harness scores a running server as it scores transformers in float32.

    pip install 'lm-eval[api,hf]==0.4.13'
    pellucid serve -m HuggingFaceTB/SmolLM2-135M-Instruct --kv f32 &
    scripts/lm_eval_parity.py TASKS

TASKS is a folder with arc-easy.jsonl (query, choices, gold) and lambada.jsonl (context, continuation).
Exits with 1 if the two back ends differ by more than one item on a task.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import lm_eval
from lm_eval.tasks import TaskManager

TASKS: dict[str, dict[str, Any]] = {
    "arc-easy": {
        "output_type": "multiple_choice",
        "doc_to_text": "{{query}}\nAnswer:",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
    },
    "lambada": {
        "output_type": "loglikelihood",
        "doc_to_text": "{{context}}",
        "doc_to_target": " {{continuation}}",
    },
}


def evaluate(backend: str, options: dict[str, Any], folder: Path, limit: int | None) -> dict[str, Any]:
    """Each task's samples, in the order of its file."""
    tasks = [
        {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": str(folder / f"{name}.jsonl")}},
            "test_split": "test",
            "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
            **task,
        }
        for name, task in TASKS.items()
    ]
    results = lm_eval.simple_evaluate(
        model=backend,
        model_args=options,
        tasks=tasks,
        task_manager=TaskManager(include_defaults=False),
        batch_size=8,
        device="cpu",
        limit=limit,
        bootstrap_iters=0,
    )
    return {name: sorted(samples, key=lambda s: s["doc_id"]) for name, samples in results["samples"].items()}


def loglikelihoods(samples: list[dict[str, Any]]) -> list[float]:
    return [answer[0] for sample in samples for answer in sample["filtered_resps"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="the server's model")
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    parser.add_argument("--limit", type=int, help="items of each task")
    args = parser.parse_args()

    served = {
        "model": args.model,
        "base_url": f"{args.url}/v1/completions",
        "tokenizer_backend": "huggingface",
    }
    ours = evaluate("local-completions", served, args.tasks, args.limit)
    theirs = evaluate("hf", {"pretrained": args.model, "dtype": "float32"}, args.tasks, args.limit)

    agree = True
    for name in TASKS:
        right = [int(sum(sample["acc"] for sample in samples[name])) for samples in (ours, theirs)]
        pairs = zip(loglikelihoods(ours[name]), loglikelihoods(theirs[name]), strict=True)
        gap = max(abs(one - other) for one, other in pairs)
        print(
            f"{name}: pellucid {right[0]}, transformers {right[1]} of {len(ours[name])}; "
            f"log-likelihoods differ by at most {gap:.5f}"
        )
        agree &= abs(right[0] - right[1]) <= 1
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
