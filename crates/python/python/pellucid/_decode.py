"""From the engine's JSON to the dataclasses that describe it."""

import dataclasses
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")


def decode(kind: type[T], value: Any) -> T:
    """`value` as a `kind`: a dataclass, or a list or dict of them."""
    hint: Any = kind
    decoded: T = _decoder(hint)(value)
    return decoded


@cache
def _decoder(hint: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if dataclasses.is_dataclass(hint) and isinstance(hint, type):
        hints = get_type_hints(hint)
        parts = [(field.name, _decoder(hints[field.name])) for field in dataclasses.fields(hint)]
        return lambda value: hint(*[part(value.get(name)) for name, part in parts])
    if origin is UnionType:  # Always `X | None`.
        present = _decoder(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is list:
        item = _decoder(arguments[0])
        return lambda values: [item(value) for value in values]
    if origin is dict:  # An empty one may be left out.
        item = _decoder(arguments[1])
        return lambda values: {key: item(value) for key, value in (values or {}).items()}
    return bytes if hint is bytes else lambda value: value
