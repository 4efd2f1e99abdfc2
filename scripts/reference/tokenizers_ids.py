"""Records the ids that the `tokenizers` package gives, for the tests of crates/text.

It trains one tiny tokenizer in each style that the supported families use, and encodes the same
awkward texts with those and with two real ones.
"""

import json
import random
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "crates/text/tests/data"
PROSE = (ROOT / "fixtures/prose.txt").read_text(encoding="utf-8")
REAL = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]

WORDS = Regex(r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+")
SPACES = norm.Replace(" ", "▁")

# A style's normalizer, its pre-tokenizer, and whether it is byte-level.
STYLES: dict[str, tuple[Any, Any, bool]] = {
    "split": (
        norm.NFC(),
        pre.Sequence([pre.Split(WORDS, "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)]),
        True,
    ),
    "prepend": (norm.Sequence([norm.Prepend("▁"), SPACES]), None, False),
    "metaspace": (None, pre.Metaspace(prepend_scheme="first", split=False), False),
    "replace": (SPACES, pre.Split(" ", "merged_with_previous"), False),
}

FRAGMENTS = [
    *["the", " the", " and", "ing", "The", "I'LL", "'s", "12345", "7", "é", "e\u0301", "日本語"],
    *[" ", "  ", "\n", "\n\n", "\t", "\r\n", "\u00a0", "\x00", "\x04", "▁", "🦀", "!?", "<0x41>"],
    *["</s>", "<|end|>", "<|im_end|>", "<|endoftext|>", "<think>", "<mask>", "solo", "<|"],
]


def texts() -> list[str]:
    generator = random.Random(7)
    mixed = ["".join(generator.choices(FRAGMENTS, k=8)) for _ in range(60)]
    return ["", " ", "Hello, world!", "I'LL pay  12345\n\n", "a" * 70, PROSE[:400], *mixed]


def train(normalizer: Any, pre_tokenizer: Any, byte_level: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    alphabet = pre.ByteLevel.alphabet() if byte_level else []
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + 200,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    tokenizer.train_from_iterator([PROSE], trainer)

    file = json.loads(tokenizer.to_str())
    model = file["model"]
    if byte_level:
        # No merge builds this word, so only `ignore_merges` reaches it.
        model["vocab"].setdefault("Hello", len(model["vocab"]))
        model["ignore_merges"] = True
    else:
        for byte in range(256):
            model["vocab"][f"<0x{byte:02X}>"] = len(model["vocab"])
        model.update(byte_fallback=True, unk_token="<unk>")
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_special_tokens([AddedToken("<|end|>", rstrip=True), AddedToken("<mask>", lstrip=True)])
    tokenizer.add_tokens(
        [
            AddedToken("<think>", normalized=False),
            AddedToken("solo", single_word=True, normalized=False),
        ]
    )
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def main() -> None:
    tokenizers = {name: train(*style) for name, style in STYLES.items()}
    for name in REAL:
        tokenizers[name] = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    expected: dict[str, Any] = {"texts": texts()}
    for name, tokenizer in tokenizers.items():
        expected[name] = [tokenizer.encode(text).ids for text in texts()]
        if name in STYLES:
            # Saved with both switched on, to show that they are not read.
            tokenizer.enable_truncation(4)
            tokenizer.enable_padding(length=64)
            tokenizer.save(str(DATA / f"tokenizers/{name}.json"), pretty=False)
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items())
    (DATA / "ids.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
