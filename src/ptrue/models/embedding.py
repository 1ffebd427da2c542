"""Sentence embedders: their interface, and opening one without importing torch before it is due."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ptrue.errors import PtrueError

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Vectors of unit length: [texts, width]. A text is cut off at the model's limit."""


def open_embedder(name: str = DEFAULT_EMBEDDER, *, device: str | None = None) -> Embedder:
    try:
        from ptrue.models.local.embedder import LocalEmbedder
    except ImportError as error:
        raise PtrueError(
            f"Comparing meanings needs the `local` extra ({error}). "
            'Install it from the ptrue checkout: pip install ".[local]"'
        ) from error
    return LocalEmbedder(name, device=device)
