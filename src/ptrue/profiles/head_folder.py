"""A trained head's folder: head.json, head.safetensors and, if it has one, its model."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from ptrue.errors import InputError
from ptrue.files import expanded, write_whole
from ptrue.formats import require_version, undamaged
from ptrue.signals.heads import Head, HeadSpec
from ptrue.stats.linear import Linear

VERSION = 1
MODEL = "model"
_DOCUMENT, _ARRAYS = "head.json", "head.safetensors"
_MOST_BYTES = 256 * 2**20


@dataclass(frozen=True)
class SavedHead:
    folder: Path
    head: Head
    report: dict[str, Any]

    @property
    def trained_on(self) -> frozenset[int]:
        return self.head.trained_on


@dataclass(frozen=True)
class _Document:
    terms: HeadSpec
    report: dict[str, Any]


def save_head(
    folder: Path, head: Head, trained_on: Iterable[int], report: Mapping[str, Any]
) -> None:
    arrays = {
        "readout": head.readout.vector,
        "trained_on": np.array(sorted(set(trained_on)), dtype=np.uint64),
    }
    document = TypeAdapter(_Document).dump_python(_Document(_in(Path(), head.spec), dict(report)))
    write_whole(folder / _ARRAYS, safetensors.numpy.save(arrays))
    write_whole(
        folder / _DOCUMENT, json.dumps({"version": VERSION, **document}, indent=1) + "\n"
    )  # Last, so that it marks a whole head.


def read_head(path: str | os.PathLike[str]) -> SavedHead:
    folder = expanded(path)
    if not (folder / _DOCUMENT).is_file():
        raise InputError(
            f"There is no head at {folder}. Give a folder that `ptrue train ik` or "
            "`ptrue train true` has finished writing."
        )
    remedy = "Restore it from a copy, or train it again."
    with undamaged(f"The head in {folder} is damaged", remedy):
        if max((folder / name).stat().st_size for name in (_DOCUMENT, _ARRAYS)) > _MOST_BYTES:
            raise ValueError(f"a file is larger than {_MOST_BYTES // 2**20} MiB")
        text = (folder / _DOCUMENT).read_text(encoding="utf-8-sig")
        require_version(json.loads(text)["version"], VERSION, folder)
        document = TypeAdapter(_Document).validate_json(text)
        arrays = safetensors.numpy.load((folder / _ARRAYS).read_bytes())
        spec, trained_on = _in(folder.resolve(), document.terms), arrays["trained_on"].tolist()
        head = Head(spec, Linear.of(arrays["readout"]), frozenset(trained_on))
        return SavedHead(folder, head, document.report)


def _in(folder: Path, spec: HeadSpec) -> HeadSpec:
    """The tuned model is found beside the head, so that the folder can move."""
    return replace(spec, tuned=spec.tuned and replace(spec.tuned, name=str(folder / MODEL)))
