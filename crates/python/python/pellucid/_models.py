"""Models that are not loaded: listing, describing and deleting them."""

import json
import os
from dataclasses import dataclass
from typing import Any

from . import _native
from ._decode import decode


@dataclass(frozen=True, slots=True)
class ModelOnDisk:
    """A model in the cache. `problem` says why it cannot run, or is None if it can."""

    name: str
    path: str
    bytes: int
    problem: str | None


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What a model's files say of it. What cannot be read of an unsupported model is None.

    `path` is None until the weights are downloaded. For safetensors, so are `parameters` and `bytes`.
    `types` counts the values that are stored in each type, and `defaults` has the request fields that the
    model sets.
    """

    name: str
    path: str | None
    problem: str | None
    warnings: list[str]
    family: str | None
    layers: int | None
    hidden: int | None
    vocab: int | None
    context: int | None
    parameters: int | None
    bytes: int | None
    types: dict[str, int]
    template: str | None
    dialect: str | None
    thinks: bool
    defaults: dict[str, Any]


@dataclass(frozen=True, slots=True)
class RemovedModels:
    """The names that left the cache, and the disk space that came free."""

    removed: list[str]
    bytes: int


def models() -> list[ModelOnDisk]:
    """The models in the cache that Hugging Face's tools share, in order of name."""
    return decode(list[ModelOnDisk], json.loads(_native.list_models()))


def show_model(name: str | os.PathLike[str]) -> ModelInfo:
    """A model's family, sizes, types, template, dialect and defaults. No weights are downloaded."""
    return decode(ModelInfo, json.loads(_native.show_model(os.fspath(name))))


def remove_model(name: str) -> RemovedModels:
    """Deletes a model from the cache: all of `owner/name`, or with `@revision` or `:TAG` only that part."""
    return decode(RemovedModels, json.loads(_native.remove_model(name)))
