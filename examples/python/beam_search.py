"""Beam search on forked sessions: the likeliest continuations, which greedy decoding can miss.

python examples/python/beam_search.py "The capital of France is"
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import pellucid


class Beam(NamedTuple):
    logprob: float
    session: pellucid.Session


def beam_search(model: pellucid.Model, prompt: str, width: int = 4, length: int = 12) -> list[Beam]:
    """The `width` best beams, best first."""

    def grow(beam: Beam) -> list[Beam]:
        if beam is not root and beam.session.tokens[-1] in model.end_ids:
            return [beam]
        logits = beam.session.logits().astype(np.float64)
        logprobs = logits - np.logaddexp.reduce(logits)
        children = []
        for token in np.argsort(-logprobs, kind="stable")[:width]:
            fork = beam.session.fork()  # Free: the beams' common past is cached once.
            fork.push(token)
            children.append(Beam(beam.logprob + logprobs[token], fork))
        return children

    root = Beam(0.0, model.session(prompt))
    beams = [root]
    # Sessions that ask for their logits at the same time can share a pass of the model.
    with ThreadPoolExecutor(width) as threads:
        for _ in range(length):
            grown = [child for children in threads.map(grow, beams) for child in children]
            beams = sorted(grown, key=lambda beam: -beam.logprob)[:width]
    return beams


if __name__ == "__main__":
    model = pellucid.Model()
    for logprob, session in beam_search(model, " ".join(sys.argv[1:]) or "The capital of France is"):
        print(f"{logprob:8.3f}  {model.detokenize(session.tokens)!r}")
