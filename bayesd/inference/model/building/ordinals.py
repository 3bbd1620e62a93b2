"""The order of a response's categories."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase

from bayesd.inference.model.model import Model
from bayesd.inference.tables.conventions import affirms
from bayesd.inference.tables.factors import factor_of
from bayesd.inference.tables.spelling import SPACERS
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.fit import Levels
from bayesd.schemas.results import Caution

# Such as 07, 18-25, 65+ or "1 = poor". Not "1,000", whose first digits give no order.
_GRADE = re.compile(r"(-?\d+(?:\.\d+)?)(?!\.?\d|[, ]\d{3})")
# Nor do those of "3 days" and "2 weeks".
_UNIT = re.compile(
    r"(?<![a-z'])(second|minute|hour|day|week|month|year|thousand|million|billion"
    r"|sec|min|hr|wk|mo|yr|mn|bn|lb|oz|[cmk]?[gmkl]|[sdhwy])s?\b"
)
# The number in "2 = once a week" is a rank, whatever words follow.
_RANKED = re.compile(r"-?\d+ ?(?:[=)]|[.:] | - (?!\d))")
_THOUSANDS = re.compile(rf"-?[1-9]\d{{0,2}}(?:[.{SPACERS}]\d{{3}})+(?!\d)")
# The word that follows a number. One that only leaves a band open, as in "65 or older", is no unit.
_MEASURE = re.compile(r"\d\W*([^\W\d]+)")
_OPEN_ENDS = {"to", "and", "or", "plus", "bis", "und", "oder", "et", "ou", "a", "à", "y", "o"}
# On a scale of up to ten, it is taken to describe the grade, unless it is one of these.
_HIGHEST_GRADE = 10
_FOREIGN_UNIT = re.compile(
    r"mio|mrd|tsd|(?:stunde|tage?|woche|monate?|jahre?)n?|mois|mes(?:es)?"
    r"|(?:heure|jour|semaine|an|hora|d[ií]a|semana|a[ñn]o|lakh|crore)s?"
)


def category_labels(table: Table, name: str, order: Levels, *, binary: bool) -> list[str]:
    """Returns a response's labels, sorted or as listed. A `binary` one's success comes last."""
    flat = replace(table, columns={name: table[name].reshaped(-1)})
    labels = factor_of(name, flat, [(name,)], order).labels
    return table.conventions.success_last(labels) if binary and name not in order else list(labels)


def ordinal_labels(table: Table, name: str, order: Levels) -> list[str]:
    """Returns an ordinal response's labels, from lowest to highest.

    Under strict conventions it raises `InputError` if neither `levels` nor the labels give the
    order: the alphabet would put 'high' below 'low'.
    """
    labels = category_labels(table, name, order, binary=True)
    if name in order or table[name].as_numbers is not None or len(labels) < 2:
        return labels
    if numbered := _by_number(labels):
        labels, is_known = numbered, _is_beyond_doubt(numbered)
    else:
        is_known = _are_letters(labels) or (len(labels) == 2 and affirms(labels[1], labels[0]))
    if table.conventions.strict and not is_known:
        raise InputError(
            f"The order of the categories of '{name}' ({listing(labels)}) is unknown. "
            f'List them from lowest to highest: "levels": {{"{name}": [...]}}.',
            ("levels", name),
        )
    return labels


def _by_number(labels: Sequence[str]) -> list[str]:
    """In the order of the numbers that they begin with. Empty if those give none."""
    numbers = {float(m[1]): label for label in labels if (m := _GRADE.match(label))}
    units = {frozenset(_UNIT.findall(label.lower())) for label in labels}
    if len(numbers) == len(labels) and (len(units) == 1 or all(map(_RANKED.match, labels))):
        return [numbers[number] for number in sorted(numbers)]
    return []


def _is_beyond_doubt(numbered: Sequence[str]) -> bool:
    """`1.000-4.999` may be above `500-999`, and so may `1 Mio` be above `500 Tsd`."""
    if all(map(_RANKED.match, numbered)):
        return True
    numbers = list(map(_in_thousands, numbered))
    measures = {word for label in numbered for word in _MEASURE.findall(label.lower())}
    if max(numbers) <= _HIGHEST_GRADE:
        measures = set(filter(_FOREIGN_UNIT.fullmatch, measures))
    return numbers == sorted(numbers) and len({word[:3] for word in measures - _OPEN_ENDS}) < 2


def _in_thousands(label: str) -> float:
    """Its first number, with any mark that can part thousands taken to do so."""
    if grouped := _THOUSANDS.match(label):
        return float(re.sub(r"[^-\d]", "", grouped[0]))
    return float(_GRADE.findall(label)[0])


def _are_letters(labels: Sequence[str]) -> bool:
    return [label.upper() for label in labels] == list(ascii_uppercase[: min(10, len(labels))])


def require_ranks(model: Model, graded: Iterable[str], unranked: Levels) -> None:
    """Raises `InputError` where categories that are marked as unordered would be taken as ranks.

    `unranked` has their listed orders, which are often just those in which a table met them. That
    may choose a reference, but not the scale of an ordinal response or of a `graded` predictor,
    nor a success that the labels contradict.
    """
    kinds = {name: own.law.traits.categories for name, own in model.observations.items()}
    kinds |= {name: "ordinal" for name in graded if len(unranked.get(name, ())) > 2}
    for name in unranked:
        listed = list(map(str, unranked[name]))
        if kinds.get(name) == "ordinal":
            with suppress(InputError):
                evident = ordinal_labels(model.table, name, {})
                if evident == [label for label in listed if label in evident]:
                    continue
            fault = "their order is unknown. Mark them as ordered, or list them from lowest up"
        elif kinds.get(name) == "binary" and len(listed) == 2:
            if listed != ["1", "0"] and model.table.conventions.success_last(listed) == listed:
                continue
            fault = f"'{listed[1]}' may be second only by chance. List them with the success last"
        else:
            continue
        raise InputError(
            f"The categories of '{name}' ({listing(listed)}) are marked as unordered, so {fault}: "
            f'"levels": {{"{name}": [...]}}.',
            ("levels", name),
        )


def assumed_orders(model: Model, order: Levels) -> list[Caution]:
    """Returns a warning for each ordinal response whose letters were taken to rise from A.

    A is the lowest class of some scales and the best grade of others, which turns every sign.
    """
    return [
        Caution(
            code="assumed_order",
            message=f"The categories of '{name}' are taken to rise as {' < '.join(labels)}, so a "
            f"positive effect is a move towards {labels[-1]}.",
            remedy=f"If {labels[0]} is the highest, list them from lowest to highest in 'levels'.",
        )
        for name, each in model.observations.items()
        if each.categories and each.law.traits.categories == "ordinal" and name not in order
        if _are_letters(labels := each.categories.labels)
    ]
