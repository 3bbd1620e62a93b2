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
"""The format of the recipes and fits that this release writes."""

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
# These negate a label wherever they stand in it. Any word that ends in n't does too.
_DENIALS = {
    *("no", "not", "non", "never", "none", "nothing", "nobody", "neither", "nil", "nope"),
    *("without", "w/o", "false", "cannot", "cant", "wont", "dont", "doesnt", "didnt", "isnt"),
    *("wasnt", "hasnt", "havent", "nein", "nicht", "nichts", "kein", "keine", "keiner", "nie"),
    *("niemals", "ohne", "pas", "sans", "jamais", "aucun", "aucune", "sin", "nunca", "ninguno"),
    *("ninguna", "nao", "sem", "nenhum", "senza", "nessuno", "nee", "niet", "geen", "nooit"),
    *("zonder", "nej", "nei", "ikke", "inte", "нет", "не", "без", "никогда"),
}
# "No. 5" is a number.
_WORD = re.compile(r"no\. ?\d|w/o\b|[^\W\d_]+(?:'t\b)?")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CODE = re.compile(r"^[(\[]?-?\d+[\W_]*(?=[^\W\d_])|\s*(?:[(\[]-?\d+[)\]]|= ?-?\d+)$")


def folded(label: str) -> str:
    """Returns a label without case or accents, for comparing and sorting."""
    if label.isascii():
        return label.lower()
    parts = unicodedata.normalize("NFD", label.casefold())
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", parts))


def _as_in_a_dictionary(label: str) -> tuple[str, str]:
    """Of labels that differ by case alone, the lower comes first, as in R."""
    return folded(label), label.swapcase()


def affirms(label: str, other: str) -> bool:
    """Whether `label` is the yes of the two: `ja` beside `nein`, `cured` beside `not cured`."""
    label, other = folded(label), folded(other)
    if label in _YES:
        return other not in _YES
    if other.endswith(label) and _NEGATION.fullmatch(other.removesuffix(label)):
        return True
    return label in _AFFIRMATIVE and other in _NEGATIVE


def _is_negation(label: str) -> bool:
    """As `Did not buy`, `no_click` and `NonSmoker` are, and `Yes, without help` is not."""
    words = _WORD.findall(folded(_HUMP.sub(" ", label)).replace("\u2019", "'"))
    if words and words[0] in _YES:
        return False
    return any(word in _DENIALS or word.endswith("n't") for word in words)


def _yes_last(labels: Sequence[str]) -> list[str]:
    """The words decide, whatever codes they carry: a survey's `1 = Yes` comes before `2 = No`."""
    if len(labels) != 2:
        return list(labels)
    first, second = (_CODE.sub("", label) for label in labels)
    is_first = affirms(first, second) or (
        _is_negation(second) and not _is_negation(first) and not affirms(second, first)
    )
    return list(labels[::-1] if is_first else labels)


@dataclass(frozen=True)
class Conventions:
    """The rules by which one format of recipe orders labels and reads truths."""

    sort_key: Callable[[str], Any]
    codes_by_value: bool
    """Whether numerals that were declared to be labels still sort as numbers."""
    success_last: Callable[[Sequence[str]], list[str]]
    """Reorders the sorted labels of a binary response, so that its success is the last."""
    strict: bool
    """Whether it refuses an order that is a guess, and a test that is neither 0 nor 1."""


CONVENTIONS = {
    1: Conventions(str, codes_by_value=False, success_last=list, strict=False),
    2: Conventions(_as_in_a_dictionary, codes_by_value=True, success_last=_yes_last, strict=True),
}
