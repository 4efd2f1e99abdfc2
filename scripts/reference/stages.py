"""Records what transformers' and llama.cpp's samplers make of real logits, for the sampler's tests.

PELLUCID_PEER names a folder that has a shared-library build of llama.cpp in `build/`.
"""

import ctypes as c
import os
from pathlib import Path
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

TRANSFORMERS_CASES: list[dict[str, Any]] = [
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

DRY = {"dry_multiplier": 0.8, "dry_base": 1.75, "dry_allowed_length": 1, "dry_sequence_breakers": []}
LLAMA_CPP_CASES: list[dict[str, Any]] = [
    {"top_n_sigma": 1.5},
    {"min_p": 0.02},
    {"typical_p": 0.5},
    {"xtc_probability": 1, "xtc_threshold": 0.03, "top_k": 60},
    {**DRY, "top_k": 60},
    {
        **DRY,
        "top_n_sigma": 3.0,
        "top_k": 100,
        "typical_p": 0.95,
        "top_p": 0.92,
        "min_p": 0.005,
        "xtc_probability": 1,
        "xtc_threshold": 0.05,
        "temperature": 1.4,
    },
]


class TokenData(c.Structure):
    _fields_ = (("id", c.c_int32), ("logit", c.c_float), ("p", c.c_float))


class TokenDataArray(c.Structure):
    _fields_ = (
        ("data", c.POINTER(TokenData)),
        ("size", c.c_size_t),
        ("selected", c.c_int64),
        ("sorted", c.c_bool),
    )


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


def by_transformers(case: dict[str, Any], logits: torch.Tensor, prompt: torch.Tensor) -> torch.Tensor:
    return processors(case)(prompt[None], logits[None].clone())[0]


def by_llama_cpp(case: dict[str, Any], logits: torch.Tensor, prompt: torch.Tensor) -> torch.Tensor:
    """Runs llama.cpp's samplers in its default order; those that the case leaves out are off."""
    llama = c.CDLL(str(Path(os.environ["PELLUCID_PEER"]) / "build/bin/libllama.so"))

    def real(field: str, off: float) -> c.c_float:
        return c.c_float(case.get(field, off))

    zero = c.c_size_t(0)
    allowed_length = case.get("dry_allowed_length", 2)
    chain: dict[str, tuple[Any, ...]] = {
        "dry": (None, real("dry_multiplier", 0), real("dry_base", 1), allowed_length, 64, None, zero),
        "top_n_sigma": (real("top_n_sigma", -1),),
        "top_k": (case.get("top_k", 0),),
        "typical": (real("typical_p", 1), zero),
        "top_p": (real("top_p", 1), zero),
        "min_p": (real("min_p", 0), zero),
        "xtc": (real("xtc_probability", 0), real("xtc_threshold", 0.1), zero, 0),
        "temp": (real("temperature", 1),),
    }
    data = (TokenData * len(logits))(*(TokenData(*token, 0) for token in enumerate(logits.tolist())))
    array = TokenDataArray(data, len(logits), -1, False)
    for name, arguments in chain.items():
        create = getattr(llama, f"llama_sampler_init_{name}")
        create.restype = c.c_void_p
        sampler = c.c_void_p(create(*arguments))
        for token in prompt.tolist():
            llama.llama_sampler_accept(sampler, token)
        llama.llama_sampler_apply(sampler, c.byref(array))
        llama.llama_sampler_free(sampler)
    scores = torch.full_like(logits, -torch.inf)
    for token in array.data[: array.size]:
        scores[token.id] = token.logit
    return scores


def distribution(scores: torch.Tensor) -> dict[str, Any]:
    kept = scores.isfinite()
    return {
        "ids": None if kept.all() else kept.nonzero().flatten().tolist(),
        "billionths": (scores[kept].double().softmax(0) * 1e9).round().long().tolist(),
    }


def main() -> None:
    runs = [(by_transformers, "transformers", case) for case in TRANSFORMERS_CASES]
    runs += [(by_llama_cpp, "llama.cpp", case) for case in LLAMA_CPP_CASES]
    rows = []
    for name, text in PROMPTS:
        logits, prompt = record_row(name, text)
        rows.append(
            {
                "model": name,
                # Nine digits name a float32 exactly.
                "logits": [float(f"{logit:.9g}") for logit in logits.tolist()],
                "prompt": prompt.tolist(),
                "distributions": [distribution(run(case, logits, prompt)) for run, _, case in runs],
            }
        )
    EXPECTED.mkdir(exist_ok=True)
    cases = [{**case, "sampler_order": order} for _, order, case in runs]
    recording = {"transformers": tf.__version__, "cases": cases, "rows": rows}
    write_json(EXPECTED / "stages.json", recording, indent=None)


if __name__ == "__main__":
    main()
