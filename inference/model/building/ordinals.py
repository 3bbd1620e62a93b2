"""The order of an ordered response's categories."""

import re

from inference.model.factors import factor_of
from inference.model.table import Table
from schemas.errors import InputError, listing
from schemas.fit import Levels

# Such as 07, 18-25, 65+ or "1 = poor". Not "1,000", whose first digits give no order.
_GRADE = re.compile(r"(-?\d+(?:\.\d+)?)(?!\.?\d|[, ]\d{3})")
# Nor do those of "3 days" and "2 weeks".
_UNIT = re.compile(
    r"(?<![a-z'])(second|minute|hour|day|week|month|year|thousand|million|billion"
    r"|sec|min|hr|wk|mo|yr|mn|bn|lb|oz|[cmk]?[gmkl]|[sdhwy])s?\b"
)
# The number in "2 = once a week" is a rank, whatever words follow.
_RANKED = re.compile(r"-?\d+ ?(?:[=)]|[.:] | - (?!\d))")


def ordinal_labels(table: Table, name: str, order: Levels) -> list[str]:
    """From lowest to highest. The alphabet would put 'high' below 'low', so words need `levels`."""
    labels = list(factor_of(name, table, [(name,)], order).labels)
    if name in order or table[name].as_numbers is not None:
        return labels
    numbers = {float(m[1]): label for label in labels if (m := _GRADE.match(label))}
    units = {frozenset(_UNIT.findall(label.lower())) for label in labels}
    if len(numbers) == len(labels) and (len(units) == 1 or all(map(_RANKED.match, labels))):
        return [numbers[number] for number in sorted(numbers)]
    is_lettered = [label.upper() for label in labels] == list("ABCDEFGHIJ"[: len(labels)])
    if len(labels) > 2 and not is_lettered:
        raise InputError(
            f"The order of the categories of '{name}' ({listing(labels)}) is unknown. "
            f'List them from lowest to highest: "levels": {{"{name}": [...]}}.',
            ("levels", name),
        )
    return labels
