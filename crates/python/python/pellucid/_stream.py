"""A request while it runs."""

import json
from typing import Any, Generic, Self

from . import _native
from ._decode import decode
from ._errors import GenerationError
from ._reply import Parsed, Reply
from ._stages import StageRunner
from .types import Delta


class Stream(Generic[Parsed]):
    """An iterator over a reply's deltas, made by `Model.stream`.

    The request runs whether or not it is read. Closing or dropping the stream cancels it, and so does Ctrl-C
    while the stream waits.
    """

    def __init__(
        self, engine: _native.Engine, request: str, schema: Any, stages: StageRunner, tag: int = 0
    ) -> None:
        self._engine, self._schema, self._stages, self._tag = engine, schema, stages, tag
        self._reply: Reply[Parsed] | None = None
        with stages.waiting(tag):
            self._native = engine.start(request, stages.native, tag)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Delta:
        if (delta := self._read(deltas=True)) is None:
            raise StopIteration
        return delta

    def reply(self) -> Reply[Parsed]:
        """The whole reply. It waits for the end, and skips any deltas that are still unread."""
        self._read(deltas=False)
        if self._reply is None:
            raise GenerationError("the stream was closed or failed, and has no reply")
        return self._reply

    def close(self) -> None:
        """Cancels the request, within one pass of the model."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, *, deltas: bool) -> Delta | None:
        with self._stages.waiting(self._tag):
            try:
                text = self._native.read(deltas)
            except BaseException:
                # A notebook keeps the traceback, and with it this stream, alive.
                self.close()
                raise
        if text is None:
            return None
        if isinstance(event := read_event(self._engine, text, self._schema), Delta):
            return event
        self._reply = event
        return None


def read_event(engine: _native.Engine, text: str, schema: Any) -> Delta | Reply[Any]:
    """A delta or the whole reply, from the engine's JSON."""
    event = json.loads(text)
    if event["type"] == "delta":
        return decode(Delta, event)
    for choice in event["choices"]:
        choice["tokens"] = json.loads(engine.tokens(choice["token_ids"]))
    return decode(Reply, {**event, "_schema": schema})
