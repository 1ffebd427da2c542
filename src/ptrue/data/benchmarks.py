"""Benchmarks that can be named in place of a file."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptrue.data.cells import as_references
from ptrue.data.layout import Table, from_records
from ptrue.data.tables import read_table
from ptrue.errors import InputError, PtrueError
from ptrue.files import expanded


@dataclass(frozen=True)
class Benchmark:
    repository: str
    """The data set's id on the Hugging Face hub."""
    splits: Mapping[str, str]
    """Each split's Parquet file in the repository. The first split is the default."""
    convert: Callable[[Mapping[str, Any]], dict[str, Any]]
    """Turns a record from the hub into one with ptrue's columns."""


def _triviaqa(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "id": record.get("question_id"),
        "question": record["question"],
        "reference": list(as_references(record["answer"])),
    }


BENCHMARKS = {
    "triviaqa": Benchmark(
        "mandarjoshi/trivia_qa",
        {
            "dev": "rc.nocontext/validation-00000-of-00001.parquet",
            "train": "rc.nocontext/train-00000-of-00001.parquet",
        },
        _triviaqa,
    ),
}


def is_benchmark(source: str | os.PathLike[str]) -> bool:
    """Whether `source` is meant as NAME or NAME:SPLIT. An existing file of that name wins."""
    match = re.fullmatch(r"([\w-]{1,50})(:[\w-]{0,50})?", str(source))
    if match is None or Path(source).is_file():
        return False
    return match[1].lower() in BENCHMARKS or not Path(source).exists()


def read_benchmark(spec: str, data_dir: Path | None = None) -> Table:
    """Read NAME/SPLIT.jsonl under `data_dir` or PTRUE_DATA_DIR. With neither, download it."""
    name, _, split = spec.lower().partition(":")
    if name not in BENCHMARKS:
        raise InputError(
            f"{spec} is neither a file nor a benchmark. "
            f"Give a file's name with its suffix, or one of: {', '.join(BENCHMARKS)}."
        )
    benchmark = BENCHMARKS[name]
    split = split or next(iter(benchmark.splits))
    if split not in benchmark.splits:
        choices = " or ".join(f"{name}:{split}" for split in benchmark.splits)
        raise InputError(f"{name} has no split {split!r}. Use {choices}.")
    local = f"{name}/{split}.jsonl"
    if folder := data_dir or os.environ.get("PTRUE_DATA_DIR"):
        # No download in its place: the hub's rows differ, so results would change unnoticed.
        if not expanded(Path(folder, local)).is_file():
            raise InputError(
                f"{Path(folder, local)} does not exist. Point --data-dir or PTRUE_DATA_DIR at the "
                f"folder that holds {local}, or set neither to download it."
            )
        return read_table(Path(folder, local))
    records = read_table(_download(benchmark.repository, benchmark.splits[split], local)).records
    title = f"{name}:{split}"
    return from_records(
        title, ((f"{title}, row {i}", benchmark.convert(row)) for i, row in enumerate(records, 1))
    )


def _download(repository: str, file: str, local: str) -> str:
    remedy = f"pass --data-dir (or set PTRUE_DATA_DIR) with a folder that holds {local}."
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise PtrueError(
            f"Downloading {repository} needs huggingface_hub. Install it, or {remedy}"
        ) from error
    try:
        return hf_hub_download(repository, file, repo_type="dataset")
    except Exception as error:  # the hub's and its HTTP client's errors share no narrower base
        raise PtrueError(
            f"Cannot download {repository} ({type(error).__name__}). "
            f"Check the connection, or {remedy}"
        ) from error
