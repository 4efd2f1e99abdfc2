"""The parts of results: plain, frozen data, named as in the HTTP responses."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

FinishReason: TypeAlias = Literal["stop", "length", "tool_calls", "content_filter"]
StopCause: TypeAlias = Literal[
    "eos", "stop_string", "stop_token", "constraint", "max_tokens", "context_full", "loop", "dead_end"
]


@dataclass(frozen=True, slots=True)
class Token:
    """A token. `text` has U+FFFD where `bytes` hold only part of a character."""

    id: int
    text: str
    bytes: bytes


@dataclass(frozen=True, slots=True)
class TopLogprob:
    """One of the likeliest tokens at a position."""

    token: Token
    logprob: float


@dataclass(frozen=True, slots=True)
class Logprob:
    """A token's natural log-probability under the model, before any stage. A prompt's first has none."""

    token: Token
    logprob: float | None
    top: list[TopLogprob]


@dataclass(frozen=True, slots=True)
class ModelSpread:
    """How undecided the model was. `effective_choices` equally likely tokens would have this entropy."""

    entropy_bits: float
    effective_choices: float


@dataclass(frozen=True, slots=True)
class FinalSpread:
    """How undecided the sampler was among the tokens that its last stage kept."""

    entropy_bits: float
    effective_choices: float
    kept: int


@dataclass(frozen=True, slots=True)
class StageEffect:
    """What one stage did: the tokens that it left, and the probability of those that it removed."""

    name: str
    kept: int
    removed_mass: float
    entropy_bits: float


@dataclass(frozen=True, slots=True)
class Candidate:
    """A token that could have been chosen, and the stage that removed it, if one did."""

    id: int
    text: str
    logit: float
    model_probability: float
    final_probability: float
    removed_by: str | None


@dataclass(frozen=True, slots=True)
class Step:
    """One token's way through the sampler.

    `margin` is the model's first probability minus its second, and `draw` the uniform number that picked the
    token, or None when greedy. `candidates` are the model's likeliest tokens, and `survivors` the likeliest
    of those that were left to draw from.
    """

    token: Token
    logprob: float
    margin: float
    model: ModelSpread
    final: FinalSpread
    stages: list[StageEffect]
    candidates: list[Candidate]
    draw: float | None
    survivors: list[Candidate] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call to a tool. `arguments` is a JSON object, as the model wrote it."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class FieldConfidence:
    """The lowest probability among one JSON value's tokens, and the likeliest other token at that step."""

    value: float
    runner_up: str | None


@dataclass(frozen=True, slots=True)
class Confidence:
    """The lowest probability of a token that carried content, and the same for each JSON Pointer."""

    value: float
    mean_logprob: float
    fields: dict[str, FieldConfidence]


@dataclass(frozen=True, slots=True)
class Choice:
    """One of a reply's independent continuations.

    `text` is the answer, without thinking, tool calls or the stop string; `tokens` are all that were
    generated. `closed_early` says that the JSON was steered shut to fit the budget. `labels` has each
    label's share, if the request had `labels`.
    """

    index: int
    text: str
    reasoning: str | None
    tool_calls: list[ToolCall]
    token_ids: list[int]
    tokens: list[Token]
    finish_reason: FinishReason
    stop_cause: StopCause
    closed_early: bool
    logprobs: list[Logprob] | None
    confidence: Confidence | None
    trace: list[Step] | None
    labels: dict[str, float] | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens read and written. Cached ones are part of the prompt, and reasoning of the completion."""

    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    reasoning_tokens: int


@dataclass(frozen=True, slots=True)
class Timings:
    """How long a request took."""

    queue_ms: float
    first_token_ms: float
    prefill_tokens_per_s: float
    decode_tokens_per_s: float


@dataclass(frozen=True, slots=True)
class ReplyWarning:
    """A remark on a request or its reply: a code for programs, and a message for people."""

    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Vote:
    """The commonest answer among the choices, and its share of all `n`."""

    answer: str | None
    share: float
    tied: bool
    counts: dict[str, int]


@dataclass(frozen=True, slots=True)
class Echo:
    """The prompt, read back."""

    text: str
    logprobs: list[Logprob] | None


@dataclass(frozen=True, slots=True)
class ToolCallDelta:
    """A piece of a tool call. Only the first has the id and the name."""

    index: int
    id: str | None
    name: str | None
    arguments: str


@dataclass(frozen=True, slots=True)
class Delta:
    """What one choice has gained. It is final: whatever a ban or a stop string could take back is held."""

    choice: int
    text: str
    reasoning: str
    tool_calls: list[ToolCallDelta]
    logprobs: list[Logprob]
    steps: list[Step]


@dataclass(frozen=True, slots=True)
class ScoredToken:
    """One token of a text, given those before it. The likeliest has rank 1; the first has no figures."""

    id: int
    text: str
    logprob: float | None
    rank: int | None
    entropy_bits: float | None


@dataclass(frozen=True, slots=True)
class Score:
    """The model's view of a text. A text of one token has no perplexity."""

    tokens: list[ScoredToken]
    perplexity: float | None

    @property
    def logprobs(self) -> NDArray[np.float64]:
        """The log-probability of every token after the first."""
        return np.array([token.logprob for token in self.tokens[1:]], np.float64)


@dataclass(frozen=True, slots=True)
class Neighbor:
    """A token, and the cosine between its embedding and an expression's."""

    id: int
    text: str
    similarity: float


@dataclass(frozen=True, slots=True)
class Prediction:
    """A token that a layer expects."""

    id: int
    text: str
    probability: float


@dataclass(frozen=True, slots=True)
class LensLayer:
    """What the model would predict if it stopped after one layer."""

    top: list[Prediction]
    entropy_bits: float


@dataclass(frozen=True, slots=True, eq=False)
class Attention:
    """How the last of `tokens` spreads its attention. `weights` is indexed by layer, head and token."""

    tokens: list[Token]
    layers: list[int]
    heads: list[int]
    weights: NDArray[np.float32]
    recurrent_layers: list[int] | None = None
    """The model's layers that keep a state instead of attending, if it has any. They have no weights."""


@dataclass(frozen=True, slots=True, eq=False)
class Embeddings:
    """Tokens, and a row of `vectors` for each."""

    tokens: list[Token]
    vectors: NDArray[np.float32]


@dataclass(frozen=True, slots=True, eq=False)
class Activations:
    """What one site holds. `values` is indexed by layer, token and dimension."""

    tokens: list[Token]
    layers: list[int]
    values: NDArray[np.float32]


@dataclass(frozen=True, slots=True, eq=False)
class Patch:
    """An answer's log-probability after a clean text and a corrupt one.

    `restored` is indexed by layer and position: it is the corrupt text's figure, with the clean text's
    activations put in at that one place.
    """

    tokens: list[Token]
    corrupt_tokens: list[Token]
    layers: list[int]
    clean: float
    corrupt: float
    restored: NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Part:
    """A sentence or line: the characters of a message from `start` to `end`.

    `effect` is the log-probability that the span loses without it, or None if it was ruled out with its
    neighbours.
    """

    message: int
    start: int
    end: int
    text: str
    effect: float | None


@dataclass(frozen=True, slots=True)
class Without:
    """The reply under the same seed and settings, once the parts with these indexes are gone."""

    parts: list[int]
    reply: str
    truncated: bool


@dataclass(frozen=True, slots=True)
class Why:
    """The effect of each part of a prompt on `span`, which is a reply or a part of one.

    An effect matters from `threshold` on. `from_memory` says that none does, except perhaps the last part's,
    which is usually the question.
    """

    reply: str
    span: str
    logprob: float
    parts: list[Part]
    without: Without | None
    threshold: float
    from_memory: bool
    computed_tokens: int


@dataclass(frozen=True, slots=True)
class Passage:
    """A part of a document, as a search found it. `text` is exactly its characters from `start` to `end`."""

    document: str
    start: int
    end: int
    text: str
    score: float
    heading: str | None
    """The titles of the sections that it lies in, or its row's `title`."""
    lines: list[int] | None
    """Its first and last line, from 1, in Markdown and plain text."""
    page: int | None


@dataclass(frozen=True, slots=True)
class Citation:
    """A sentence of a document. `quote` is exactly its characters from `start` to `end`."""

    document: str
    start: int
    end: int
    quote: str
    lines: list[int] | None
    page: int | None


@dataclass(frozen=True, slots=True)
class IndexUpdate:
    """What an update did, in documents."""

    added: int
    changed: int
    unchanged: int
    removed: int
    skipped: int
    passages: int
    """How many the whole index now has."""
    warnings: list[str]
    """Names what was skipped, and what was assumed in reading."""
