"""Records what transformers' logits processors make of real logits, for the sampler's tests."""

from typing import Any

import torch
import transformers as tf
from common import EXPECTED, write_json

PROMPTS = [
    ("openai-community/gpt2", "The cat sat on the mat. The dog sat on the"),
    ("HuggingFaceTB/SmolLM2-135M-Instruct", "The capital of France is"),
    ("HuggingFaceTB/SmolLM2-135M-Instruct", "Once upon a time, in a small town, there was a"),
]
HEAD = 200
ROW = 1200

CASES: list[dict[str, Any]] = [
    {},
    {"temperature": 0.3},
    {"temperature": 1.7},
    {"top_k": 40},
    {"top_p": 0.5},
    {"top_p": 0.95},
    {"min_p": 0.02},
    {"typical_p": 0.2},
    {"typical_p": 0.9},
    {"repetition_penalty": 1.05},
    {"logit_bias": {"3": 9.5, "600": -2.25}},
    {"temperature": 0.7, "top_k": 20, "top_p": 0.8},
    {"temperature": 1.5, "top_p": 0.9, "typical_p": 0.6},
    {
        "logit_bias": {"3": 9.5},
        "repetition_penalty": 1.3,
        "temperature": 1.2,
        "top_k": 100,
        "top_p": 0.92,
        "min_p": 0.01,
        "typical_p": 0.85,
    },
]


def record_row(name: str, prompt: str) -> tuple[torch.Tensor, torch.Tensor]:
    """A model's logits and prompt over a smaller vocabulary: the head, the prompt and an even spread."""
    ids = tf.AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt").input_ids
    model = tf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        logits = model(ids).logits[0, -1]
    spread = torch.linspace(0, len(logits) - 1, ROW - HEAD).long()
    kept = torch.cat([logits.topk(HEAD).indices, ids[0], spread]).unique()
    return logits[kept], torch.searchsorted(kept, ids[0])


def processors(case: dict[str, Any]) -> tf.LogitsProcessorList:
    """The processors that `generate` itself lines up for these settings."""
    settings = {"top_k": 0, **case}
    if bias := settings.pop("logit_bias", None):
        settings["sequence_bias"] = [[[int(token)], value] for token, value in bias.items()]
    model = tf.GPT2LMHeadModel(tf.GPT2Config(n_layer=1, n_head=1, n_embd=4))
    config = tf.GenerationConfig(do_sample=True, num_beams=1, **settings)
    model._prepare_special_tokens(config, device="cpu")
    return model._get_logits_processor(config, input_ids_seq_length=1, device="cpu")


def distribution(case: dict[str, Any], logits: torch.Tensor, prompt: torch.Tensor) -> dict[str, Any]:
    scores = processors(case)(prompt[None], logits[None].clone())[0]
    kept = scores.isfinite()
    return {
        "ids": None if kept.all() else kept.nonzero().flatten().tolist(),
        "billionths": (scores[kept].double().softmax(0) * 1e9).round().long().tolist(),
    }


def main() -> None:
    rows = []
    for name, text in PROMPTS:
        logits, prompt = record_row(name, text)
        rows.append(
            {
                "model": name,
                # Nine digits name a float32 exactly.
                "logits": [float(f"{logit:.9g}") for logit in logits.tolist()],
                "prompt": prompt.tolist(),
                "distributions": [distribution(case, logits, prompt) for case in CASES],
            }
        )
    EXPECTED.mkdir(exist_ok=True)
    recording = {"transformers": tf.__version__, "cases": CASES, "rows": rows}
    write_json(EXPECTED / "stages.json", recording, indent=None)


if __name__ == "__main__":
    main()
