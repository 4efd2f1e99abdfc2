"""Records what transformers finds inside two real models: attention, the logit lens and neighbours."""

from typing import Any

import torch
from common import EXPECTED, write_json
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXT = "When Mary and John went to the shop, John gave a drink to"
MIDDLE = 5
WORDS = ["king", "queen", "cat", "dog", "red", "blue", "Paris"]
SUMS = {
    "king - man + woman": {"king": 1, "man": -1, "woman": 1},
    "Paris - France + Italy": {"Paris": 1, "France": -1, "Italy": 1},
    "blue": {"blue": 1},
}
TOP = 5


def rounded(values: Any) -> Any:
    if isinstance(values, torch.Tensor):
        values = values.tolist()
    return [rounded(value) for value in values] if isinstance(values, list) else round(values, 5)


def word_id(tokenizer: Any, word: str) -> int:
    (only,) = tokenizer.encode(" " + word, add_special_tokens=False)
    return int(only)


def neighbors(table: torch.Tensor, tokenizer: Any, terms: dict[str, int]) -> dict[str, Any]:
    target = torch.stack([sign * table[word_id(tokenizer, word)] for word, sign in terms.items()]).sum(0)
    cosines = torch.cosine_similarity(table, target[None])
    inputs = {word.lower() for word in terms}
    nearest = cosines.topk(100).indices.tolist()
    ids = [token for token in nearest if tokenizer.decode([token]).strip().lower() not in inputs][:TOP]
    return {"ids": ids, "similarities": rounded(cosines[ids])}


def projection(vectors: torch.Tensor) -> dict[str, Any]:
    left, singular, _ = torch.linalg.svd((vectors - vectors.mean(0)).double(), full_matrices=False)
    points = left[:, :2] * singular[:2]
    points *= points.gather(0, points.abs().argmax(0, keepdim=True)).sign()
    shares = singular**2 / (singular**2).sum()
    return {"words": WORDS, "vectors": rounded(points), "explained_variance": rounded(shares[:2])}


@torch.no_grad()
def record(name: str, repository: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(repository)
    model = AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32, attn_implementation="eager")
    ids = tokenizer(TEXT).input_ids
    output = model(torch.tensor([ids]), output_attentions=True, output_hidden_states=True)
    attention = torch.cat(output.attentions)  # layer, head, query, key

    # The last hidden state has been through the final norm already.
    norm = model.base_model.ln_f if name == "gpt2" else model.base_model.norm
    states = [norm(state[0, -1]) for state in output.hidden_states[1:-1]] + [output.hidden_states[-1][0, -1]]
    lens = model.lm_head(torch.stack(states)).softmax(-1).topk(TOP)
    table = model.get_input_embeddings().weight

    result = {
        "model": repository,
        "text": TEXT,
        "ids": ids,
        "attention": rounded(attention[:, :, -1]),
        "middle": {
            "token": MIDDLE,
            "attention_in_layer_3": rounded(attention[3, :, MIDDLE, : MIDDLE + 1]),
            "vector_after_3_layers": rounded(output.hidden_states[3][0, MIDDLE]),
        },
        "lens": {"ids": lens.indices.tolist(), "probabilities": rounded(lens.values)},
        "neighbors": {text: neighbors(table, tokenizer, terms) for text, terms in SUMS.items()},
        "map": projection(table[[word_id(tokenizer, word) for word in WORDS]]),
    }
    write_json(EXPECTED / f"{name}.inspection.json", result, indent=None)


if __name__ == "__main__":
    torch.set_num_threads(1)
    record("smollm2-135m", "HuggingFaceTB/SmolLM2-135M-Instruct")
    record("gpt2", "openai-community/gpt2")
