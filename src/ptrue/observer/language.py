"""Whether a text is in the only language that the shipped heads have learned."""

import re
from unicodedata import normalize

_ENGLISH = frozenset(
    """the and that with for are this from have has it its to be by or not you they which were
    will can their his she at but""".split()  # noqa: SIM905
)
_SAMPLE = 2000
_FEWEST_WORDS = 4
# Names and lists can look a little foreign. This is in log-likelihood for each letter.
_MARGIN = 1.0


def is_english(text: str) -> bool:
    """A text that is too short to tell passes."""
    words = re.findall(r"[^\W\d_]+", text := normalize("NFC", text[:_SAMPLE]))
    letters = "".join(words)
    if sum(letter > "\u024f" for letter in letters) > len(letters) / 2:  # Past the Latin script.
        return False
    common = sum(word.lower() in _ENGLISH for word in words)
    if sum(map(str.islower, words)) < _FEWEST_WORDS - 1 or common >= len(words) / 10:
        return True
    import py3langid  # Its tables take a second to load.

    scores = dict(py3langid.rank(text))
    return bool(max(scores.values()) - scores["en"] < _MARGIN * len(letters))
