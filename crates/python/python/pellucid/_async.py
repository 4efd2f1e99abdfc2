"""A request that asyncio waits for."""

import asyncio
import itertools
import os
import threading
from contextlib import suppress
from functools import cache
from typing import Any, Generic, Self
from weakref import WeakValueDictionary

from . import _native
from ._errors import GenerationError
from ._reply import Parsed, Reply
from ._stages import StageRunner
from ._stream import read_event
from .types import Delta


class _Signal(asyncio.Event):
    """An event that another thread may set."""

    def __init__(self) -> None:
        super().__init__()
        self._owner = asyncio.get_running_loop()

    def send(self) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            self._owner.call_soon_threadsafe(self.set)


class _Relay:
    """Passes news from the engines, which never touch the interpreter, to the loops that wait for it.

    It is one thread for any number of requests.
    """

    def __init__(self) -> None:
        self._wakeups = _native.Wakeups()
        self._signals: WeakValueDictionary[int, _Signal] = WeakValueDictionary()
        self._tickets = itertools.count()
        threading.Thread(target=self._serve, name="pellucid-async", daemon=True).start()

    def submit(self, prepared: _native.Prepared, signal: _Signal) -> _native.Submitted:
        ticket = next(self._tickets)
        self._signals[ticket] = signal
        return prepared.submit(self._wakeups, ticket)

    def _serve(self) -> None:
        while (ticket := self._wakeups.take()) is not None:
            if signal := self._signals.get(ticket):
                signal.send()


@cache
def _relay(process: int) -> _Relay:
    """One for each process, because a thread does not survive a fork."""
    return _Relay()


class AsyncStream(Generic[Parsed]):
    """An asynchronous iterator over a reply's deltas, made by `Model.astream`.

    The request starts at `async with` or at the first read. Closing or dropping the stream cancels it, and so
    does cancelling a task while it waits for the stream.
    """

    def __init__(self, engine: _native.Engine, request: str, schema: Any, stages: StageRunner) -> None:
        self._engine, self._request, self._schema, self._stages = engine, request, schema, stages
        self._reply: Reply[Parsed] | None = None
        self._running: _native.Submitted | None = None
        self._news: _Signal | None = None
        self._ended = False
        self._one_reader = asyncio.Lock()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Delta:
        if (delta := await self._read(deltas=True)) is None:
            raise StopAsyncIteration
        return delta

    async def reply(self) -> Reply[Parsed]:
        """The whole reply. It waits for the end, and skips any deltas that are still unread."""
        await self._read(deltas=False)
        if self._reply is None:
            raise GenerationError("the stream was closed or failed, and has no reply")
        return self._reply

    async def aclose(self) -> None:
        """Cancels the request, within one pass of the model."""
        self._end()

    async def __aenter__(self) -> Self:
        async with self._one_reader:
            await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._end()

    def _end(self) -> None:
        self._ended, self._running = True, None
        if self._news:
            self._news.set()

    async def _start(self) -> _Signal:
        self._news = self._news or _Signal()
        if self._running is None and not self._ended:
            # Compiling a schema takes time, but starts nothing, so a cancellation here leaves nothing behind.
            prepared = await asyncio.to_thread(self._engine.prepare, self._request, self._stages.native)
            if not self._ended:
                with self._stages.waiting():
                    self._running = _relay(os.getpid()).submit(prepared, self._news)
        return self._news

    async def _read(self, *, deltas: bool) -> Delta | None:
        try:
            async with self._one_reader:
                news = await self._start()
                # Deltas that are already there must not keep other tasks, or a timeout, from their turn.
                await asyncio.sleep(0)
                while self._running:
                    news.clear()
                    with self._stages.waiting():
                        text = self._running.poll(deltas)
                    if text is None:
                        await news.wait()
                    elif isinstance(event := read_event(self._engine, text, self._schema), Delta):
                        return event
                    else:
                        self._reply = event
                        self._end()
                return None
        except BaseException:
            self._end()
            raise
