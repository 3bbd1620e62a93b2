"""Refuses a response that its family cannot give, and names a family that can.

The builder would refuse most of these too, but only a formula can offer another family.
"""

from collections.abc import Iterator

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.tables.spelling import is_figure, label_of
from bayesd.inference.tables.table import Column
from bayesd.schemas.errors import InputError
from bayesd.schemas.families.family import ResponseFamily

type _Fault = tuple[Array, str, str]
"""The cells that are at fault, what the family needs in their place, and the remedy."""


def require_suitable(name: str, family: ResponseFamily, scope: Scope) -> None:
    """Raises `InputError` for text or numbers that the family cannot give."""
    table, column = scope.table, scope.table[name]
    if column.cells.ndim > 1:
        raise InputError(
            f"The response '{name}' holds a list in each row, and this family takes one value. For "
            "the counts or shares of categories, use the family multinomial or dirichlet; for "
            "several measurements, send a column for each, and write mvbind(y, z).",
            ("data", name),
        )
    if name in scope.levels or not (faults := _FAULTS.get(family.response)):
        return

    def refuse(bad: Array, held: str, remedy: str) -> InputError:
        rows = table.rows_where(np.atleast_1d(bad))
        message = f"The response '{name}' holds {held} in {table.name_rows(rows)}. {remedy}"
        return InputError(message, ("data", name, int(rows[0])))

    if (numbers := column.as_numbers) is None:
        if family.response == "binary" or any(map(is_figure, column.labels[:1000])):
            return
        other = "bernoulli" if len(column.held) == 2 else "cumulative (ordered) or categorical"
        held = f"text, such as '{column.held[0][:60]}',"
        raise refuse(column.cells >= 0, held, f"For labels, use the family {other}.")
    for outside, needed, remedy in faults(numbers, family, column):
        if (bad := outside & np.isfinite(numbers)).any():
            held = label_of(float(numbers[bad][0]))
            raise refuse(bad & (numbers == numbers[bad][0]), held, f"{needed}. {remedy}")


def _of_amounts(y: Array, family: ResponseFamily, _: Column) -> Iterator[_Fault]:
    needed = f"This family needs {'zeros or ' * bool(family.atoms)}positive numbers"
    yield y < 0, needed, "For values of either sign, use gaussian, student or skew_normal."
    if family.links[0] == "logit":
        yield from _of_shares(y, family)
    elif not family.atoms:
        hurdle = "hurdle_lognormal" if family.response == "log" else "hurdle_gamma"
        remedy = f"For amounts with exact zeros, use the family {hurdle}."
        if not np.nansum(y % 1):
            remedy += " For counts, use negbinomial or hurdle_negbinomial."
        yield y == 0, needed, remedy


def _of_shares(y: Array, family: ResponseFamily) -> Iterator[_Fault]:
    counted = "For shares of a count, use y | trials(n) and the family beta_binomial."
    percent = "Divide percentages by 100. " * (not (y > 100).any())
    yield y > 1, "This family needs shares of 1", percent + counted
    inflated = "zero_one_inflated_beta" if (y == 1).any() else "zero_inflated_beta"
    ends = np.isin(y, [end for end in (0, 1) if end not in family.atoms])
    yield ends, "This family cannot give exactly that", f"Use the family {inflated}. {counted}"


def _of_counts(y: Array, family: ResponseFamily, _: Column) -> Iterator[_Fault]:
    needed = "This family needs a whole number, zero or more"
    yield y < 0, needed, "If that is a code for a missing value, send null in its place."
    if family.response == "trials":
        remedy = "Send the number of successes, and not their share."
    else:
        amounts = "hurdle_gamma" if (y == 0).any() else "gamma"
        remedy = (
            "For a rate, send the count and add offset(log(exposure)). For amounts, use the "
            f"family {amounts}."
        )
    yield y % 1 != 0, needed, remedy


def _of_events(y: Array, _: ResponseFamily, column: Column) -> Iterator[_Fault]:
    if column.numbers is not None and (bad := (y != 0) & (y != 1)).any():
        remedy = "For successes out of n, use y | trials(n) and the family binomial."
        if len(column.held) == 2:
            remedy = (
                "Code it as 0 and 1. Or, unless mi() reads it, list its two values in 'levels', "
                f"the success last: {', '.join(column.held)}."
            )
        yield bad, "This family cannot give a number other than 0 or 1", remedy


def _of_angles(y: Array, *_: object) -> Iterator[_Fault]:
    remedy = "Take 2 pi from those above pi, and add it to those below -pi."
    if (np.abs(y) > 7).any():
        remedy = f"Multiply degrees by pi / 180, or hours by pi / 12. {remedy}"
    yield np.abs(y) > np.pi, "This family needs radians from -pi to pi", remedy


_FAULTS = {
    "real": lambda *_: iter(()),
    **dict.fromkeys(["amount", "log"], _of_amounts),
    **dict.fromkeys(["count", "trials"], _of_counts),
    "binary": _of_events,
    "angle": _of_angles,
}
