"""Records transformers' float32 logprobs and greedy replies for real models.

Usage: logprobs.py [NAME...]
"""

import sys
from typing import Any

import torch
from common import EXPECTED, PROSE, write_json
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

REPLY_TOKENS = 24
MODELS = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "granite-350m": "ibm-granite/granite-4.0-350m",
    "smollm2-1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "smollm3-3b": "HuggingFaceTB/SmolLM3-3B",
}

CHATS = [
    [{"role": "user", "content": "Why is the sky blue?"}],
    [
        {"role": "system", "content": "Answer in one short sentence."},
        {"role": "user", "content": "What is the capital of France?"},
    ],
    [
        {"role": "user", "content": "Name a colour."},
        {"role": "assistant", "content": "Green."},
        {"role": "user", "content": "Name a fruit of that colour."},
    ],
]
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The weather in a city",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
# SmolLM3's template writes today's date, so its tests start from the recorded ids.
DATED_CHATS: dict[str, dict[str, Any]] = {
    "thinking": {"messages": [{"role": "user", "content": "Is 91 a prime?"}], "enable_thinking": True},
    "call": {
        "messages": [{"role": "user", "content": "What is the weather in Oslo?"}],
        "tools": [WEATHER],
        "enable_thinking": False,
    },
}
RAW_PROMPTS = ["The capital of France is", "1, 2, 3,", "Once upon a time"]


def logprobs(model: Any, ids: list[int]) -> list[float | None]:
    """Each token's logprob given those before it. The first has none."""
    tokens = torch.tensor(ids)
    scores = model(tokens[None], use_cache=False).logits[0, :-1].log_softmax(-1)
    return [None, *(round(value, 6) for value in scores.gather(1, tokens[1:, None])[:, 0].tolist())]


def greedy(model: Any, tokenizer: Any, prompt_ids: list[int], most: int = REPLY_TOKENS) -> dict[str, Any]:
    prompt = torch.tensor([prompt_ids])
    output = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        max_new_tokens=most,
        pad_token_id=tokenizer.eos_token_id,
        output_logits=True,
        return_dict_in_generate=True,
    )
    reply_ids = output.sequences[0, len(prompt_ids) :].tolist()
    leaders = torch.cat(output.logits).topk(2).values
    return {
        "prompt_ids": prompt_ids,
        "max_tokens": most,
        "reply_ids": reply_ids,
        "reply": tokenizer.decode(reply_ids, skip_special_tokens=True, clean_up_tokenization_spaces=False),
        "smallest_margin": round((leaders[:, 0] - leaders[:, 1]).min().item(), 4),
    }


@torch.no_grad()
def record(name: str, repository: str) -> None:
    # AutoTokenizer would build GPT-2's pre-tokenizer for SmolLM2, without the split at digits that its
    # tokenizer.json has. The two cut "\n\n1" differently.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(repository)
    model = AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32, attn_implementation="eager")
    ids = tokenizer(PROSE).input_ids
    assert 600 <= len(ids) <= model.config.max_position_embeddings

    prompts: list[dict[str, Any]] = []
    dated: dict[str, Any] = {}
    if name == "smollm3-3b":
        for kind, fields in DATED_CHATS.items():
            options = {key: value for key, value in fields.items() if key != "messages"}
            prompt_ids = tokenizer.apply_chat_template(
                fields["messages"], add_generation_prompt=True, return_dict=False, **options
            )
            reply = greedy(model, tokenizer, prompt_ids, 40 if "tools" in fields else REPLY_TOKENS)
            dated[kind] = reply | {
                "fields": fields,
                "logprobs": logprobs(model, prompt_ids + reply["reply_ids"]),
            }
    elif tokenizer.chat_template:
        for messages in CHATS:
            prompt_ids = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_dict=False
            )
            prompts.append({"messages": messages} | greedy(model, tokenizer, prompt_ids))
    else:
        for prompt in RAW_PROMPTS:
            prompts.append({"prompt": prompt} | greedy(model, tokenizer, tokenizer(prompt).input_ids))
    result = {
        "model": repository,
        "text": PROSE,
        "ids": ids,
        "logprobs": logprobs(model, ids),
        "prompts": prompts,
    }
    write_json(EXPECTED / f"{name}.json", result | dated, indent=None)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or MODELS:
        record(name, MODELS[name])
