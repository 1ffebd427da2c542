"""The file that `ptrue label` writes, from the input, the journal and any edits to it.

`labelled_by` is `person`, `model:NAME`, or `not reached` for the rows past a person's last label. A
drawn row keeps a label that it already has. A column that `calibrate` could take for the label,
such as `label`, is renamed `label_1`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ptrue.data.records import Row
from ptrue.labelling.edits import read_edits
from ptrue.labelling.file_desk import FileDesk
from ptrue.labelling.journal import Journal, beside
from ptrue.labelling.sample import MODEL, PERSON, Label, Sample
from ptrue.models.protocol import Missing
from ptrue.observer.findings import doubtful_in, spans_from
from ptrue.server.desk import question_for


class Output:
    def __init__(self, path: Path, sample: Sample, by_person: bool) -> None:
        self._path, self._sample, self._by_person = path, sample, by_person
        self._journal = Journal(beside(path))
        self._judged: dict[str, Label] = {}
        self._take_edits()

    def waiting(self) -> dict[str, Row]:
        done = self._labels()
        return {key: row for key, row in self._sample.unlabelled.items() if key not in done}

    def take_judged(
        self, keys: Iterable[str], verdicts: Sequence[bool | Missing], judge: str
    ) -> Counter[str]:
        """Gives the reasons for which rows stay blank."""
        pairs = zip(keys, verdicts, strict=True)
        self._judged = {key: Label(x, MODEL + judge) for key, x in pairs if isinstance(x, bool)}
        return Counter(one.reason for one in verdicts if isinstance(one, Missing))

    def desk(self) -> FileDesk:
        sample = self._sample

        def wanted() -> tuple[list[str], int]:
            return (keys := list(self.waiting())), len(sample.drawn) - len(keys)

        def marks(key: str) -> list[tuple[int, int]]:
            return doubtful_in(spans_from(sample.table.records[sample.drawn[key]].get("spans")))

        def finish() -> str:
            self.write()
            return f"The rows are in {self._path}."

        about = {
            "title": sample.table.name,
            "question": question_for(observed=False),
            "total": len(sample.drawn),
            "output": str(self._path),
        }
        return FileDesk(self._journal, sample.unlabelled, wanted, marks, "label", about, finish)

    def write(self) -> list[bool | None]:
        """Gives each row's label. The file may have been edited while the page was open."""
        cells = self._take_edits()
        written = self._sample.write(self._path, self._labels(), self._by_person, cells)
        self._journal.note_written(written)
        return list(written.values())

    def _take_edits(self) -> dict[str, dict[str, object]]:
        edits = read_edits(self._path, self._sample, self._journal)
        for key, correct in edits.verdicts.items():
            self._journal.save(key, correct)
        if edits.verdicts:
            self._journal.note_written((self._journal.written or {}) | edits.verdicts)
        return edits.cells

    def _labels(self) -> dict[str, Label]:
        saved = ((key, entry.verdict) for key, entry in self._journal.entries.items())
        return self._judged | {key: Label(x, PERSON) for key, x in saved if isinstance(x, bool)}
