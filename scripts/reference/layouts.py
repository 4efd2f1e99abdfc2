"""Stores a random checkpoint's weights in the other ways that released models use."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from common import write_json
from safetensors.torch import load_file, save_file

MXFP4 = {"quantization_config": {"quant_method": "mxfp4"}}
LEVELS = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def is_expert_stack(name: str) -> bool:
    return name.endswith(("experts.gate_up_proj", "experts.down_proj"))


def to_mxfp4(stack: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The codes and the exponents of gpt-oss's `[experts, inputs, outputs]`, in blocks of 32 inputs."""
    blocks = stack.float().transpose(1, 2).unflatten(-1, (-1, 32))
    exponents = (blocks.abs().amax(-1, keepdim=True) / 6).log2().ceil()
    return ((blocks / 2**exponents)[..., None] - LEVELS).abs().argmin(-1), exponents


@torch.no_grad()
def round_experts_to_mxfp4(model: Any) -> None:
    """Leaves the experts with values that both BF16 and MXFP4 hold exactly."""
    for name, parameter in model.named_parameters():
        if is_expert_stack(name):
            codes, exponents = to_mxfp4(parameter)
            parameter.copy_((LEVELS[codes] * 2**exponents).flatten(-2).transpose(1, 2))


def save_copy(folder: Path, suffix: str, tensors: dict[str, torch.Tensor]) -> Path:
    target = Path(shutil.copytree(folder, f"{folder}.{suffix}", dirs_exist_ok=True))
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    save_file(tensors, target / "model.safetensors", metadata={"format": "pt"})
    return target


def save_mxfp4(folder: Path) -> Path:
    """As gpt-oss is released. transformers' own decoder confirms the layout."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    tensors = load_file(folder / "model.safetensors")
    for name in list(filter(is_expert_stack, tensors)):
        stack = tensors.pop(name)
        codes, exponents = to_mxfp4(stack)
        blocks = tensors[f"{name}_blocks"] = (codes[..., ::2] | codes[..., 1::2] << 4).to(torch.uint8)
        scales = tensors[f"{name}_scales"] = (exponents[..., 0] + 127).to(torch.uint8)
        assert torch.equal(convert_moe_packed_tensors(blocks, scales), stack)
    target = save_copy(folder, "mxfp4", tensors)
    write_json(
        target / "config.json", json.loads((folder / "config.json").read_text(encoding="utf-8")) | MXFP4
    )
    return target


def save_stacked(model: Any, folder: Path) -> None:
    """With a tensor for all experts, as transformers holds them and Qwen3.5 is released."""
    save_copy(folder, "stacked", model.to(torch.bfloat16).state_dict())
