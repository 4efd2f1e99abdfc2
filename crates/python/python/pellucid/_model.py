"""A loaded model."""

import json
import os
import sys
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, overload

import numpy as np

from . import _native
from ._async import AsyncStream
from ._causes import Causes, Edits
from ._decode import decode
from ._errors import InvalidRequestError, PellucidError, counts_checked
from ._reply import Parsed, Reply
from ._request import Fields, Prompt, TokenIds, id_list, object_json, request_json
from ._session import Sampler, Session
from ._stages import Gate, StageRunner, Stages
from ._stream import Stream
from .types import Attention, Embeddings, LensLayer, Neighbor, Score, Step, Token

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

# Enough to keep every pass full while the oldest request is waited for, and few enough to bound the memory.
_MAX_IN_FLIGHT = 512

_Path: TypeAlias = str | os.PathLike[str]
_Files: TypeAlias = _Path | Sequence[_Path] | Mapping[str, _Path]


class ModelOptions(TypedDict, total=False):
    """How a model is loaded. Those from `threads` on change no reply."""

    quantize: Literal["q8_0", "q4_0"] | None
    """Quantizes the weights as they load. By default they keep their stored precision."""
    kv: Literal["f16", "f32", "q8_0"] | None
    """The type of cached keys and values; f16 by default."""
    context: int | None
    """The most tokens of prompt and reply together; by default, all that the model supports."""
    chat_template: str | os.PathLike[str] | None
    """A file of Jinja that replaces the model's chat template."""
    lora: _Files | None
    """LoRA adapters to load: a path, a list, or paths by name. A lone one applies to every request."""
    vector: _Files | None
    """Control vectors to load, likewise. A request names them in `steer`."""
    threads: int | None
    """How many threads compute a pass; by default, one a physical core."""
    kv_memory: int | None
    """The most bytes of keys and values; by default, half of the free memory."""
    request_memory: int | None
    """The most bytes that requests hold besides those; by default, a third of the free memory."""
    prefill_chunk: int | None
    """The most prompt tokens in one pass; 256 by default."""
    isa: Literal["auto", "scalar", "avx2", "avx512bw", "avx512", "neon"] | None
    """The instruction set; by default, the best that this CPU has."""
    speculate: Literal["off", "lookup"] | None
    """Whether to guess tokens ahead from the text so far; lookup by default."""
    draft: str | os.PathLike[str] | None
    """A smaller model with the same tokenizer, which guesses tokens ahead too."""


class Model(Causes):
    """A model, downloaded first if the cache lacks it.

    `name` is a hub name (`owner/name`, `owner/name@revision`, `owner/name:Q4_K_M`), a folder or a `.gguf`
    file. It defaults to `PELLUCID_MODEL`, and then to SmolLM2-360M-Instruct. Calls from any number of threads
    share the model's passes and its prefix cache, and none holds the GIL while it waits.
    """

    name: str
    """The name that it was loaded by."""
    fingerprint: str
    """Names all that decides a reply besides the request."""
    context: int
    """The most tokens of prompt and reply together."""
    vocab_size: int
    """How many tokens it chooses among."""
    layers: int
    """How many transformer layers it has."""
    heads: int
    """How many attention heads a layer has."""
    end_ids: list[int]
    """Every token that ends a reply."""
    adapters: list[str]
    """The names of the loaded LoRA adapters."""
    vectors: list[str]
    """The names of the loaded control vectors."""

    def __init__(self, name: str | os.PathLike[str] | None = None, **options: Unpack[ModelOptions]) -> None:
        self._gate = Gate()
        self._engine = _native.Engine(model_name(name), all_options(options), show_download)
        vars(self).update(json.loads(self._engine.describe()))

    def __repr__(self) -> str:
        return f"<Model {self.name} {self.fingerprint}>"

    def generate(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        schema: type[Parsed] | Mapping[str, Any] | None = None,
        stages: Stages = (),
        **fields: Unpack[Fields],
    ) -> Reply[Parsed]:
        """Answers a prompt.

        Args:
            prompt: A user's message (plain text with `raw=True`), messages in OpenAI's form, or token ids.
            system: A system message to put first.
            schema: A Pydantic class or a JSON Schema. The reply is valid under it, and has `parsed`.
            stages: Custom logit processors, in a list or by name. They run before `temperature`, unless
                `sampler_order` places them.
            **fields: Any request fields, such as `temperature`, `seed`, `max_tokens`, `ban` and `trace`.
        """
        with self.stream(prompt, system=system, schema=schema, stages=stages, **fields) as stream:
            return stream.reply()

    def stream(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        schema: type[Parsed] | Mapping[str, Any] | None = None,
        stages: Stages = (),
        **fields: Unpack[Fields],
    ) -> Stream[Parsed]:
        """Starts what `generate` does, and returns the reply's deltas as they come."""
        request = request_json(prompt, fields, system=system, schema=schema)
        return Stream(self._engine, request, schema, StageRunner(stages, self._gate))

    async def agenerate(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        schema: type[Parsed] | Mapping[str, Any] | None = None,
        stages: Stages = (),
        **fields: Unpack[Fields],
    ) -> Reply[Parsed]:
        """`generate`, for asyncio. Cancelling the task cancels the request."""
        return await self.astream(prompt, system=system, schema=schema, stages=stages, **fields).reply()

    def astream(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        schema: type[Parsed] | Mapping[str, Any] | None = None,
        stages: Stages = (),
        **fields: Unpack[Fields],
    ) -> AsyncStream[Parsed]:
        """`stream`, for asyncio."""
        request = request_json(prompt, fields, system=system, schema=schema)
        return AsyncStream(self._engine, request, schema, StageRunner(stages, self._gate))

    @overload
    def generate_many(
        self,
        prompts: Iterable[Prompt],
        *,
        system: str | None = None,
        schema: type[Parsed] | Mapping[str, Any] | None = None,
        stages: Stages = (),
        return_exceptions: Literal[False] = False,
        **fields: Unpack[Fields],
    ) -> list[Reply[Parsed]]: ...

    @overload
    def generate_many(
        self,
        prompts: Iterable[Prompt],
        *,
        system: str | None = None,
        schema: type[Parsed] | Mapping[str, Any] | None = None,
        stages: Stages = (),
        return_exceptions: bool,
        **fields: Unpack[Fields],
    ) -> list[Reply[Parsed] | PellucidError]: ...

    def generate_many(
        self,
        prompts: Iterable[Prompt],
        *,
        system: str | None = None,
        schema: Any = None,
        stages: Stages = (),
        return_exceptions: bool = False,
        **fields: Unpack[Fields],
    ) -> list[Any]:
        """Answers prompts as one batch. The replies are in order, and each is what `generate` would give.

        The first error cancels the rest and is raised, unless `return_exceptions` puts each in its reply's
        place.
        """
        if isinstance(prompts, str):
            raise TypeError("`prompts` is one text; put it in a list, or call generate")
        runner = StageRunner(stages, self._gate)
        running: deque[tuple[int, Stream[Any]]] = deque()
        results: list[Any] = []

        def fail(index: int, error: PellucidError) -> None:
            if not return_exceptions:
                error.add_note(f"in prompts[{index}]")
                raise error
            results[index] = error

        def finish_oldest() -> None:
            index, stream = running.popleft()
            try:
                results[index] = stream.reply()
            except PellucidError as error:
                fail(index, error)

        try:
            for index, prompt in enumerate(prompts):
                results.append(None)
                try:
                    request = request_json(prompt, fields, system=system, schema=schema)
                    running.append((index, Stream(self._engine, request, schema, runner, index)))
                except PellucidError as error:
                    fail(index, error)
                if len(running) == _MAX_IN_FLIGHT:
                    finish_oldest()
            while running:
                finish_oldest()
        finally:
            for _, stream in running:
                stream.close()
        return results

    def tokenize(self, text: str) -> list[int]:
        """The ids of plain text. Special tokens are parsed, and BOS comes first if the model wants one."""
        return self._engine.tokenize(text)

    def detokenize(self, ids: TokenIds) -> str:
        """The text of some tokens, special ones included."""
        with counts_checked():
            return self._engine.detokenize(id_list(ids))

    def next(self, prompt: Prompt, *, stages: Stages = (), **fields: Unpack[Fields]) -> Step:
        """The next token's distribution, stage by stage, with `trace` candidates (10).

        A text is continued as it is; messages, or `raw=False`, apply the chat template. The logits of the
        last few prompts are kept, so trying other settings needs no forward pass.
        """
        runner = StageRunner(stages, self._gate)
        with runner.waiting():
            return decode(Step, json.loads(self._engine.next(_plain_request(prompt, fields), runner.native)))

    def score(self, prompt: Prompt, **fields: Unpack[Edits]) -> Score:
        """The log-probability, rank and entropy of each token of a text, and its perplexity."""
        with self._gate.waiting():
            return decode(Score, json.loads(self.edited(**fields)._engine.score(self._ids(prompt))))

    def embeddings(
        self, prompt: Prompt, *, layer: int = 0, project: int | None = None, **more: Any
    ) -> Embeddings:
        """Each token's vector after `layer` layers; 0 is the embedding table.

        With `project`, the vectors are their coordinates on that many principal components.
        """
        engine = self._under(more)
        query = object_json(layer=layer, project=project, **more)
        with self._gate.waiting():
            described, vectors = engine.embeddings(self._ids(prompt), query)
        tokens = decode(list[Token], json.loads(described))
        return Embeddings(tokens, np.frombuffer(vectors, np.float32).reshape(len(tokens), -1))

    def neighbors(self, expression: str, *, top: int = 10, **more: Any) -> list[Neighbor]:
        """The tokens nearest in embedding space to a word, or to a sum such as `king - man + woman`."""
        with self._gate.waiting():
            found = self._engine.neighbors(expression, object_json(top=top, **more))
        return decode(list[Neighbor], json.loads(found))

    def attention(
        self,
        prompt: Prompt,
        *,
        token: int = -1,
        layers: Sequence[int] = (),
        heads: Sequence[int] = (),
        mean: bool = False,
        skip_first: bool = False,
        **more: Any,
    ) -> Attention:
        """What one token attends to.

        Args:
            prompt: A plain text, messages or token ids.
            token: The position of the token that attends. A negative one counts from the end.
            layers: Only these layers, counted from 0.
            heads: Only these heads, counted from 0.
            mean: Gives each layer one row, the mean of its heads.
            skip_first: Zeroes the first token's weight, where heads park what they have no use for, and
                scales the rest to sum to 1.
        """
        engine = self._under(more)
        chosen = {"token": token, "layer": list(layers), "head": list(heads)}
        query = object_json(**chosen, mean=mean, skip_first=skip_first, **more)
        with self._gate.waiting():
            described, weights = engine.attention(self._ids(prompt), query)
        parts = json.loads(described)
        shape = (len(parts["layers"]), -1, len(parts["tokens"]))
        return decode(Attention, {**parts, "weights": np.frombuffer(weights, np.float32).reshape(shape)})

    def lens(self, prompt: Prompt, *, top: int = 5, **more: Any) -> list[LensLayer]:
        """What each layer would predict after a text: the logit lens."""
        engine = self._under(more)
        with self._gate.waiting():
            layers = engine.lens(self._ids(prompt), object_json(top=top, **more))
        return decode(list[LensLayer], json.loads(layers))

    def session(self, prompt: Prompt, **fields: Unpack[Edits]) -> Session:
        """A session that starts with a plain text, with messages in the chat template, or with token ids."""
        with counts_checked():
            return Session(self.edited(**fields)._engine.session(self._ids(prompt)), self._gate)

    def sampler(
        self, prompt: Prompt | None = None, *, stages: Stages = (), **fields: Unpack[Fields]
    ) -> Sampler:
        """The engine's sampler with these settings, for a session's logits.

        Given the session's prompt, it tells prompt from output, and so chooses the very tokens that
        `generate` would. Constraints and bans are refused: they hold only in a whole request.
        """
        runner = StageRunner(stages, self._gate)
        return Sampler(self._engine.sampler(_plain_request(prompt, fields), runner.native), runner)

    def _ids(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return self.tokenize(prompt)
        if any(isinstance(item, Mapping) for item in prompt):
            return self._engine.prompt_ids(request_json(prompt, {"max_tokens": 0}))
        return id_list(prompt)


def model_name(name: str | os.PathLike[str] | None) -> str:
    """The name that was given, or else the default."""
    return (os.environ.get("PELLUCID_MODEL") or DEFAULT_MODEL) if name is None else os.fspath(name)


def all_options(options: ModelOptions) -> dict[str, object]:
    """Every option, with None for those that were not given."""
    if unknown := sorted(options.keys() - ModelOptions.__annotations__.keys()):
        raise TypeError(
            f"unexpected option {unknown[0]!r}; there are {', '.join(ModelOptions.__annotations__)}"
        )
    for name, value in options.items():
        if isinstance(value, int) and not 0 < value < 2**63:
            raise InvalidRequestError(f"{name} is {value}, but must be at least 1 and under 2**63", name)
    files = {"lora": _named(options.get("lora")), "vector": _named(options.get("vector"))}
    return {**dict.fromkeys(ModelOptions.__annotations__), **options, **files}


def _named(files: _Files | None) -> list[tuple[str | None, str]]:
    """Each file's path, after the name that it was given, if any."""
    if isinstance(files, Mapping):
        return [(name, os.fspath(path)) for name, path in files.items()]
    paths = [files] if isinstance(files, str | os.PathLike) else files or []
    return [(None, os.fspath(path)) for path in paths]


def _plain_request(prompt: Prompt | None, fields: Fields) -> str:
    is_plain = isinstance(prompt, str) and fields.get("raw") is None
    return request_json(prompt, {**fields, "raw": True} if is_plain else fields)


def show_download(file: str, done: int, total: int) -> None:
    if total >= 1e6 and sys.stderr:
        # The escapes keep a file's name from steering the terminal.
        line = f"\rdownloading {file!a}: {done / total:.0%} of {total / 1e6:,.1f} MB"
        print(line, end="\n" if done == total else "", file=sys.stderr, flush=True)
