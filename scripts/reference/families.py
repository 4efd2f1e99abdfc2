"""Makes a tiny random checkpoint of each family, its F32 GGUF, and transformers' logits for both.

Usage: families.py LLAMA_CPP_SOURCE [FAMILY...]
"""

import copy
import json
import shutil
import sys
import tempfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import layouts
import torch
from common import EXPECTED, FIXTURES, MODELS, randomize, train_tokenizer, write_json
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging

Config = dict[str, Any]

VOCAB = 288
TOKENS = 600
# Both sides of the windows (48, 64) and of the original RoPE length (128), and far past them.
POSITIONS = [
    0,
    1,
    2,
    7,
    15,
    16,
    31,
    32,
    47,
    48,
    49,
    63,
    64,
    65,
    127,
    128,
    129,
    200,
    255,
    256,
    383,
    511,
    512,
    599,
]
# A wrong setting must move a logit by far more than the tests' tolerance of 0.001.
VISIBLE = 0.05
# The reference's own rounding must move it by far less.
ROUNDING = 2e-4

COMMON: Config = {"vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
DECODER: Config = COMMON | {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "rope_scaling": None,
    "tie_word_embeddings": True,
}
LLAMA = DECODER | {"model_type": "llama", "hidden_act": "silu"}
QWEN = DECODER | {
    "hidden_act": "silu",
    "rope_theta": 1000000.0,
    "rms_norm_eps": 1e-6,
    # Qwen's configurations name a window that they do not use.
    "sliding_window": 64,
    "use_sliding_window": False,
    "max_window_layers": 1,
}
GRANITE = LLAMA | {
    "intermediate_size": 32,
    "attention_multiplier": 0.3,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "logits_scaling": 1.5,
}
# The newer families have more parts, so they are narrower.
SMALL = COMMON | {
    "hidden_size": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "tie_word_embeddings": True,
}
QWEN3_5: dict[str, Any] = SMALL | {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "head_dim": 32,
    "rms_norm_eps": 1e-6,
    "linear_conv_kernel_dim": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10000.0,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [2, 1, 1],
    },
}
LFM2 = SMALL | {
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_hidden_layers": 3,
    "layer_types": ["conv", "full_attention", "conv"],
    "conv_L_cache": 3,
    "conv_bias": False,
    "norm_eps": 1e-5,
    "rope_theta": 1000000.0,
}
GEMMA4 = SMALL | {
    "model_type": "gemma4_text",
    "intermediate_size": 32,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 48,
    "rms_norm_eps": 1e-6,
    "final_logit_softcapping": 8.0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 10000.0},
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
    },
}
YARN: Config = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128}
MINISTRAL_ROPE = YARN | {"rope_theta": 1e6, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.1}
SHORT_FACTORS = [1.0, 1.0, 1.1, 1.2, 1.5, 2.0]
LONG_ROPE: Config = {
    "type": "longrope",
    "short_factor": SHORT_FACTORS,
    "long_factor": [1.0, 1.5, 2.0, 4.0, 6.0, 8.0],
}
UNTIED: Config = {"tie_word_embeddings": False}
UNSCALED: Config = {"rope_scaling": None}


@dataclass
class Family:
    config: Config
    """As transformers 4 spells it."""
    mistakes: list[Config]
    """Changes that the recorded logits must reveal."""
    in_gguf: Config = field(default_factory=dict)
    """Changes that give a configuration which GGUF can express."""
    dtype: torch.dtype = torch.bfloat16
    shard_size: str = "1GB"


FAMILIES = {
    "llama2": Family(
        LLAMA | UNTIED | {"num_key_value_heads": 4}, [{"rope_theta": 20000.0}], dtype=torch.float16
    ),
    "llama3": Family(
        LLAMA
        | {
            "rope_theta": 500000.0,
            "rope_scaling": {
                "rope_type": "llama3",
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 128,
            },
        },
        [UNSCALED],
    ),
    "linear": Family(
        LLAMA | {"rope_scaling": {"type": "linear", "factor": 4.0}, "attention_bias": True, "mlp_bias": True},
        [UNSCALED],
    ),
    "yarn": Family(
        QWEN
        | {
            "model_type": "qwen2",
            "rope_theta": 10000.0,
            "rope_scaling": {"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128},
        },
        [UNSCALED],
    ),
    "mistral": Family(
        LLAMA | UNTIED | {"model_type": "mistral", "sliding_window": 64},
        [{"sliding_window": 63}, {"sliding_window": 65}],
        in_gguf={"sliding_window": None},
        shard_size="80KB",
    ),
    "qwen2": Family(QWEN | {"model_type": "qwen2", "num_key_value_heads": 1}, [{"use_sliding_window": True}]),
    "qwen3": Family(QWEN | {"model_type": "qwen3", "head_dim": 32}, [{"rope_theta": 10000.0}]),
    "qwen3-moe": Family(
        QWEN
        | UNTIED
        | {
            "model_type": "qwen3_moe",
            "head_dim": 16,
            "num_experts": 6,
            "num_experts_per_tok": 3,
            "moe_intermediate_size": 32,
            "norm_topk_prob": True,
            "decoder_sparse_step": 1,
            "mlp_only_layers": [],
        },
        [{"norm_topk_prob": False}, {"num_experts_per_tok": 2}],
    ),
    "gemma3": Family(
        DECODER
        | {
            "model_type": "gemma3_text",
            # Its square root, which scales the embeddings, is not a round number.
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_hidden_layers": 6,
            "head_dim": 16,
            "hidden_activation": "gelu_pytorch_tanh",
            "query_pre_attn_scalar": 24,
            "rms_norm_eps": 1e-6,
            "rope_theta": 1000000.0,
            "rope_local_base_freq": 10000.0,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            "sliding_window": 48,
            "sliding_window_pattern": 3,
        },
        [
            UNSCALED,
            {"query_pre_attn_scalar": 16},
            {"sliding_window": 49},
            {"sliding_window_pattern": 6},
            {"rope_local_base_freq": 1000000.0},
        ],
        in_gguf={"query_pre_attn_scalar": 16, "sliding_window_pattern": 6},
    ),
    "phi3": Family(
        LLAMA
        | UNTIED
        | {"model_type": "phi3", "sliding_window": 64, "original_max_position_embeddings": 1024},
        [{"sliding_window": 63}, {"sliding_window": 65}],
    ),
    "smollm3": Family(
        LLAMA
        | {
            "model_type": "smollm3",
            "intermediate_size": 32,
            "num_hidden_layers": 4,
            "rope_theta": 5000000.0,
            "no_rope_layers": [1, 1, 1, 0],
            "no_rope_layer_interval": 4,
            "use_sliding_window": False,
            "sliding_window": None,
        },
        [{"no_rope_layers": [1, 1, 1, 1]}],
    ),
    "gpt2": Family(
        COMMON
        | {
            "model_type": "gpt2",
            "n_embd": 64,
            "n_head": 4,
            "n_layer": 2,
            "n_positions": 640,
            "n_ctx": 640,
            "activation_function": "gelu_new",
            "layer_norm_epsilon": 1e-5,
        },
        [{"scale_attn_weights": False}],
    ),
    "granite": Family(
        GRANITE | {"model_type": "granite"},
        [
            {"attention_multiplier": 0.25},
            {"embedding_multiplier": 1.0},
            {"residual_multiplier": 1.0},
            {"logits_scaling": 1.0},
        ],
    ),
    "granite4": Family(
        GRANITE
        | {
            "model_type": "granitemoehybrid",
            "layer_types": ["attention", "attention"],
            "shared_intermediate_size": 32,
            "num_local_experts": 0,
            "num_experts_per_tok": 0,
            "position_embedding_type": "rope",
            "mamba_n_heads": 8,
            "mamba_d_head": 16,
            "mamba_n_groups": 1,
            "mamba_d_state": 16,
            "mamba_d_conv": 4,
            "mamba_expand": 2,
        },
        [{"position_embedding_type": "nope"}],
    ),
    "qwen3.5": Family(
        QWEN3_5 | {"model_type": "qwen3_5_text", "intermediate_size": 32, "linear_key_head_dim": 32},
        [{"rope_parameters": QWEN3_5["rope_parameters"] | {"partial_rotary_factor": 0.5}}],
    ),
    "qwen3.5-moe": Family(
        QWEN3_5
        | UNTIED
        | {
            "model_type": "qwen3_5_moe_text",
            "head_dim": 16,
            "num_experts": 3,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 32,
            "shared_expert_intermediate_size": 32,
        },
        [{"num_experts_per_tok": 3}],
    ),
    "lfm2": Family(
        LFM2
        | {
            "model_type": "lfm2",
            "block_ff_dim": 80,
            "block_auto_adjust_ff_dim": True,
            "block_ffn_dim_multiplier": 1.0,
            "block_multiple_of": 32,
        },
        [{"rope_theta": 10000.0}],
    ),
    "lfm2-moe": Family(
        LFM2
        | {
            "model_type": "lfm2_moe",
            "intermediate_size": 64,
            "num_dense_layers": 1,
            "num_experts": 4,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 32,
            "use_expert_bias": True,
            "norm_topk_prob": True,
            "routed_scaling_factor": 1.0,
        },
        [{"use_expert_bias": False}, {"norm_topk_prob": False}],
    ),
    "gemma4": Family(
        GEMMA4
        | {
            "num_hidden_layers": 4,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 32,
            "vocab_size_per_layer_input": VOCAB,
        },
        [{"sliding_window": 49}, {"final_logit_softcapping": None}],
    ),
    "gemma4-moe": Family(
        GEMMA4
        | {
            "num_hidden_layers": 2,
            "layer_types": ["sliding_attention", "full_attention"],
            "num_kv_shared_layers": 0,
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 4,
            "top_k_experts": 2,
            "moe_intermediate_size": 32,
        },
        [{"top_k_experts": 3}],
    ),
    "gpt-oss": Family(
        SMALL
        | UNTIED
        | {
            "model_type": "gpt_oss",
            "num_hidden_layers": 2,
            "layer_types": ["sliding_attention", "full_attention"],
            "head_dim": 16,
            "intermediate_size": 64,
            "num_local_experts": 3,
            "num_experts_per_tok": 2,
            "sliding_window": 48,
            "rms_norm_eps": 1e-5,
            "rope_theta": 150000.0,
            "rope_scaling": YARN | {"beta_fast": 32.0, "beta_slow": 1.0, "truncate": False},
        },
        [{"sliding_window": 49}, {"swiglu_limit": 100.0}, {"rope_scaling": YARN}],
    ),
    "ministral3": Family(
        SMALL
        | {
            "model_type": "ministral3",
            "num_hidden_layers": 2,
            "head_dim": 16,
            "intermediate_size": 32,
            "rms_norm_eps": 1e-5,
            "rope_parameters": MINISTRAL_ROPE,
        },
        [{"rope_parameters": MINISTRAL_ROPE | {"llama_4_scaling_beta": 0.0}}],
    ),
    "phi4": Family(
        SMALL
        | {
            "model_type": "phi3",
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "intermediate_size": 32,
            "rms_norm_eps": 1e-5,
            "partial_rotary_factor": 0.75,
            "original_max_position_embeddings": 128,
            "rope_theta": 10000.0,
            "rope_scaling": LONG_ROPE,
        },
        [{"rope_scaling": LONG_ROPE | {"long_factor": SHORT_FACTORS}}],
    ),
}


def parse(config: Config) -> Any:
    return AutoConfig.for_model(**copy.deepcopy(config))


def load(folder: Path, config: Config | None = None) -> Any:
    """The stored weights, widened to float32, under the folder's configuration or another."""
    parsed = parse(config) if config else AutoConfig.from_pretrained(folder)
    return AutoModelForCausalLM.from_pretrained(
        folder,
        config=parsed,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
    )


@torch.no_grad()
def logits(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    return model(tokens[None], use_cache=False).logits[0, POSITIONS].contiguous()


def record(name: str, tokens: torch.Tensor, values: torch.Tensor) -> None:
    tensors = {"tokens": tokens.int(), "positions": torch.tensor(POSITIONS).int(), "logits": values}
    save_file(tensors, EXPECTED / f"{name}.safetensors")


def add_unused_tensors(name: str, folder: Path) -> None:
    """Adds what the published checkpoints hold and `save_pretrained` leaves out."""
    if name not in ("qwen3", "gpt2"):
        return
    path = folder / "model.safetensors"
    tensors = {key: value.clone() for key, value in load_file(path).items()}
    if name == "qwen3":
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    else:
        tensors["transformer.h.0.attn.bias"] = torch.ones(1, 1, 8, 8, dtype=torch.uint8).tril()
    save_file(tensors, path, metadata={"format": "pt"})


def convert(folder: Path, config: Config, target: Path, **options: bool) -> None:
    """Runs llama.cpp's converter on the folder's weights under `config`."""
    import gguf
    from conversion import get_model_class

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(shutil.copytree(folder, Path(scratch) / folder.name))
        write_json(source / "config.json", config)
        kind = get_model_class(config["architectures"][0])
        kind = getattr(kind, "Ministral3Model", kind)
        kind.no_mtp = True
        converter = kind(
            source, gguf.LlamaFileType.ALL_F32, target, eager=True, model_name=folder.name, **options
        )
        # It knows tokenizers by their hashes, and expects SentencePiece of some families.
        converter.get_vocab_base_pre = lambda _: "gpt-2"
        converter.set_vocab = converter._set_vocab_gpt2
        converter.write()


def make(name: str, family: Family) -> None:
    folder = MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    seed = zlib.crc32(name.encode())
    model = AutoModelForCausalLM.from_config(parse(family.config))
    randomize(model, seed, logit_spread=2.0)
    if name == "gpt-oss":
        layouts.round_experts_to_mxfp4(model)
    model.to(family.dtype).save_pretrained(folder, max_shard_size=family.shard_size)
    train_tokenizer(VOCAB, ["<|endoftext|>"]).save(str(folder / "tokenizer.json"), pretty=False)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|endoftext|>"}
    write_json(folder / "tokenizer_config.json", settings)

    saved = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    old_spelling = {"architectures": saved["architectures"], "torch_dtype": saved["dtype"]} | family.config
    write_json(EXPECTED / f"{name}.config-v4.json", old_spelling)

    tokens = torch.randint(VOCAB, (TOKENS,), generator=torch.Generator().manual_seed(seed))
    expected = logits(load(folder), tokens)
    record(name, tokens, expected)
    assert torch.equal(expected, logits(load(folder, old_spelling), tokens)), "the spellings differ"
    rounding = (logits(load(folder).double(), tokens) - expected).abs().max().item()
    print(f"{name}: float64 moves a logit by {rounding:.1e}")
    assert rounding < ROUNDING
    for mistake in family.mistakes:
        moved = (logits(load(folder, old_spelling | mistake), tokens) - expected).abs().max().item()
        print(f"{name}: {mistake} moves a logit by {moved:.2f}")
        assert moved > VISIBLE

    expressible = old_spelling | family.in_gguf
    convert(folder, expressible, FIXTURES / "gguf" / f"{name}.gguf")
    if family.in_gguf:
        record(f"{name}.gguf", tokens, logits(load(folder, expressible), tokens))
    add_unused_tensors(name, folder)
    if name == "phi4":
        short = old_spelling | {"rope_scaling": LONG_ROPE | {"long_factor": SHORT_FACTORS}}
        record("phi4.short", tokens, logits(load(folder, short), tokens))
    if name == "qwen3.5-moe":
        layouts.save_stacked(load(folder), folder)
        fused = FIXTURES / "gguf/qwen3.5-moe.fused.gguf"
        convert(folder, expressible, fused, fuse_qkv=True, fuse_gate_up_exps=True)
    if name == "gpt-oss":
        packed = layouts.save_mxfp4(folder)
        convert(packed, expressible | layouts.MXFP4, FIXTURES / "gguf/gpt-oss.mxfp4.gguf")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.path[:0] = [sys.argv[1], str(Path(sys.argv[1]) / "gguf-py")]
    logging.disable_progress_bar()
    torch.set_num_threads(1)
    (FIXTURES / "gguf").mkdir(exist_ok=True)
    for name in sys.argv[2:] or FAMILIES:
        make(name, FAMILIES[name])


if __name__ == "__main__":
    main()
