"""Records edits, readings and patches from transformers with hooks, and makes adapters with PEFT.

Usage: edits.py LLAMA_CPP_SOURCE
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import torch
from common import EXPECTED, FIXTURES, MODELS, write_json
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

ADAPTERS = FIXTURES / "adapters"
IDS = [7, 91, 33, 200, 14, 58, 120, 77, 5, 163, 42, 99]
SITES = ["residual", "attention", "feed_forward", "head"]
HEAD = 1
CLEAN = "When Mary and John went to the store, John gave a drink to"
CORRUPT = "When Mary and John went to the store, Mary gave a drink to"

# Each adapter's base, the type that it is stored in, and what its configuration has besides the usual.
PATTERNS = {
    "rank_pattern": {"v_proj": 17, r"1\.mlp\.up_proj": 1},
    "alpha_pattern": {r"layers\.0\..*o_proj": 2},
}
LORAS: dict[str, tuple[str, torch.dtype, dict[str, Any]]] = {
    "llama3": ("llama3", torch.float32, {}),
    "patterns": ("llama3", torch.bfloat16, {"use_rslora": True, **PATTERNS}),
    "gpt2": ("gpt2", torch.float16, {"fan_in_fan_out": True}),
    "phi3": ("phi3", torch.bfloat16, {}),
    "qwen3.5": ("qwen3.5", torch.bfloat16, {}),
    "lfm2": ("lfm2", torch.bfloat16, {}),
    "tiny-chat": ("tiny-chat", torch.bfloat16, {"target_modules": ["q_proj", "v_proj", "down_proj"]}),
}

Change = Callable[[torch.Tensor], torch.Tensor]


def load(name: str | Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation="eager").eval()


def rounded(values: torch.Tensor) -> Any:
    return values.double().round(decimals=5).tolist()


def logprobs(model: Any, ids: list[int]) -> torch.Tensor:
    tokens = torch.tensor(ids)
    scores: torch.Tensor = model(tokens[None], use_cache=False).logits[0, :-1].log_softmax(-1)
    return scores.gather(1, tokens[1:, None])[:, 0]


def layers_of(model: Any) -> Any:
    return model.transformer.h if model.config.model_type == "gpt2" else model.model.layers


def module_at(model: Any, site: str, index: int) -> Any:
    """The module whose output is the site, or for `head` whose input is. None if the layer has no heads."""
    names = {
        "attention": ["attn", "self_attn", "linear_attn"],
        "feed_forward": ["post_feedforward_layernorm", "mlp"],
        "head": ["attn.c_proj", "self_attn.o_proj"],
        "residual": [""],
    }
    if model.config.model_type.startswith("gemma"):
        names["attention"] = ["post_attention_layernorm"]
    modules = dict(layers_of(model)[index].named_modules())
    return next((modules[name] for name in names[site] if name in modules), None)


@contextmanager
def hooked(model: Any, site: str, layer: int, change: Change) -> Iterator[None]:
    """Passes the site's `[positions, width]` through `change`."""
    scale = getattr(model.config, "residual_multiplier", 1.0) if site != "residual" else 1.0

    def after(_module: Any, _inputs: Any, output: Any) -> Any:
        first = output[0] if isinstance(output, tuple) else output
        changed = change(first[0] * scale)[None] / scale
        return (changed, *output[1:]) if isinstance(output, tuple) else changed

    module = module_at(model, site, layer)
    if site == "head":
        handle = module.register_forward_pre_hook(lambda _, inputs: (change(inputs[0][0].clone())[None],))
    else:
        handle = module.register_forward_hook(after)
    yield
    handle.remove()


def read(model: Any, site: str, layer: int, ids: list[int]) -> torch.Tensor:
    seen = []

    def keep(values: torch.Tensor) -> torch.Tensor:
        seen.append(values.clone())
        return values

    with hooked(model, site, layer, keep):
        logprobs(model, ids)
    return seen[0]


def edit_case(model: Any, site: str, layer: int) -> dict[str, Any]:
    reading = read(model, site, layer, IDS)
    width = reading.shape[1] // (model.config.num_attention_heads if site == "head" else 1)
    columns = slice(HEAD * width, (HEAD + 1) * width) if site == "head" else slice(None)
    add = (torch.randn(width) * reading.std()).round(decimals=2)

    def edit(values: torch.Tensor) -> torch.Tensor:
        values[3:9, columns] = -0.5 * values[3:9, columns] + add
        return values

    with hooked(model, site, layer, edit):
        after = logprobs(model, IDS)
    place = {"site": site, "layer": layer, **({"head": HEAD} if site == "head" else {})}
    return {
        "edit": {**place, "positions": [3, 9], "scale": -0.5, "add": rounded(add)},
        "reading": rounded(reading[5, columns]),
        "logprobs": rounded(after),
    }


def edit_cases(family: str) -> list[dict[str, Any]]:
    """Each site in the first layer, and in the last."""
    model = load(MODELS / family)
    places = [(site, layer) for site in SITES for layer in (0, len(layers_of(model)) - 1)]
    return [edit_case(model, *place) for place in places if module_at(model, *place) is not None]


def adapter(name: str, base: str, dtype: torch.dtype, options: dict[str, Any]) -> dict[str, Any]:
    config = LoraConfig(**{"r": 2, "lora_alpha": 3, "target_modules": "all-linear", **options})
    model = get_peft_model(load(MODELS / base), config)
    for parameter_name, parameter in model.named_parameters():
        if "lora_" in parameter_name:
            parameter.copy_((0.08 * torch.randn(parameter.shape)).to(dtype))
    result = {"base": base, "logprobs": rounded(logprobs(model, IDS))}
    folder = ADAPTERS / name
    model.to(dtype).save_pretrained(folder)
    (folder / "README.md").unlink()
    saved = json.loads((folder / "adapter_config.json").read_text())
    saved |= {
        "base_model_name_or_path": f"../../models/{base}",
        "target_modules": sorted(saved["target_modules"]),
    }
    write_json(folder / "adapter_config.json", saved)
    return result


def control_vector() -> dict[str, Any]:
    """A file from llama.cpp's own writer, for tiny-chat."""
    direction = torch.randn(64)
    writer = gguf.GGUFWriter(ADAPTERS / "vector.gguf", "controlvector")
    writer.add_tensor("direction.1", direction.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    model = load(MODELS / "tiny-chat")
    with hooked(model, "residual", 1, lambda values: values - 0.8 * direction):
        return {"scale": -0.8, "logprobs": rounded(logprobs(model, IDS))}


def patches() -> dict[str, Any]:
    name = "openai-community/gpt2"
    model, tokenizer = load(name), AutoTokenizer.from_pretrained(name)
    clean, corrupt = (tokenizer(text + " Mary").input_ids for text in (CLEAN, CORRUPT))

    def restored(layer: int) -> Iterator[float]:
        source = read(model, "residual", layer, clean)
        for position in range(len(clean) - 1):
            here = (torch.arange(len(clean)) == position)[:, None]
            with hooked(model, "residual", layer, lambda values, here=here: source.where(here, values)):  # type: ignore[misc]
                logprob = logprobs(model, corrupt)[-1]
            yield rounded(logprob)

    return {
        "texts": [CLEAN, CORRUPT, " Mary"],
        "clean": rounded(logprobs(model, clean)[-1]),
        "corrupt": rounded(logprobs(model, corrupt)[-1]),
        "restored": [list(restored(layer)) for layer in range(len(layers_of(model)))],
    }


@torch.no_grad()
def main(llama_cpp: Path) -> None:
    torch.manual_seed(18)
    shutil.rmtree(ADAPTERS, ignore_errors=True)
    result = {
        "ids": IDS,
        "edits": {
            family: edit_cases(family) for family in ["llama3", "gpt2", "granite", "gemma4", "qwen3.5"]
        },
        "adapters": {name: adapter(name, *rest) for name, rest in LORAS.items()},
        "vector": control_vector(),
        "patch": patches(),
    }
    write_json(EXPECTED / "edits.json", result, indent=None)
    convert: list[str | Path] = [
        sys.executable,
        llama_cpp / "convert_lora_to_gguf.py",
        "--base",
        MODELS / "llama3",
    ]
    subprocess.run(
        [*convert, "--outtype=f32", "--outfile", ADAPTERS / "llama3.gguf", ADAPTERS / "llama3"], check=True
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(Path(sys.argv[1]))
