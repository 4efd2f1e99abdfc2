"""A green-list watermark as a custom stage, and its detector, which needs the key but no forward pass.

A secret key and the previous token mark a quarter of the vocabulary as green, and the stage favours it.
Text that was written without the key lands on green a quarter of the time. The scheme is that of
Kirchenbauer et al., "A Watermark for Large Language Models".

python examples/python/watermark.py "Once upon a time"
"""

import math
import sys
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

import pellucid

GREEN_SHARE = 0.25


@dataclass
class Watermark:
    key: int
    vocab_size: int
    strength: float = 3.0

    def __call__(self, logits: NDArray[np.float32], tokens: list[int]) -> NDArray[np.float32]:
        logits[self.green_after(tokens[-1])] += self.strength
        return logits

    def green_after(self, token: int) -> NDArray[np.bool_]:
        return np.random.default_rng([self.key, token]).random(self.vocab_size) < GREEN_SHARE

    def z_score(self, tokens: list[int]) -> float:
        """How many standard deviations greener than chance some tokens are. Over 4 is strong evidence."""
        pairs = set(pairwise(tokens))  # A repeated pair is no new evidence.
        green = sum(bool(self.green_after(previous)[token]) for previous, token in pairs)
        deviation = math.sqrt(len(pairs) * GREEN_SHARE * (1 - GREEN_SHARE))
        return (green - len(pairs) * GREEN_SHARE) / deviation if pairs else 0.0


if __name__ == "__main__":
    model = pellucid.Model()
    prompt = " ".join(sys.argv[1:]) or "Once upon a time"
    watermark = Watermark(key=2024, vocab_size=model.vocab_size)
    for label, stages in [("plain", []), ("marked", [watermark])]:
        reply = model.generate(prompt, raw=True, stages=stages, min_tokens=100, max_tokens=100, seed=7)
        print(f"{label}: z = {watermark.z_score(reply.token_ids):.1f}\n{reply.text!r}\n")
