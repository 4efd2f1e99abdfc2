"""Custom stages, and the check that keeps one from waiting for the model that waits for it."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from traceback import format_exception_only
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import GenerationError, InvalidRequestError, StageError, counts_checked

Stage: TypeAlias = Callable[[NDArray[np.float32], list[int]], ArrayLike]
"""A logit processor: from a logit for each id, and the prompt's and the reply's tokens so far, to logits.

A removed token's logit is minus infinity, and cannot be brought back. A stage may change its arguments. It
must depend on them alone, because it may be called twice for a position, or for one that is then taken back.
"""

Stages: TypeAlias = Sequence[Stage] | Mapping[str, Stage]

_this_thread = threading.local()
_waits = threading.Lock()


class Gate:
    """The way to one model's loop. It refuses a wait that could never end."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._waits_for: list[Gate] = []

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Goes around any call that waits for the model."""
        if os.getpid() != self._process:
            raise GenerationError("a model's threads do not survive a fork\n  load it in the child process")
        caller: Gate | None = getattr(_this_thread, "serves", None)
        with counts_checked():
            if caller is None:
                yield
                return
            with _waits:
                if self._leads_to(caller):
                    raise InvalidRequestError(
                        "a stage cannot run the model that is waiting for it\n"
                        "  load a second Model, or write the loop with a session"
                    )
                caller._waits_for.append(self)
            try:
                yield
            finally:
                with _waits:
                    caller._waits_for.remove(self)

    def _leads_to(self, other: "Gate") -> bool:
        return self is other or any(gate._leads_to(other) for gate in self._waits_for)


class StageRunner:
    """Runs the stages of one or more requests, on a thread that ends when this and the requests are gone.

    It is not the caller's thread, so a stream that nobody reads holds up no other request.
    """

    def __init__(self, stages: Stages, gate: Gate) -> None:
        self.native: _native.Stages | None = None
        self._gate = gate
        self._raised: dict[int, BaseException] = {}
        if named := _named(stages):
            self.native, calls = _native.stage_channel(list(named))
            arguments = (calls, list(named.values()), gate, self._raised)
            threading.Thread(target=_serve, args=arguments, name="pellucid-stages", daemon=True).start()

    @contextmanager
    def waiting(self, tag: int = 0) -> Iterator[None]:
        """Goes around a wait for request number `tag`, and ties its failure to its stage's exception."""
        with self._gate.waiting():
            try:
                yield
            except GenerationError as error:
                if (cause := self._raised.pop(tag, None)) is None:
                    raise
                raise StageError(str(error), "stages") from cause


def _named(stages: Stages) -> dict[str, Stage]:
    """A stage is known by its key, or else its function's or its class's name, numbered if that is taken."""
    if callable(stages):
        raise InvalidRequestError("`stages` is one stage\n  put it in a list", "stages")
    named: dict[str, Stage] = {}
    if isinstance(stages, Mapping):
        named.update(stages)
    else:
        for number, stage in enumerate(stages, 1):
            function = getattr(stage, "func", stage)  # Looks through functools.partial.
            name = getattr(function, "__name__", type(function).__name__).strip("<>")
            while name in named:
                name = f"{name}_{number}"
            named[name] = stage
    for name, stage in named.items():
        if not callable(stage):
            raise InvalidRequestError(f"the stage `{name}` cannot be called", "stages")
    return named


def _serve(
    calls: _native.StageCalls, stages: list[Stage], gate: Gate, raised: dict[int, BaseException]
) -> None:
    _this_thread.serves = gate
    while call := calls.take():
        try:
            logits = np.frombuffer(call.logits(), np.float32)
            call.answer(row_bytes(stages[call.stage](logits, call.tokens)))
        except BaseException as error:  # Even SystemExit must reach the request, which waits for an answer.
            raised[call.tag] = error
            call.fail(format_exception_only(error)[0].strip().encode(errors="replace").decode())


def row_bytes(logits: ArrayLike | None) -> bytes:
    """One row of logits, as the native module takes it."""
    row = np.asarray(logits, np.float32)
    if row.ndim != 1:
        given = "None" if logits is None else f"the shape {row.shape}"
        raise InvalidRequestError(f"expected one row of logits, not {given}", "logits")
    return row.tobytes()
