"""An LLM inference engine that hides nothing.

    model = pellucid.Model("HuggingFaceTB/SmolLM2-135M-Instruct")
    reply = model.generate("Why is the sky blue?", temperature=0.7, seed=7)
    print(reply.text)

Text comes from a `Model`, and answers from your own documents from an `Index`. The parts of their results are
in `pellucid.types`, and `pellucid.ray` runs a batch on a cluster.
"""

from . import types
from ._async import AsyncStream
from ._causes import ControlVector, Edits
from ._encoders import Embedder, EncoderOptions, Reranker
from ._errors import (
    ContextLengthError,
    DownloadError,
    GenerationError,
    InvalidRequestError,
    ModelError,
    PellucidError,
    StageError,
)
from ._index import Answer, Index, Question
from ._model import Model, ModelOptions
from ._models import ModelInfo, ModelOnDisk, RemovedModels, models, remove_model, show_model
from ._native import VERSION as _VERSION
from ._reply import Reply
from ._request import Fields, Prompt
from ._session import Sampler, Session
from ._stages import Stage
from ._stream import Stream

__version__ = _VERSION

__all__ = [
    "Answer",
    "AsyncStream",
    "ContextLengthError",
    "ControlVector",
    "DownloadError",
    "Edits",
    "Embedder",
    "EncoderOptions",
    "Fields",
    "GenerationError",
    "Index",
    "InvalidRequestError",
    "Model",
    "ModelError",
    "ModelInfo",
    "ModelOnDisk",
    "ModelOptions",
    "PellucidError",
    "Prompt",
    "Question",
    "RemovedModels",
    "Reply",
    "Reranker",
    "Sampler",
    "Session",
    "Stage",
    "StageError",
    "Stream",
    "models",
    "remove_model",
    "show_model",
    "types",
]
