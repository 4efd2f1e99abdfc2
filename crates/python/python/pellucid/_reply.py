"""The whole answer to a request."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from ._errors import GenerationError, InvalidRequestError
from ._notebook import choices_html
from .types import (
    Choice,
    Confidence,
    Echo,
    FinishReason,
    Logprob,
    ReplyWarning,
    Step,
    Timings,
    ToolCall,
    Usage,
    Vote,
)

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Parsed = TypeVar("Parsed", default=Any)
else:
    from typing import TypeVar

    Parsed = TypeVar("Parsed")


@dataclass(frozen=True, repr=False)
class Reply(Generic[Parsed]):
    """The answer to a request. Its properties are those of the first choice.

    The same prompt with `**reply.settings` makes it again, on any model with this `fingerprint`. `prompt` and
    `prompt_token_ids` are exactly what the model was given, with `trace`.
    """

    model: str
    fingerprint: str
    chat: bool
    choices: list[Choice]
    usage: Usage
    seed: int
    settings: dict[str, Any]
    prompt: str | None
    prompt_token_ids: list[int] | None
    echo: Echo | None
    timings: Timings
    warnings: list[ReplyWarning]
    vote: Vote | None
    _schema: Any = field(default=None, compare=False)

    @property
    def text(self) -> str:
        """The answer, without thinking, tool calls or the stop string."""
        return self.choices[0].text

    @property
    def reasoning(self) -> str | None:
        """What the model thought before it answered."""
        return self.choices[0].reasoning

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tools that the model called."""
        return self.choices[0].tool_calls

    @property
    def token_ids(self) -> list[int]:
        """The tokens that were generated."""
        return self.choices[0].token_ids

    @property
    def finish_reason(self) -> FinishReason:
        """Why it ended. It is `length` whenever the budget shaped the reply."""
        return self.choices[0].finish_reason

    @property
    def logprobs(self) -> list[Logprob] | None:
        """One entry a token, with `logprobs`."""
        return self.choices[0].logprobs

    @property
    def confidence(self) -> Confidence | None:
        """How sure the model was, with `logprobs`, `trace` or any constraint."""
        return self.choices[0].confidence

    @property
    def labels(self) -> dict[str, float] | None:
        """Each label's share of the probability, with `labels`."""
        return self.choices[0].labels

    @property
    def trace(self) -> list[Step] | None:
        """One step a token, with `trace`."""
        return self.choices[0].trace

    @property
    def parsed(self) -> Parsed:
        """The answer as an instance of the Pydantic class in `schema`, or else as plain JSON values.

        The class's own validators run here, and may raise: a JSON Schema cannot express them.
        """
        if self.settings.get("response_format", {"type": "text"}) == {"type": "text"}:
            raise InvalidRequestError("the reply is not JSON\n  give `schema` or `response_format`", "schema")
        if self.finish_reason in ("content_filter", "tool_calls"):
            raise GenerationError(f"the reply has no JSON value: it ended as {self.finish_reason}")
        parsed: Parsed = getattr(self._schema, "model_validate_json", json.loads)(self.text)
        return parsed

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Reply(text={self.text!r}, finish_reason={self.finish_reason!r}, seed={self.seed})"

    def _repr_html_(self) -> str:
        return choices_html(self.choices, self.seed)
