"""A folder of text files, cut into passages and searched with BM25.

Hidden files and links to folders are skipped. A passage is about 100 words. Matching is by whole
words, ignoring case and accents, with no stemming, and in Chinese, Japanese and Thai each character
is a word. A folder is known by a digest of its files' relative names and text, so moving it or
changing line endings keeps its identity.
"""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from ptrue.data.normalise import words
from ptrue.errors import InputError
from ptrue.files import expanded

SUFFIXES = (".txt", ".md", ".rst")
MAX_BYTES = 20_000_000
PASSAGE_WORDS = 100

# In scripts written without spaces, two characters count as a word. So do 40 of an endless one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u3400-\u9fff"
_WORD = rf"(?:[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]{{1,40}})"
_ENDS = (  # Of paragraphs, sentences, lines, and runs of words: each is tried if the last fails.
    re.compile(r"\n\s*\n"),
    re.compile(r"""[.!?\u061f\u0964]["')\u201d\u00bb]?\s+|[\u3002\uff01\uff1f]"""),
    re.compile(r"\n"),
    re.compile(rf"(?:{_WORD}\s*){{1,{PASSAGE_WORDS}}}"),
)


class Documents:
    """The folder is read once. Searching changes nothing, so threads may share it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        import bm25s

        root = expanded(folder)
        texts = sorted((_name(path, root), _read(path)) for path in _files(root))
        self.digest = hashlib.sha256(json.dumps(texts).encode()).hexdigest()
        self._passages = list(dict.fromkeys(p for _, text in texts for p in cut_passages(text)))
        self._vocabulary: dict[str, int] = {}
        vocabulary, normalise = self._vocabulary, cache(words)
        numbered = [
            [vocabulary.setdefault(term, len(vocabulary)) for term in _terms(passage, normalise)]
            for passage in self._passages
        ]
        if not self._vocabulary:
            raise InputError(
                f"{root} holds no text to search. Put {', '.join(SUFFIXES)} files in it."
            )
        self._index = bm25s.BM25(method="lucene")
        self._index.index((numbered, dict(self._vocabulary)), show_progress=False)

    def search(self, query: str, passages: int) -> list[str]:
        """At most that many passages, best first. Each shares a word with the query."""
        if passages < 1:
            raise InputError(f"Cannot retrieve {passages} passages. Ask for at least 1.")
        known = [self._vocabulary[term] for term in _terms(query) if term in self._vocabulary]
        if not known:
            return []
        scores = self._index.get_scores(list(dict.fromkeys(known)))
        best = np.argsort(-scores, kind="stable")[:passages]
        return [self._passages[index] for index in best if scores[index] > 0]


def cut_passages(text: str) -> Iterator[str]:
    """Passages as near to `PASSAGE_WORDS` long as the text's own bounds allow."""
    passage, size = "", 0
    for piece, count in _pieces(text, 0):
        new_section = piece.startswith("#") and size > PASSAGE_WORDS / 4
        if new_section or size + count / 2 > PASSAGE_WORDS:
            yield passage.strip()
            passage, size = "", 0
        passage, size = passage + piece, size + count
    if size:
        yield passage.strip()


def _pieces(text: str, level: int) -> Iterator[tuple[str, int]]:
    start = 0
    for end in [*(match.end() for match in _ENDS[level].finditer(text)), len(text)]:
        piece, start = text[start:end], end
        count = len(re.findall(_WORD, piece))
        if count > PASSAGE_WORDS:
            yield from _pieces(piece, level + 1)
        else:
            yield piece, count


def _terms(text: str, normalise: Callable[[str], tuple[str, ...]] = words) -> list[str]:
    # Apostrophes part words here, so that "école" finds "l'école" and "Oslo" finds "Oslo's".
    return [term for chunk in re.split(r"[\s'\u2019]+", text) for term in normalise(chunk)]


def _files(root: Path) -> list[Path]:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Give a folder of {', '.join(SUFFIXES)} files.")
    found, size = [], 0
    for parent, folders, names in os.walk(root, onerror=_refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.suffix.lower() not in SUFFIXES:
                continue
            if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file can raise)
                raise InputError(f"Cannot read {path} as a file. Repair or remove it.")
            found.append(path)
            if (size := size + path.stat().st_size) > MAX_BYTES:
                raise InputError(
                    f"{root} holds more than {MAX_BYTES // 10**6} MB of text. "
                    "Give a smaller folder, or retrieve with a function of your own."
                )
    return found


def _refuse(error: OSError) -> None:
    raise InputError(
        f"Cannot read {error.filename}: {error.strerror}. Make it readable, or remove it."
    ) from error


def _name(path: Path, root: Path) -> str:
    return unicodedata.normalize("NFC", path.relative_to(root).as_posix())


def _read(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        _refuse(error)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or remove it.")
    return unicodedata.normalize("NFC", text).strip()
