"""Embedders and rerankers."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidRequestError
from ._model import ModelOptions, all_options, show_download
from ._request import object_json
from ._stages import Gate


class EncoderOptions(TypedDict, total=False):
    """How an embedder or a reranker is loaded. Only `quantize` can change a result."""

    quantize: Literal["q8_0", "q4_0"] | None
    """Quantizes the weights as they load. By default they keep their stored precision."""
    threads: int | None
    """How many threads compute a pass; by default, one a core."""
    isa: Literal["auto", "scalar", "avx2", "avx512bw", "avx512", "neon"] | None
    """The instruction set; by default, the best that this CPU has."""


class Embedder:
    """A model that makes one vector of a text, with the same bits in any batch.

    `name` is a hub name or a folder, and defaults to `sentence-transformers/all-MiniLM-L6-v2`.
    """

    name: str
    """The name that it was loaded by."""
    fingerprint: str
    """Names all that decides a vector. Vectors of different fingerprints cannot be compared."""
    dimensions: int
    """The length of a vector."""
    max_tokens: int
    """The most tokens that it reads of a text."""

    def __init__(self, name: str | os.PathLike[str] | None = None, **options: Unpack[EncoderOptions]) -> None:
        self._gate = Gate()
        name = _native.DEFAULT_EMBEDDER if name is None else os.fspath(name)
        self._native = _native.Embedder(name, encoder_options(options), show_download)
        vars(self).update(json.loads(self._native.describe()))

    def __repr__(self) -> str:
        return f"<Embedder {self.name} {self.fingerprint}>"

    def embed(
        self, texts: str | Iterable[str], *, prompt_name: str | None = None, dimensions: int | None = None
    ) -> NDArray[np.float32]:
        """One text's vector, or a row for each of several. A text past `max_tokens` is cut, with a warning.

        Args:
            texts: A text, or any number of them.
            prompt_name: Puts this one of the model's prompts before each text, such as query or document.
            dimensions: Keeps only so many of the first dimensions, and scales the vector to a length of 1.
        """
        listed = [texts] if isinstance(texts, str) else list(texts)
        options = object_json(prompt_name=prompt_name, dimensions=dimensions)
        with self._gate.waiting():
            remarks, numbers = self._native.embed(_checked("texts", listed), options)
        _warn(remarks)
        vectors = np.frombuffer(numbers, np.float32)
        return vectors if isinstance(texts, str) else vectors.reshape(-1, dimensions or self.dimensions)


class Reranker:
    """A cross-encoder, which reads a query with a text and says how well the text answers.

    `name` is a hub name or a folder, and defaults to `cross-encoder/ms-marco-MiniLM-L6-v2`.
    """

    name: str
    """The name that it was loaded by."""
    fingerprint: str
    """Names all that decides a score."""
    max_tokens: int
    """The most tokens that it reads of a query and a text together."""

    def __init__(self, name: str | os.PathLike[str] | None = None, **options: Unpack[EncoderOptions]) -> None:
        self._gate = Gate()
        name = _native.DEFAULT_RERANKER if name is None else os.fspath(name)
        self._native = _native.Reranker(name, encoder_options(options), show_download)
        vars(self).update(json.loads(self._native.describe()))

    def __repr__(self) -> str:
        return f"<Reranker {self.name} {self.fingerprint}>"

    def score(self, query: str, documents: Iterable[str], *, logits: bool = False) -> NDArray[np.float64]:
        """Each document's score from 0 to 1, in order; or with `logits`, the numbers before the sigmoid."""
        if isinstance(documents, str):
            raise TypeError("`documents` is one text; put it in a list")
        with self._gate.waiting():
            remarks, scores = self._native.score(query, _checked("documents", list(documents)), logits)
        _warn(remarks)
        return np.array(scores, np.float64)


def encoder_options(options: Mapping[str, Any]) -> dict[str, object]:
    """The options as the native module takes them."""
    if unknown := sorted(options.keys() - EncoderOptions.__annotations__.keys()):
        known = ", ".join(EncoderOptions.__annotations__)
        raise TypeError(f"unexpected option {unknown[0]!r}; there are {known}")
    return all_options(cast("ModelOptions", options))


def _checked(name: str, texts: list[Any]) -> list[str]:
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InvalidRequestError(f"{name}[{index}] is of type {type(text).__name__}, not a text", name)
    return texts


def _warn(remarks: list[str]) -> None:
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
