"""The exceptions. The native module raises them by name."""

from collections.abc import Iterator
from contextlib import contextmanager


class PellucidError(Exception):
    """The base of this package's exceptions. The message names the cause, the limit and the way out."""

    param: str | None
    """The request field or argument that is at fault, if one is."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param


class InvalidRequestError(PellucidError, ValueError):
    """The request or an option is wrong, and would be refused again."""


class ContextLengthError(InvalidRequestError):
    """The request is too long for the context or for the KV memory."""


class ModelError(PellucidError):
    """The model is unknown, gated, damaged or unsupported."""


class DownloadError(PellucidError):
    """The model could not be fetched or stored."""


class GenerationError(PellucidError):
    """The request failed while it ran. No other request is harmed."""


class StageError(GenerationError):
    """A custom stage raised an exception, which is this one's `__cause__`."""


@contextmanager
def counts_checked() -> Iterator[None]:
    """Refuses a number that the engine's types cannot hold as it refuses any other that is out of range."""
    try:
        yield
    except OverflowError as error:
        raise InvalidRequestError("a token id, an index or a count is negative or far too large") from error
