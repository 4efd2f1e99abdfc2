#!/usr/bin/env python3
"""Writes fixtures/encoders/: tiny random embedders and rerankers, and sentence-transformers' results."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from common import EXPECTED, FIXTURES, PROSE, train_tokenizer, write_json
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

ENCODERS = FIXTURES / "encoders"
MAX_TOKENS = 96
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXTS = ["Hello", "The cat sat on the mat.", "Café NAÏVE, 3.50 € 語", PROSE[:150], PROSE]
PAIRS = [
    ("Who sat?", "The cat sat on the mat."),
    ("Who sat?", PROSE),
    (PROSE, "The cat."),
    (PROSE[:900], PROSE[900:]),
]
POOLINGS = ["cls_token", "mean_tokens", "max_tokens", "mean_sqrt_len_tokens", "lasttoken"]


def wordpiece() -> tuple[Tokenizer, dict[str, Any]]:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    # The last line gives it every letter and digit, at a word's start and within one.
    symbols = "abcdefghijklmnopqrstuvwxyz0123456789"
    trainer = trainers.WordPieceTrainer(vocab_size=400, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator([PROSE, " ".join([symbols[::-1], "a" + symbols, *symbols, "[]"])], trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer, {
        "pad_token": "[PAD]",
        "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
    }


def unigram() -> tuple[Tokenizer, dict[str, Any]]:
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer = trainers.UnigramTrainer(
        vocab_size=300, special_tokens=special, unk_token="<unk>", show_progress=False
    )
    tokenizer.train_from_iterator([PROSE, "< / >"], trainer)
    ends = [("<s>", 0), ("</s>", 2)]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", "<s> $A </s> </s> $B </s>", ends)
    return tokenizer, {"pad_token": "<pad>"}


def byte_pairs() -> tuple[Tokenizer, dict[str, Any]]:
    tokenizer = train_tokenizer(400, ["<|endoftext|>"])
    tokenizer.post_processor = processors.TemplateProcessing("$A <|endoftext|>", None, [("<|endoftext|>", 0)])
    return tokenizer, {"pad_token": "<|endoftext|>"}


def save(name: str, kind: Any, tokenized: tuple[Tokenizer, dict[str, Any]], **settings: Any) -> Path:
    """A model whose norms, biases and attention all matter."""
    folder, (tokenizer, tokenizer_settings) = ENCODERS / name, tokenized
    sizes = {**SIZES, "vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 128}
    model = kind(kind.config_class(**sizes, **settings))
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        parameter.data = (
            parameter.data + 0.25 * noise if parameter.ndim == 1 else 1.3 * noise / noise.shape[1] ** 0.5
        )
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    general = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": MAX_TOKENS}
    write_json(folder / "tokenizer_config.json", {**general, **tokenizer_settings})
    return folder


def embedder(
    folder: Path, pooling: str, normalizes: bool, prompts: dict[str, str], pools_prompt: bool = True
) -> Any:
    """Writes sentence-transformers' files as the hub's models have them."""
    parts = [("", "Transformer"), ("1_Pooling", "Pooling")] + [("2_Normalize", "Normalize")] * normalizes
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate(parts)
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": MAX_TOKENS, "do_lower_case": False})
    write_json(folder / "config_sentence_transformers.json", {"prompts": prompts})
    (folder / "1_Pooling").mkdir(exist_ok=True)
    flags = {f"pooling_mode_{name}": name == pooling for name in POOLINGS}
    pooled = {"word_embedding_dimension": SIZES["hidden_size"], **flags, "include_prompt": pools_prompt}
    write_json(folder / "1_Pooling/config.json", pooled)
    return vectors(str(folder))


def vectors(name: str) -> Any:
    model = SentenceTransformer(name, device="cpu")
    made = {"plain": model.encode(TEXTS, batch_size=1), "query": model.encode_query(TEXTS[:2], batch_size=1)}
    return {prompt: rows.astype(float).round(7).tolist() for prompt, rows in made.items()}


def logits(folder: Path) -> Any:
    model = CrossEncoder(str(folder), device="cpu", activation_fn=torch.nn.Identity())
    return model.predict(PAIRS, batch_size=1).astype(float).round(7).tolist()


def main() -> None:
    roberta = {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
    prompts = {"query": "query: ", "document": "passage: "}
    qwen = save("qwen3", transformers.Qwen3Model, byte_pairs(), num_key_value_heads=1, head_dim=16)
    xlm = save("xlm-roberta", transformers.XLMRobertaModel, unigram(), **roberta)
    embedders = {
        "bert": embedder(save("bert", transformers.BertModel, wordpiece()), "mean_tokens", True, {}),
        "xlm-roberta": embedder(xlm, "mean_tokens", False, prompts, pools_prompt=False),
        "qwen3": embedder(
            qwen, "lasttoken", True, {"query": "Find what answers this.\nQuery:", "document": ""}
        ),
    }
    folders = [
        save("bert-reranker", transformers.BertForSequenceClassification, wordpiece(), num_labels=1),
        save(
            "xlm-roberta-reranker",
            transformers.XLMRobertaForSequenceClassification,
            unigram(),
            num_labels=1,
            **roberta,
        ),
    ]
    rerankers = {folder.name: logits(folder) for folder in folders}
    expected = {"texts": TEXTS, "pairs": PAIRS, "embedders": embedders, "rerankers": rerankers}
    (EXPECTED / "encoders.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
