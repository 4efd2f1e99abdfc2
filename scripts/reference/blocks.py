"""Records how the `gguf` package decodes each quantized type, and how it quantizes to two.

It also writes out the grids that define the IQ types.
"""

import numpy as np
from common import EXPECTED, FIXTURES
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from safetensors.numpy import save_file

ROWS, COLUMNS = 13, 512

# Where a block keeps its float16 scales. Any value of any other byte is valid.
SCALE_OFFSETS = {
    "Q8_0": [0],
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
    "MXFP4": [],
    "IQ3_S": [0],
    "IQ3_XXS": [0],
    "IQ2_S": [0],
    "IQ2_XS": [0],
    "IQ2_XXS": [0],
    "IQ1_S": [0],
    "IQ1_M": [],
}
GRIDS = FIXTURES.parent / "crates/formats/src/types/grids"
# Rows 0 to 4 have these scales: the largest, the smallest subnormal, and zero.
EXTREME_SCALES = [65504.0, -65504.0, 2.0**-24, -(2.0**-24), 0.0]
# Rows 5 to 8 have every other byte the same. 0x80 is -128 as a Q8_0 weight or a Q6_K scale.
EXTREME_BYTES = [0x80, 0x7F, 0xFF, 0x00]


def random_scales(blocks: np.ndarray, random: np.random.Generator) -> np.ndarray:
    scales = random.normal(0, 0.02, (*blocks.shape[:2], 1)).astype("<f2")
    for row, scale in enumerate(EXTREME_SCALES):
        scales[row] = scale
    return scales


def random_blocks(name: str, random: np.random.Generator) -> np.ndarray:
    block_values, block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[name]]
    blocks = random.integers(0, 256, (ROWS, COLUMNS // block_values, block_bytes), dtype=np.uint8)
    for row, byte in enumerate(EXTREME_BYTES, start=len(EXTREME_SCALES)):
        blocks[row] = byte
    for offset in SCALE_OFFSETS[name]:
        blocks[:, :, offset : offset + 2] = random_scales(blocks, random).view(np.uint8)
    if name == "MXFP4":
        # Its scale is an exponent, of which the lowest two give subnormal numbers.
        blocks[:, :, 0] = random.integers(115, 130, blocks.shape[:2])
        blocks[:4, :, 0] = np.array([[200], [2], [1], [0]])
    if name == "IQ1_M":
        # Its scale is spread over the top nibbles of its last four words.
        nibbles = random_scales(blocks, random).view("<u2") >> np.arange(0, 16, 4) & 15
        blocks[:, :, 49::2] = blocks[:, :, 49::2] & 15 | nibbles << 4
    return blocks.reshape(ROWS, -1)


def float_matrix(random: np.random.Generator) -> np.ndarray:
    source = random.normal(0, 1, (ROWS, COLUMNS)).astype(np.float32)
    source[0, :32] = 0
    source[1] *= 1e-6
    source[2] *= 1000
    # With a scale of exactly 1, these fall halfway between two steps of Q8_0, then of Q4_0.
    source[3, :32] = [127, *(np.arange(31) - 15.5)]
    source[3, 32:64] = [-8, *(np.arange(31) / 2 - 7.5)]
    return source


def write_grids() -> None:
    """A byte for each weight of each entry: the rank of its level."""
    GRIDS.mkdir(exist_ok=True)
    for name in ("IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S"):
        kind = getattr(quants, name)
        kind.init_grid()
        np.searchsorted(kind.grid_map, kind.grid).astype(np.uint8).tofile(GRIDS / f"{name.lower()}.bin")


def main() -> None:
    write_grids()
    random = np.random.default_rng(0)
    tensors = {}
    for name in SCALE_OFFSETS:
        raw = tensors[f"{name}.raw"] = random_blocks(name, random)
        values = tensors[f"{name}.values"] = quants.dequantize(raw, GGMLQuantizationType[name])
        assert values.dtype == np.float32 and np.isfinite(values).all()
    source = tensors["source"] = float_matrix(random)
    for name in ("Q8_0", "Q4_0"):
        tensors[f"source.{name}"] = quants.quantize(source, GGMLQuantizationType[name])
    save_file(tensors, EXPECTED / "blocks.safetensors")


if __name__ == "__main__":
    main()
