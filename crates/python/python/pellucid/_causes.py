"""The methods of a model that change one thing and see what follows."""

import copy
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._decode import decode
from ._errors import InvalidRequestError, counts_checked
from ._request import Fields, Prompt, TokenIds, object_json, request_json
from ._stages import Gate
from .types import Activations, Patch, Why

Site: TypeAlias = Literal["residual", "attention", "feed_forward", "head"]


class Edits(TypedDict, total=False):
    """The request fields that change the forward pass."""

    adapter: str | None
    """The name of a loaded LoRA, or "none"."""
    steer: Mapping[str, float] | None
    """A scale for each loaded control vector to add."""
    edits: Sequence[Mapping[str, Any]] | None
    """Each has `site` and `layer`, and any of `head`, `positions`, `scale` and `add`."""


@dataclass(frozen=True, slots=True, eq=False)
class ControlVector:
    """What is added to the residual stream at a scale of 1, by the layer that the stream is leaving."""

    directions: dict[int, NDArray[np.float32]]
    _file: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it in llama.cpp's GGUF format, for the option `vector`."""
        Path(path).write_bytes(self._file)


class Causes:
    """A part of `Model`."""

    _engine: _native.Engine
    _gate: Gate

    def _ids(self, prompt: Prompt) -> list[int]:
        raise NotImplementedError

    def edited(self, **fields: Unpack[Edits]) -> Self:
        """The same model under an adapter, control vectors or edits. It shares the weights and the cache.

        They hold in scoring, sessions and every inspection, and in requests that do not set their own.
        """
        if unknown := sorted(fields.keys() - Edits.__annotations__.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        model = copy.copy(self)
        model._engine = _native.edited(self._engine, object_json(**fields))
        return model

    def _under(self, keywords: dict[str, Any]) -> _native.Engine:
        """The engine under the edits among an inspection's keywords, which are taken out."""
        fields = {name: keywords.pop(name) for name in Edits.__annotations__ if name in keywords}
        return _native.edited(self._engine, object_json(**fields))

    def why(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        schema: Any = None,
        reply: str | TokenIds | None = None,
        span: str | tuple[int, int] | None = None,
        field: str | None = None,
        exhaustive: bool = False,
        **fields: Unpack[Fields],
    ) -> Why:
        """Finds the sentences of a prompt that caused a reply, by removing them.

        Args:
            prompt: As for `generate`, and so are `system`, `schema` and `**fields`.
            reply: The reply to explain, as text or token ids. Without it, one is generated.
            span: Only this part of the reply: its text, or its first character and the one after its last.
            field: Only this value of a JSON reply, as in "/amount".
            exhaustive: Measures every sentence of a long prompt, instead of ruling some out in groups.
        """
        request = request_json(prompt, fields, system=system, schema=schema)
        query = object_json(reply=reply, span=span, field=field, exhaustive=exhaustive)
        with self._gate.waiting():
            return decode(Why, json.loads(_native.why(self._engine, request, query)))

    def patch(
        self,
        clean: str,
        corrupt: str,
        answer: str,
        *,
        site: Site = "residual",
        head: int | None = None,
        **fields: Unpack[Edits],
    ) -> Patch:
        """Runs `corrupt` once for each layer and position, with the activations of `clean` put in there.

        The two texts must have as many tokens. `answer` is taken as it is, so a word needs its leading space.
        """
        query = object_json(clean=clean, corrupt=corrupt, answer=answer, site=site, head=head)
        with self._gate.waiting():
            parts = json.loads(_native.patch(self.edited(**fields)._engine, query))
        return decode(Patch, {**parts, "restored": np.array(parts["restored"], np.float64)})

    def activations(
        self,
        prompt: Prompt,
        *,
        site: Site = "residual",
        layers: Sequence[int] = (),
        head: int | None = None,
        token: int | None = None,
        **fields: Unpack[Edits],
    ) -> Activations:
        """The activations at one site, after any edits there.

        Args:
            prompt: A plain text, messages or token ids.
            site: Where in a layer to read.
            layers: Only these layers, counted from 0.
            head: Only this head. Without it, the site "head" has all of them side by side.
            token: Only the token at this position. A negative one counts from the end.
        """
        query = object_json(site=site, layer=list(layers), head=head, token=token)
        with self._gate.waiting():
            described, buffers = _native.activations(self.edited(**fields)._engine, self._ids(prompt), query)
        if len({len(buffer) for buffer in buffers}) > 1:
            raise InvalidRequestError("these layers' heads differ in width\n  read one at a time", "layers")
        parts = json.loads(described)
        values = np.stack([np.frombuffer(buffer, np.float32) for buffer in buffers])
        return decode(
            Activations, {**parts, "values": values.reshape(len(buffers), len(parts["tokens"]), -1)}
        )

    def control_vector(
        self, positive: Sequence[str], negative: Sequence[str], *, layers: Sequence[int] = ()
    ) -> ControlVector:
        """The vector that leads from the `negative` texts to the `positive` ones.

        `layers` count from 0, but cannot hold 0. By default they are the middle third.
        """
        with self._gate.waiting(), counts_checked():
            directions, file = _native.control_vector(self._engine, positive, negative, list(layers))
        arrays = {
            int(layer): np.array(values, np.float32) for layer, values in json.loads(directions).items()
        }
        return ControlVector(arrays, file)
