"""`pellucid batch` and `pellucid embed` as stages of Ray Data. It needs the `ray` extra.

    rows = pellucid.ray.batch(dataset, "HuggingFaceTB/SmolLM2-360M-Instruct", workers=8, cpus=4)
    rows.write_parquet("replies")

A row depends on its record and the job alone, so it does not matter which worker gives it, or how often Ray
runs a block again.
"""

import json
import math
import os
from collections.abc import Mapping
from typing import Any, Unpack

try:
    import pyarrow as pa
    import ray.data
except ImportError as error:
    raise ImportError("pellucid.ray needs Ray: install pellucid[ray]") from error

from . import _native
from ._encoders import Embedder, EncoderOptions, encoder_options
from ._errors import InvalidRequestError
from ._model import Model, ModelOptions, all_options, model_name
from ._request import Fields, request_json

__all__ = ["batch", "embed", "parse_row"]

# A table's column has one type, and these differ in shape from row to row.
_JSON_COLUMNS = ("output", "reasons", "response")


def batch(
    dataset: "ray.data.Dataset",
    model: str | os.PathLike[str] | None = None,
    *,
    workers: int,
    cpus: int = 1,
    batch_size: int = 256,
    options: ModelOptions | None = None,
    template: str | None = None,
    system: str | None = None,
    schema: type | Mapping[str, Any] | None = None,
    cells: bool = False,
    review_below: float | Mapping[str, float] | None = None,
    review_vote_below: float | None = None,
    **fields: Unpack[Fields],
) -> "ray.data.Dataset":
    """Answers every record of a dataset, on workers that each load the model once.

    Args:
        dataset: Records with an `id`, and with `prompt` or `messages` and any request fields, or else with
            the columns of `template`.
        model: A name that every node can load.
        workers: How many copies of the model to run.
        cpus: The CPUs that each reserves, and the threads that it computes with.
        batch_size: How many records a worker takes at a time.
        options: How each worker loads the model.
        template: Makes each prompt from a record's columns, as in `Extract from: {{ message }}`.
        system: The system message of each record that has none.
        schema: A Pydantic class or a JSON Schema for every reply.
        cells: Reads text in a request field's column as it would be read from CSV: as a number, or as JSON.
        review_below: The confidence under which a row is for review, or one for each JSON Pointer.
        review_vote_below: The share of the votes under which a row is for review.
        **fields: The request fields of a record that does not set them. Seeds are derived from `seed`.

    Returns:
        A row for each record, in no fixed order: `id`, `status`, and then `output`, `reasons` and `response`
        as JSON text, which `parse_row` reads.
    """
    pool = _pool(workers, cpus, batch_size)
    if review_vote_below is not None and not 0 <= review_vote_below <= 1:
        message = f"review_vote_below is {review_vote_below}, but must be from 0 to 1"
        raise InvalidRequestError(message, "review_vote_below")
    below = review_below if isinstance(review_below, Mapping) else {"": review_below}
    thresholds = [f"{pointer}={value}" for pointer, value in below.items() if value is not None]
    job = (request_json(None, fields, schema=schema), template, system, thresholds, review_vote_below)
    loading: ModelOptions = {"threads": cpus, **(options or {})}
    # A bad job or option is refused here, before any worker starts.
    _native.Rows(*job)
    all_options(loading)
    return dataset.map_batches(_Answer, fn_constructor_args=(model_name(model), loading, job, cells), **pool)


def embed(
    dataset: "ray.data.Dataset",
    model: str | os.PathLike[str] | None = None,
    *,
    workers: int,
    cpus: int = 1,
    batch_size: int = 256,
    options: EncoderOptions | None = None,
    column: str = "text",
    output: str = "vector",
    prompt_name: str | None = None,
    dimensions: int | None = None,
) -> "ray.data.Dataset":
    """Gives every record the vector of its text, with the same bits on any worker.

    Args:
        dataset: Records with a text in `column`.
        model: An embedder that every node can load; by default, all-MiniLM-L6-v2.
        workers: How many copies of the model to run.
        cpus: The CPUs that each reserves, and the threads that it computes with.
        batch_size: How many records a worker takes at a time.
        options: How each worker loads the model.
        column: The column of texts. A record with none gets no vector.
        output: The column to add: a list of float32.
        prompt_name: As for `Embedder.embed`.
        dimensions: Likewise.
    """
    pool = _pool(workers, cpus, batch_size)
    loading: EncoderOptions = {"threads": cpus, **(options or {})}
    encoder_options(loading)
    arguments = (model, loading, column, output, {"prompt_name": prompt_name, "dimensions": dimensions})
    return dataset.map_batches(_Embed, fn_constructor_args=arguments, **pool)


def _pool(workers: int, cpus: int, batch_size: int) -> dict[str, Any]:
    for name, count in [("workers", workers), ("cpus", cpus), ("batch_size", batch_size)]:
        if count < 1:
            raise InvalidRequestError(f"{name} is {count}, but must be at least 1", name)
    compute = ray.data.ActorPoolStrategy(size=workers)
    return {"compute": compute, "num_cpus": cpus, "batch_size": batch_size, "batch_format": "pyarrow"}


def parse_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of `batch` with its JSON columns parsed: a line of what `pellucid batch` writes."""
    return {name: json.loads(value) if name in _JSON_COLUMNS else value for name, value in row.items()}


class _Answer:
    """One worker."""

    def __init__(self, name: str, options: ModelOptions, job: tuple[Any, ...], cells: bool) -> None:
        self._model, self._rows, self._cells = Model(name, **options), _native.Rows(*job), cells

    def __call__(self, records: "pa.Table") -> "pa.Table":
        id_column = next((name for name in ("custom_id", "id") if name in records.column_names), None)
        if id_column is None:
            raise InvalidRequestError("a dataset's rows have no numbers to go by\n  add a column `id`", "id")
        texts = [_record_json(record) for record in records.to_pylist()]
        rows = [json.loads(row) for row in self._rows.run(self._model._engine, texts, self._cells)]
        columns = {"status": [row["status"] for row in rows]}
        columns |= {
            name: [json.dumps(row[name], ensure_ascii=False) for row in rows] for name in _JSON_COLUMNS
        }
        typed = {name: pa.array(values, pa.large_string()) for name, values in columns.items()}
        return pa.table({"id": records[id_column], **typed})


class _Embed:
    """One worker."""

    def __init__(
        self, name: str | None, options: EncoderOptions, column: str, output: str, how: dict[str, Any]
    ) -> None:
        self._embedder, self._column, self._output, self._how = Embedder(name, **options), column, output, how

    def __call__(self, records: "pa.Table") -> "pa.Table":
        if self._column not in records.column_names:
            message = f"the dataset has no column {self._column!r}, only {records.column_names}"
            raise InvalidRequestError(message, "column")
        if self._output in records.column_names:
            raise InvalidRequestError(f"the dataset has a column {self._output!r} already", "output")
        texts = records[self._column].to_pylist()
        made = iter(self._embedder.embed([text for text in texts if text is not None], **self._how))
        vectors = [None if text is None else next(made) for text in texts]
        return records.append_column(self._output, pa.array(vectors, pa.list_(pa.float32())))


def _record_json(record: dict[str, Any]) -> str:
    """Leaves out what is missing: tables mark that with null or NaN, where JSON Lines has no key."""
    present = {name: value for name, value in record.items() if value is not None and not _is_nan(value)}
    return json.dumps(present, default=_as_text)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _as_text(value: object) -> str | None:
    """Dates and decimals are their text. Bytes that are not text, such as an image, count as missing."""
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError:
        return None
