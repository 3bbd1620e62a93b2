"""Finds correlated coefficients where a change to the predictors would part them.

Most correlation is harmless, and follows from how a model is written: among a factor's levels, the
terms of a polynomial or an interaction, or the parameters of a curve. None of that is reported.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bayesd.inference.checks.convergence import MOST_NAMED
from bayesd.inference.graph.compaction import separate
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Node, Parameter, columns_of, walk
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.statistics.correlation import strongest_pairs
from bayesd.inference.structure.summands import is_sum, summands
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

HIGH_CORRELATION = 0.95
_MOST_COEFFICIENTS = 1000
# A predictor whose mean is this many sds from zero leaves the intercept far outside the data.
_FAR_FROM_ZERO = 5


class _Coefficient(NamedTuple):
    name: str
    predictor: Node
    """What it multiplies; without rows for an intercept."""


def check(
    model: Model, posterior: Posterior, named: Collection[str], *, from_formula: bool
) -> list[Caution]:
    """Returns one warning if any coefficients are highly correlated for a cause with a remedy.

    Those that are `named` in another warning are left out. A formula's priors allow for predictors
    far from zero, so its intercept is left out too.
    """
    found = []
    for coefficients in _plain_coefficients(model):
        kept = [
            c
            for c in coefficients
            if c.name not in named and (c.predictor.rows or not from_formula)
        ]
        if not 1 < len(kept) <= _MOST_COEFFICIENTS:
            continue
        draws = posterior.pooled[[posterior.slices[c.name].start for c in kept], :4000]
        for i, j, r in strongest_pairs(draws, MOST_NAMED):
            pair = sorted((kept[i], kept[j]), key=lambda each: bool(each.predictor.rows))
            if abs(r) > HIGH_CORRELATION and (advice := _advice(model, *pair)):
                found.append(([each.name for each in pair], r, *advice))
    if not found:
        return []
    names, r, cause, remedy = found[0]
    return [
        Caution(
            code="high_correlation",
            message=f"{names[0]} and {names[1]} have a posterior correlation of {r:.3f}, {cause}.",
            parameters=list(dict.fromkeys(n for pair, *_ in found for n in pair))[:MOST_NAMED],
            remedy=remedy,
        )
    ]


def _plain_coefficients(model: Model) -> Iterator[list[_Coefficient]]:
    """For each linear predictor: its intercept, and the slopes of columns that are in one term."""
    nodes = walk(node for each in model.observations.values() for node in each.law.nodes)
    sums = [node for node in nodes if is_sum(node)]
    inner = {operand for node in sums for operand in node.operands}
    for total in (node for node in sums if node not in inner):
        terms = [(term, columns_of(term)) for term in summands(total) if term.varies]
        uses = Counter(column for _, columns in terms for column in columns)
        plain = [separate(term) for term, own in terms if all(uses[column] == 1 for column in own)]
        yield [
            _Coefficient(coefficient.name, predictor)
            for predictor, coefficient in plain
            if isinstance(coefficient, Parameter) and not coefficient.rank and not predictor.rank
        ]


def _advice(model: Model, first: _Coefficient, second: _Coefficient) -> tuple[str, str] | None:
    """The cause of their correlation and its remedy, if there is anything to do about it."""
    if not second.predictor.rows:
        return None
    a, b = (from_data(each.predictor, model.table) for each in (first, second))
    columns = listing(columns_of(first.predictor, second.predictor))
    if first.predictor.rows:
        if not (a * b).any():  # Indicators of the levels of one factor.
            return None
        cause = f"as {columns} are so alike that the data can hardly tell their effects apart"
        return cause, "Drop one of them, or use their mean and their difference."
    if model.variables[first.name].prior.proper and abs(b.mean()) > _FAR_FROM_ZERO * b.std():
        cause = f"as {first.name} and its prior refer to {columns} = 0, far outside the data"
        return (
            cause,
            "Centre the predictor, as in x - mean(x), and put the prior on that intercept.",
        )
    return None
