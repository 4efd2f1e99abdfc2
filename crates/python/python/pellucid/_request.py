"""From arguments to a request's JSON. The engine checks the values."""

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidRequestError

TokenIds: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]

Prompt: TypeAlias = str | TokenIds | Sequence[Mapping[str, Any]]
"""A text, token ids, or messages in OpenAI's form."""


class Fields(TypedDict, total=False):
    """The request fields, which are keyword arguments here. None means absent.

    Each comes from the call, else its `preset`, else the model's `generation_config.json`, else its default.
    `pellucid run --help` describes them all.
    """

    # Sampling
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    typical_p: float | None
    top_n_sigma: float | None
    xtc_probability: float | None
    xtc_threshold: float | None
    dry_multiplier: float | None
    dry_base: float | None
    dry_allowed_length: int | None
    dry_penalty_last_n: int | None
    dry_sequence_breakers: Sequence[str] | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | Mapping[str, float] | Mapping[int | str, float] | None
    sampler_order: Literal["default", "transformers", "llama.cpp"] | Sequence[str] | None
    preset: Literal["extract", "code", "chat", "creative"] | None
    # Choices
    seed: int | None
    n: int | None
    vote: bool | None
    vote_regex: str | None
    # Stopping
    max_tokens: int | None
    min_tokens: int | None
    stop: str | Sequence[str] | None
    stop_token_ids: TokenIds | None
    ignore_eos: bool | None
    on_loop: Literal["warn", "stop"] | None
    reasoning_budget: int | None
    # Constraints
    response_format: Mapping[str, Any] | None
    regex: str | None
    grammar: str | None
    choice: Sequence[str] | None
    labels: Sequence[str] | None
    label_calibration: Mapping[str, Any] | None
    quote_from: str | None
    extra_keys: bool | None
    no_small_negatives: bool | None
    # Bans
    ban: str | Sequence[str] | None
    ban_regex: str | Sequence[str] | None
    ban_token_ids: TokenIds | None
    ban_case_sensitive: bool | None
    ban_ascii_words: bool | None
    # Tools
    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: Literal["none", "auto", "required", "any"] | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    dialect: str | None
    no_run_on_tokens: bool | None
    # Prompt
    raw: bool | None
    start_token_ids: TokenIds | None
    token_healing: bool | None
    context: int | None
    context_overflow: Literal["error", "drop_oldest"] | None
    context_keep: int | None
    chat_template_kwargs: Mapping[str, Any] | None
    enable_thinking: bool | None
    reasoning_effort: str | None
    continue_final_message: bool | None
    # Reporting
    logprobs: bool | None
    top_logprobs: int | None
    echo: bool | None
    trace: int | None
    # Edits
    adapter: str | None
    steer: Mapping[str, float] | None
    edits: Sequence[Mapping[str, Any]] | None


# The last two are in a reply's settings, which can be given back as fields.
_KNOWN = frozenset(Fields.__annotations__) | {"server_bans", "loaded_digest"}


def request_json(
    prompt: Prompt | None, fields: Mapping[str, object], *, system: str | None = None, schema: Any = None
) -> str:
    """The request that these arguments make."""
    request = {**_input(prompt, system), **_checked(fields)}
    if schema is not None:
        if request.get("response_format") is not None:
            raise InvalidRequestError("`schema` and `response_format` are both given\n  give one", "schema")
        request["response_format"] = {"type": "json_schema", "json_schema": {"schema": _json_schema(schema)}}
    return object_json(**request)


def object_json(**members: object) -> str:
    """Keyword arguments as a JSON object."""
    return "{" + ",".join(_member(name, value) for name, value in members.items()) + "}"


def _input(prompt: Prompt | None, system: str | None) -> dict[str, object]:
    if prompt is None:
        return {}
    is_list = isinstance(prompt, Sequence) and not isinstance(prompt, str | bytes)
    messages: list[Any] | None = None
    if is_list and any(isinstance(item, Mapping) for item in prompt):
        messages = list(prompt)
    elif is_list and any(isinstance(item, str) for item in prompt):
        raise InvalidRequestError("the prompt is a list of texts\n  give those to generate_many", "prompt")
    if system is None:
        return {"messages": messages} if messages else {"prompt": prompt}
    if not messages and not isinstance(prompt, str):
        raise InvalidRequestError("`system` needs a text or messages, not token ids", "system")
    turns = messages or [{"role": "user", "content": prompt}]
    return {"messages": [{"role": "system", "content": system}, *turns]}


def _checked(fields: Mapping[str, object]) -> Mapping[str, object]:
    """Refuses an unknown keyword, as any function would. Other engines' spellings are known to the engine."""
    for name, value in fields.items():
        if name in ("prompt", "messages"):
            raise TypeError(f"unexpected keyword argument {name!r}; the prompt is the first argument")
        if name not in _KNOWN and value is not None and _native.is_unknown(object_json(**{name: value})):
            hint = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, _KNOWN, 1))
            raise TypeError(f"unexpected keyword argument {name!r}{hint}")
    return fields


def _json_schema(schema: Any) -> object:
    if isinstance(schema, Mapping):
        return schema
    if hasattr(schema, "model_json_schema"):
        made = schema.model_json_schema()
        # Pydantic would drop any other key, so the model need not be free to spend tokens on one.
        for part in [made, *made.get("$defs", {}).values()]:
            if "properties" in part:
                part.setdefault("additionalProperties", False)
        return made
    raise InvalidRequestError(f"`schema` is {schema!r}, but must be a Pydantic class or a dict", "schema")


def _member(name: str, value: object) -> str:
    try:
        if name == "logit_bias" and isinstance(value, Mapping):
            value = list(value.items())  # A NumPy integer cannot be a key.
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)
        text.encode()  # Refuses a lone surrogate.
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequestError(f"`{name}` cannot be written as JSON: {error}", name) from None
    return f"{json.dumps(name)}:{text}"


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value)  # Its own order differs from run to run.
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return list(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def id_list(ids: Iterable[Any]) -> list[int]:
    """Token ids as a list. Bytes are refused, since they would pass for ids."""
    if isinstance(ids, str | bytes | bytearray):
        raise TypeError(f"expected token ids, not {type(ids).__name__}")
    return list(ids)
