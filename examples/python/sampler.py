"""Temperature and top-p by hand: the whole of text generation, in NumPy.

python examples/python/sampler.py "Once upon a time"
"""

import sys

import numpy as np
from numpy.typing import NDArray

import pellucid


def nucleus(logits: NDArray[np.float32], temperature: float, top_p: float) -> NDArray[np.float64]:
    """Each token's chance of being drawn. The token that crosses `top_p` stays, so one always does."""
    weights = np.exp((logits.astype(np.float64) - logits.max()) / temperature)
    order = np.argsort(-weights, kind="stable")
    kept = np.searchsorted(np.cumsum(weights[order]), top_p * weights.sum()) + 1
    weights[order[kept:]] = 0
    chances: NDArray[np.float64] = weights / weights.sum()
    return chances


def write(model: pellucid.Model, prompt: str, max_tokens: int = 40, seed: int = 7) -> str:
    random = np.random.default_rng(seed)
    session = model.session(prompt)
    for _ in range(max_tokens):
        token = random.choice(model.vocab_size, p=nucleus(session.logits(), temperature=0.7, top_p=0.9))
        if token in model.end_ids:
            break
        session.push(token)
    return model.detokenize(session.tokens)


if __name__ == "__main__":
    print(write(pellucid.Model(), " ".join(sys.argv[1:]) or "Once upon a time"))
