"""Whether two words are spellings or forms of one word.

An edit distance would not do: Ireland is one letter from Iceland, and nitrate from nitrite.
"""

import re
from functools import lru_cache

from ptrue.grading.text import is_number
from ptrue.grading.vocabulary import FORENAMES, VARIANTS

_STEM = 5  # The fewest letters of a word that may vary, or of what an ending leaves.
_LONG = 8  # The fewest letters of a word in which a vowel may be another.
_SOUNDS = tuple(
    (re.compile(pattern), sound)
    for pattern, sound in (
        *(("ph", "f"), ("[ao]e", "e"), ("ou", "o"), ("y", "i"), ("z", "s"), ("w", "v")),
        *(("x", "ks"), ("(?<=[gkr])h", ""), ("c(?![ehi])|q", "k"), (r"(.)\1", r"\1")),
    )
)
_ENDINGS = (
    *("s", "es", "e", "y", "ies", "a", "ed", "ing", "ings", "er", "ers", "or", "ors", "ure"),
    *("ic", "ics", "ical", "al", "ism", "ist", "ists", "ion", "ions", "ation", "n", "ian", "ish"),
)


@lru_cache(maxsize=2**14)
def forms(word: str) -> frozenset[str]:
    """Two normalised words are the same if they share one of these."""
    if is_number(word):
        return frozenset([re.sub(r"(?<=\d)(?:st|nd|rd|th)$", "", word)])
    found = {word, FORENAMES.get(word, word), *VARIANTS.get(word, ())}
    if not word.isalpha() or max(len(word), len(sound := _sound(word))) < _STEM:
        return frozenset(found)
    stems = {word[: -len(ending)] for ending in _ENDINGS if word.endswith(ending)}
    found |= {sound, *(_sound(stem) for stem in stems if len(stem) >= _STEM)}
    if len(sound) >= _LONG:  # The first letters and the last tell too many words apart.
        vowels = (at for at in range(3, len(sound) - 3) if sound[at] in "aeiou")
        found.update(
            f"{sound[:at]}{blank}{sound[at + 1 :]}" for at in vowels for blank in ("?", "")
        )
    return frozenset(found)


def _sound(word: str) -> str:
    for pattern, sound in _SOUNDS:
        word = pattern.sub(sound, word)
    return word
