"""Answers from your own documents."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, Unpack

from . import _native
from ._decode import decode
from ._encoders import Embedder, Reranker, encoder_options
from ._model import Model
from ._reply import Parsed, Reply
from ._request import Fields, Prompt, object_json, request_json
from ._stages import Gate, StageRunner, Stages
from ._stream import Stream
from .types import Citation, IndexUpdate, Passage

_Path: TypeAlias = str | os.PathLike[str]
_By: TypeAlias = Literal["hybrid", "words", "meaning"]


@dataclass(frozen=True, slots=True)
class Answer(Generic[Parsed]):
    """An answer from an index, or the lack of one."""

    answer: str | None
    """What the model wrote, or None if the documents do not say."""
    citations: list[Citation]
    """The sentences that back it best, best first."""
    support: float
    """From 0 to 1: how much of the answer stands in sentences that bear on the question."""
    weak: bool
    """Whether there is an answer, and its support is under 0.5."""
    relevance: float
    """From 0 to 1: how well the best passage and its best sentence answer the question."""
    passages: list[Passage]
    """The nearest passages, best first."""
    reply: Reply[Parsed] | None
    """The model's whole reply, which has `parsed` under a schema."""


class Question(Generic[Parsed]):
    """A question whose sources have been found, made by `Index.question`. The model has started to answer."""

    stream: Stream[Parsed] | None
    """The answer as it is written, or None if the documents do not say."""

    def __init__(self, native: _native.Question, stream: Stream[Parsed] | None) -> None:
        self._native, self.stream = native, stream

    def answer(self) -> Answer[Parsed]:
        """Waits for the end of the stream, and gives the answer with its citations."""
        reply = text = None
        if self.stream is not None:
            reply = self.stream.reply()
            text = reply.vote.answer if reply.vote and reply.vote.answer is not None else reply.text
        parts = json.loads(self._native.answer(text))
        parts["citations"] = decode(list[Citation], parts["citations"])
        parts["passages"] = decode(list[Passage], parts["passages"])
        return Answer(**parts, reply=reply)


class Index:
    """Documents in one file, to be searched by their words and their meaning. `update` makes the file.

    Models that are not given load when they are first needed, on `threads` threads: the embedder that it was
    made with, or else the default one, and the default reranker.
    """

    path: str
    """Its file."""

    def __init__(
        self,
        path: _Path,
        *,
        embedder: Embedder | None = None,
        reranker: Reranker | None = None,
        threads: int | None = None,
    ) -> None:
        self.path, self._gate = os.fspath(path), Gate()
        self._native = _native.Index(
            path,
            embedder._native if embedder else None,
            reranker._native if reranker else None,
            encoder_options({"threads": threads}),
        )

    def __repr__(self) -> str:
        return f"<Index {self.path}>"

    def update(
        self, paths: _Path | Iterable[_Path], *, progress: Callable[[str, int, int], object] | None = None
    ) -> IndexUpdate:
        """Adds the documents under `paths`, reads changed ones again, and forgets those that are gone.

        Args:
            paths: Folders, documents, or JSON Lines with `id`, `text` and perhaps `title`.
            progress: Is told now and then of the file in hand, the bytes that are done, and all the bytes.
        """
        listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        with self._gate.waiting():
            return decode(IndexUpdate, json.loads(self._native.update(listed, progress)))

    def search(self, query: str, *, top: int = 5, by: _By = "hybrid", rerank: bool = True) -> list[Passage]:
        """The passages that best match a query, best first. No character of the query is special."""
        with self._gate.waiting():
            found = self._native.search(query, object_json(top=top, by=by, rerank=rerank))
        return decode(list[Passage], json.loads(found))

    def ask(
        self,
        model: Model,
        question: Prompt,
        *,
        top: int | None = None,
        by: _By | None = None,
        decline_below: float | None = None,
        system: str | None = None,
        schema: type[Parsed] | Mapping[str, Any] | None = None,
        stages: Stages = (),
        **fields: Unpack[Fields],
    ) -> Answer[Parsed]:
        """Answers from the documents, or declines to.

        Args:
            model: Writes the answer, which is greedy and short unless `fields` say otherwise.
            question: A text, or messages whose last is the user's question.
            top: The most passages that the model is given; 3 by default.
            by: What the search goes by; words and meaning together by default.
            decline_below: The `relevance`, from 0 to 1, under which it declines; 0.7 by default.
            system: As for `Model.generate`, and so are `schema`, `stages` and `fields`.
        """
        options: dict[str, Any] = {"top": top, "by": by, "decline_below": decline_below}
        return self.question(
            model, question, system=system, schema=schema, stages=stages, **options, **fields
        ).answer()

    def question(
        self,
        model: Model,
        question: Prompt,
        *,
        top: int | None = None,
        by: _By | None = None,
        decline_below: float | None = None,
        system: str | None = None,
        schema: type[Parsed] | Mapping[str, Any] | None = None,
        stages: Stages = (),
        **fields: Unpack[Fields],
    ) -> Question[Parsed]:
        """Starts what `ask` does, so that the answer can be read as it comes."""
        asked = request_json(question, fields, system=system, schema=schema)
        options = object_json(top=top, by=by, decline_below=decline_below)
        with self._gate.waiting():
            found = self._native.question(model._engine, asked, options)
        if (request := found.request()) is None:
            return Question(found, None)
        return Question(found, Stream(model._engine, request, schema, StageRunner(stages, model._gate)))
