"""A seeded mix of requests for the tiny model: greedy, sampled, constrained, and sharing prefixes."""

import random

from harness import CHAT, COMPLETIONS, ROOT

PROSE = (ROOT / "fixtures/prose.txt").read_text()
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "visits": {"type": "array", "items": {"type": "integer"}}},
    "required": ["city", "visits"],
    "additionalProperties": False,
}
KINDS = [
    {"temperature": 0},
    {"temperature": 0.9, "top_p": 0.9},
    {"temperature": 1.3, "min_p": 0.05, "repetition_penalty": 1.2, "n": 3},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "trip", "schema": SCHEMA}}},
    {"regex": "[a-z ]{20,200}"},
    {"ban": ["the", "in", "er"], "stop": ["zq"]},
]


def mixed_requests(count, seed=0):
    """Pairs of a route and a body."""
    rng = random.Random(seed)
    for index in range(count):
        shared = PROSE[: rng.choice([0, 300, 700])]
        start = rng.randrange(len(PROSE) - 200)
        own = PROSE[start : start + rng.randrange(1, 200)]
        fields = {**rng.choice(KINDS), "seed": index, "max_tokens": rng.randrange(40, 100)}
        if rng.random() < 0.5:
            yield COMPLETIONS, {"prompt": shared + own, "logprobs": 2, **fields}
        else:
            messages = [{"role": "system", "content": shared}, {"role": "user", "content": own}]
            yield CHAT, {"messages": messages, "logprobs": True, "top_logprobs": 2, **fields}
