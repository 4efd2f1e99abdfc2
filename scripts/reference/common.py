"""What the scripts that make fixtures share."""

import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
MODELS = FIXTURES / "models"
EXPECTED = FIXTURES / "expected"
PROSE = (FIXTURES / "prose.txt").read_text(encoding="utf-8")


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    path.write_text(json.dumps(value, indent=indent, ensure_ascii=False) + "\n", encoding="utf-8")


def train_tokenizer(size: int, special: list[str]) -> Tokenizer:
    """A byte-level BPE with GPT-2's pre-tokenizer, whose first ids are the special tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([PROSE], trainer)
    assert tokenizer.get_vocab_size() == size
    return tokenizer


@torch.no_grad()
def randomize(model: torch.nn.Module, seed: int, logit_spread: float) -> None:
    """Gives every parameter values that matter.

    transformers starts norms at one, biases at zero and matrices so small that attention is
    uniform, which would hide a wrong position, window or scale.
    """
    generator = torch.Generator().manual_seed(seed)
    head = model.get_output_embeddings().weight
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if name.endswith("bias"):
            values = 0.3 * noise
        elif name.endswith("A_log"):
            # From heads that forget within a few tokens to heads that keep hundreds.
            values = torch.linspace(-5, 0, len(parameter))
        elif name.endswith("linear_attn.out_proj.weight"):
            # Its input is normalized however small it is, which magnifies any rounding before it.
            values = noise * 0.2 / parameter.shape[-1] ** 0.5
        elif name.endswith("mlp.experts.down_proj") and "qwen3_5" in model.config.model_type:
            # Rounding can tip a choice between experts, and a state carries that to every later token.
            values = noise * 0.3 / parameter.shape[-1] ** 0.5
        elif name.endswith("sinks"):
            values = 2 + noise
        elif name.endswith(("q_norm.weight", "k_norm.weight")) and "gemma4" in model.config.model_type:
            # It has no other scale on its scores.
            values = 0.5 + 0.1 * noise
        elif name.endswith("mlp.experts.gate_up_proj") and model.config.model_type == "gpt_oss":
            # Large enough to be clamped at times.
            values = noise * 3 / parameter.shape[1] ** 0.5
        elif name.endswith("mlp.experts.down_proj") and model.config.model_type == "gpt_oss":
            values = noise * 0.3 / parameter.shape[1] ** 0.5
        elif parameter.ndim == 1:
            # Gemma stores a norm's weight less one; its starting value says which kind this is.
            values = parameter + 0.25 * noise
        elif parameter is head or any(table in name for table in ("embed_tokens", "wte", "wpe")):
            values = noise * logit_spread / parameter.shape[-1] ** 0.5
        else:
            inputs = parameter.shape[0 if name.startswith("transformer.h.") else -1]
            values = noise * 1.3 / inputs**0.5
        parameter.copy_(values)
    for name, buffer in model.named_buffers():
        if name.endswith(("expert_bias", "layer_scalar")):
            buffer += 0.2 * torch.randn(buffer.shape, generator=generator)
