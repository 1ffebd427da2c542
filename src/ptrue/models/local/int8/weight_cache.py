"""A model's rounded weights on disk, one file for each product, so that a later start maps them.

A file that is absent or damaged is made again from the checkpoint, with the same numbers.
"""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from ptrue.errors import PtrueError
from ptrue.files import cache_folder, replacing
from ptrue.models.local.int8.rounding import Weights

VERSION = 1


class WeightCache:
    def __init__(self, fingerprint: str) -> None:
        self._fingerprint = fingerprint
        name = hashlib.sha256(fingerprint.encode()).hexdigest()[:32]
        self._folder = cache_folder() / "int8" / f"{name}-{VERSION}"

    def get(self, name: str, make: Callable[[], Weights]) -> Weights:
        path = self._folder / f"{name}.safetensors"
        with (
            suppress(OSError, SafetensorError, RuntimeError, IndexError),
            safe_open(path, "pt") as file,
        ):
            found = Weights(file.get_tensor("whole"), file.get_tensor("scales").clone())
            if file.metadata() == self._seal(name, found):
                return found
        made = make()
        with suppress(OSError, SafetensorError, PtrueError):  # A full disk only costs time.
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                safetensors.torch.save_file(vars(made), scratch, self._seal(name, made))
        return made

    def _seal(self, name: str, weights: Weights) -> dict[str, str]:
        """Summing each row first is several times as fast as a checksum of every byte."""
        sums = weights.whole.view(torch.int64).sum(1)
        checksum = zlib.crc32(sums.numpy().tobytes() + weights.scales.numpy().tobytes())
        about = {"version": VERSION, "model": self._fingerprint, "layer": name, "crc": checksum}
        about["shape"] = f"{weights.whole.dtype} {list(weights.whole.shape)} {weights.scales.dtype}"
        return {key: str(value) for key, value in about.items()}
