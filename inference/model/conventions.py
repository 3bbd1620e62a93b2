"""How labels are coded where a request does not say.

A fit rebuilds its model whenever it is opened, and its draws mean something only under the rules
that it was made by. So its recipe names a format, and the rules of a released format never change.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

FORMAT = 2
"""Of the recipes and fits that this release writes."""

_YES = {"yes", "ja", "oui", "si", "sim", "tak", "evet", "igen", "kylla", "да", "はい", "是", "כן"}
# These mean yes only beside one that means no.
_AFFIRMATIVE = _YES | {
    *("y", "j", "s", "o", "t", "da", "ano", "ya", "true", "wahr", "vrai", "verdadero", "vero"),
    *("success", "successful", "succeeded", "ok", "pass", "passed", "win", "won", "hit"),
    *("positive", "pos", "+", "present", "correct", "right", "agree", "accept", "accepted"),
    *("approved", "erfolg", "succes", "exito", "richtig"),
}
_NEGATIVE = {
    *("no", "n", "f", "nein", "non", "nee", "nej", "nei", "nao", "ne", "nu", "tidak", "false"),
    *("falsch", "faux", "falso", "failure", "fail", "failed", "error", "loss", "lose", "lost"),
    *("miss", "negative", "neg", "-", "absent", "wrong", "reject", "rejected", "declined"),
    *("denied", "misserfolg", "echec", "fracaso"),
}
_NEGATION = re.compile(r"(?:did not|not|non|no|nicht|kein|un|in|dis)[ _-]?")


def folded(label: str) -> str:
    """Without case or accents."""
    if label.isascii():
        return label.lower()
    parts = unicodedata.normalize("NFD", label.casefold())
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", parts))


def _as_in_a_dictionary(label: str) -> tuple[str, str]:
    """Of labels that differ by case alone, the lower comes first, as in R."""
    return folded(label), label.swapcase()


def affirms(label: str, other: str) -> bool:
    """Whether it is the yes of the two: `ja` beside `nein`, or `cured` beside `not cured`."""
    label, other = folded(label), folded(other)
    if label in _YES:
        return other not in _YES
    if other.endswith(label) and _NEGATION.fullmatch(other.removesuffix(label)):
        return True
    return label in _AFFIRMATIVE and other in _NEGATIVE


def _yes_last(labels: Sequence[str]) -> list[str]:
    return list(labels[::-1] if len(labels) == 2 and affirms(*labels) else labels)


@dataclass(frozen=True)
class Conventions:
    sort_key: Callable[[str], Any]
    codes_by_value: bool
    """Whether numerals that were declared to be labels still sort as numbers."""
    success_last: Callable[[Sequence[str]], list[str]]
    """From the sorted labels of a binary response."""
    strict: bool
    """Whether it refuses an order that is a guess, and a test that is neither 0 nor 1."""


CONVENTIONS = {
    1: Conventions(str, codes_by_value=False, success_last=list, strict=False),
    2: Conventions(_as_in_a_dictionary, codes_by_value=True, success_last=_yes_last, strict=True),
}
