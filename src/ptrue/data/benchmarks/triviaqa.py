"""TriviaQA: quiz questions, each with the aliases of its answer."""

from collections.abc import Iterable
from typing import Any

from ptrue.data.benchmarks.origin import Folder, Hub, Placed, converted, numbered
from ptrue.data.benchmarks.parts import Parts, item, without
from ptrue.data.cells import as_references, as_text
from ptrue.data.layout import Table, from_records
from ptrue.data.suite import Item
from ptrue.data.tables import read_table
from ptrue.errors import InputError

REPOSITORY = "mandarjoshi/trivia_qa"
PROFILE_ROWS = 1000
"""The shipped profiles were designed and fitted on the first rows of dev, which test nothing."""
_SPLITS = {"dev": "validation", "train": "train"}
_UNORDERED = ("dpr-", "evouna-", "flashrag-")
"""The ids of copies that do not put the main answer first. An alias is no example of a reply."""


def table(folder: Folder | None, split: str) -> Table:
    if split not in _SPLITS:
        raise InputError(f"triviaqa has no split {split!r}. Use triviaqa:dev or triviaqa:train.")
    if folder:
        return read_table(folder.file(f"triviaqa/{split}.jsonl"))
    return from_records(f"triviaqa:{split}", _records(None, split))


def load(folder: Folder | None, _: str | None) -> Parts:
    first, test = dev(folder)
    train = _distinct(converted(_records(folder, "train"), _item))
    return {"train": without(train, [*first, *test]), "test": test}


def dev(folder: Folder | None) -> tuple[list[Item], list[Item]]:
    """The profile's rows, and the rest."""
    items = converted(_records(folder, "dev"), _item)
    first = _distinct(items[:PROFILE_ROWS])
    return first, _distinct(items)[len(first) :]


def _item(where: str, record: Any) -> Item:
    id, aliases = as_text(record.get("id")).strip(), as_references(record["reference"])
    main = None if id.startswith(_UNORDERED) else next(iter(aliases), None)
    return item(where, as_text(record["question"]), aliases, main, id=id)


def _records(folder: Folder | None, split: str) -> Placed:
    local = f"triviaqa/{split}.jsonl"
    if folder:
        return folder.records(local)
    file = f"rc.nocontext/{_SPLITS[split]}-00000-of-00001.parquet"
    found = Hub(REPOSITORY, local).records(file, ("question_id", "question", "answer"))
    return numbered(f"triviaqa:{split}", converted(found, _from_hub))


def _from_hub(_: str, record: Any) -> dict[str, Any]:
    return {
        "id": record["question_id"],
        "question": record["question"],
        "reference": list(as_references(record["answer"])),
    }


def _distinct(items: Iterable[Item]) -> list[Item]:
    """The hub lists a question once for each kind of evidence."""
    first: dict[str, Item] = {}
    for one in items:
        first.setdefault(one.row.question, one)
    return list(first.values())
