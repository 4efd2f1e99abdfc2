"""The loop in the caller's own hands."""

import json

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._decode import decode
from ._errors import counts_checked
from ._request import TokenIds, id_list
from ._stages import Gate, StageRunner, row_bytes
from .types import Step


class Session:
    """Tokens that can grow, be cut back and be forked, with the model's logits after them.

    It is made by `Model.session`, and belongs to one thread at a time. It holds no KV memory, but finds its
    past in the model's prefix cache, so any number may be kept and a fork costs nothing.
    """

    def __init__(self, native: _native.Session, gate: Gate) -> None:
        self._native, self._gate = native, gate

    @property
    def tokens(self) -> list[int]:
        """A copy of all its tokens."""
        return self._native.tokens()

    def logits(self) -> NDArray[np.float32]:
        """The logit of each token that could come next, by id. The array is the caller's to change."""
        with self._gate.waiting():
            return np.frombuffer(self._native.logits(), np.float32)

    def push(self, token: int) -> None:
        """Appends a token."""
        with counts_checked():
            self._native.push(token)

    def rewind(self, n: int = 1) -> None:
        """Takes back the last `n` tokens. One must stay."""
        with counts_checked():
            self._native.rewind(n)

    def fork(self) -> "Session":
        """A copy that goes its own way from here."""
        return Session(self._native.fork(), self._gate)

    __copy__ = fork

    def __repr__(self) -> str:
        return f"<Session of {len(self.tokens)} tokens>"


class Sampler:
    """The engine's own stages and draws, for logits that the caller holds. It is made by `Model.sampler`."""

    def __init__(self, native: _native.Sampler, stages: StageRunner) -> None:
        self._native, self._stages = native, stages

    @property
    def seed(self) -> int:
        """The seed that was given or drawn."""
        return self._native.seed()

    def sample(self, logits: ArrayLike, tokens: TokenIds) -> Step:
        """Chooses the token after `tokens`. The draw depends only on the seed and on how many they are."""
        with self._stages.waiting():
            return decode(Step, json.loads(self._native.sample(row_bytes(logits), id_list(tokens))))
