"""Survival curves and median times for new rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.analysis.bands import FIGURES, bands, describe
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.documents import Bulky, as_json, require_sendable
from bayesd.inference.analysis.prediction.binding import Binding, Population
from bayesd.inference.analysis.prediction.groups import Groups
from bayesd.inference.analysis.prediction.inputs import model_for
from bayesd.inference.analysis.prediction.novelty import Extent
from bayesd.inference.analysis.prediction.rows import explain_undefined, map_new_rows, new_rows
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.lifetime import Lifetime
from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Node, Numbers, columns_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError
from bayesd.schemas.prediction import Band, SurvivalCurve, SurvivalCurves, SurvivalRequest
from bayesd.schemas.results import Caution, Interval

# No request can name a column so.
_TIME, _LIVED, _UNKNOWN = "\0time", "\0lived", "\0unknown"


def survival(view: FitView, request: SurvivalRequest, context: QuestionContext) -> Bulky:
    """Returns each new row's chance of outlasting each time, and its median time.

    Raises `InputError` if the rows do not suit the model, or no response has a CDF.
    """
    table = context.table or Table({})
    groups = Groups.chosen(view, table, request.groups)
    population = Population(view, model_for(view, table), request.seed, groups=groups)
    reply = SurvivalCurves(
        **view.verdict_with(),
        interval=Interval(kind=request.interval, prob=request.prob),
        times=request.times,
        curves={},
    )
    for lifetime in Lifetime.among(population.model_view, request.response):
        nodes, name = lifetime.law.nodes, lifetime.response.name
        needed = [*columns_of(*nodes), *filter(None, [request.survived])]
        rows = new_rows(population, table, needed)
        numbers = rows.length * len(FIGURES) * (len(request.times) + 1)
        require_sendable(numbers, "Send fewer rows or times at once.")
        extent = Extent.of(nodes, population.model_view)
        flags, warnings = extent.flags(rows)
        explain_undefined(rows, lifetime.law)
        lived = _lived(rows, request.survived)
        rows = rows.with_column(_LIVED, lifetime.on_scale(lived))
        if request.survived:
            rows = rows.with_column(_UNKNOWN, _holds_unknowns(rows, extent) * 1.0)
        curves = _curves(rows, lifetime, request, context)
        medians = [band for run in _medians(rows, lifetime, request, context) for band in run]
        reply.curves[name] = [
            SurvivalCurve(survival=curve, median_time=median, flags=flags.get(row, []))
            for row, (curve, median) in enumerate(zip(curves, medians, strict=True))
        ]
        reply.warnings += [*warnings, *_cautions(rows, lifetime, lived, reply)]
    reply.warnings += groups.cautions()
    return as_json(reply.model_copy(update=groups.told()))


def _holds_unknowns(rows: Binding, extent: Extent) -> Array:
    """A mask of the rows with a new group or a gap, which are drawn from a population."""
    groups, left = rows.population.groups, extent.left_by(rows)
    masks = [mask for code in ("new_level", "imputed") for mask in left.get(code, {}).values()]
    is_new = any(groups.of(codes) == "new" for codes in extent.groups)
    return np.asarray(np.any([np.full(rows.length, is_new), *masks], axis=0))


def _of_survivors[R](
    rows: Binding, lifetime: Lifetime, node: Node, work: Callable[[slice, Array], R]
) -> Iterator[R]:
    """Yields `work(rows, draws)` for a copy of the node's draws, given the time already lived.

    Those who have lasted are of the less frail groups. So a row that holds unknowns takes each
    draw as often as it would have lasted under it.
    """
    if _UNKNOWN not in rows.table or not (unknown := rows.table.numbers(_UNKNOWN) > 0).any():
        return map_new_rows(rows, [node], lambda at, block: work(at, block.copy()))

    def resampled(at: slice, block: Array, log_chance: Array) -> R:
        block, steps = block.copy(), (np.arange(block.shape[1]) + 0.5) / block.shape[1]
        for row in np.flatnonzero(unknown[at] & np.isfinite(log_chance.max(axis=1))):
            shares = special.softmax(log_chance[row]).cumsum()
            block[row] = block[row, np.searchsorted(shares, steps)]
        return work(at, block)

    lived = Numbers((_LIVED,), rows=lifetime.response.rows)
    return map_new_rows(rows, [node, lifetime.log_survival(lived)], resampled)


def _lived(rows: Binding, column: str | None) -> Array:
    if column is None:
        return np.full(rows.length, -np.inf)
    lived = rows.table.numbers(column)
    if lived.ndim != 1 or not np.isfinite(lived).all():
        raise InputError(f"Column '{column}' must hold one finite time in each row.", ("survived",))
    return lived


def _curves(
    rows: Binding, lifetime: Lifetime, request: SurvivalRequest, context: QuestionContext
) -> list[Band]:
    """Each pair of a row and a time is evaluated as a row of its own."""
    times, count = lifetime.on_scale(np.array(request.times)), lifetime.response.rows
    pairs = rows.take(np.repeat(np.arange(rows.length), len(times)))
    pairs = pairs.with_column(_TIME, np.tile(times, rows.length))
    time, lived = (Numbers((name,), rows=count) for name in (_TIME, _LIVED))
    node = lifetime.log_survival(apply("maximum", time, lived))
    node = apply("exp", apply("-", node, lifetime.log_survival(lived)))
    found = []
    for at, figures in _of_survivors(
        pairs, lifetime, node, lambda at, b: (at, describe(b, request))
    ):
        context.monitor.report("predicting", 0.5 * at.start / pairs.length)
        found.append(figures)
    by_row = np.concatenate(found).reshape(rows.length, len(times), -1).swapaxes(1, 2).tolist()
    curves: list[Any] = [dict(zip(FIGURES, own, strict=True)) for own in by_row]
    return curves


def _medians(
    rows: Binding, lifetime: Lifetime, request: SurvivalRequest, context: QuestionContext
) -> Iterator[list[Band]]:
    by_tails = request.model_copy(update={"interval": "eti"})

    def work(at: slice, block: Array) -> tuple[int, list[Band]]:
        found = bands(block.copy(), request, open_ended=True)
        # Where some draws are known only to be late, no interval is known to be the narrowest.
        for row in np.flatnonzero(np.isinf(block).any(axis=1)):
            [found[row]] = bands(block[row, None].copy(), by_tails)
        return at.start, found

    node = lifetime.median(Numbers((_LIVED,), rows=lifetime.response.rows))
    for start, found in _of_survivors(rows, lifetime, node, work):
        context.monitor.report("predicting", 0.5 + 0.5 * start / rows.length)
        yield found


def _cautions(
    rows: Binding, lifetime: Lifetime, lived: Array, reply: SurvivalCurves
) -> Iterator[Caution]:
    name, table, latest = lifetime.response.name, rows.table, np.maximum(max(reply.times), lived)
    first, last = (from_data(rows(end), table) for end in lifetime.known_times)
    medians = np.array([curve["median_time"]["upper"] for curve in reply.curves[name]], dtype=float)
    if (
        unknown := (latest > last) | np.isinf(medians) | (np.isnan(medians) & (last < np.inf))
    ).any():
        yield Caution(
            code="beyond_follow_up",
            message=f"In {table.name_where(unknown)}, a time or the median's interval lies after "
            f"the last observed '{name}'. A Cox model says nothing of that, so it is null.",
            remedy="To extrapolate, fit a family such as weibull.",
        )
    elif (undefined := np.isnan(medians)).any():
        yield Caution(
            code="undefined",
            message=f"In {table.name_where(undefined)}, '{name}' cannot outlast the time already "
            "lived, or some draws leave an argument outside its domain.",
            remedy="Check those rows.",
        )
    if (early := lived < first).any():
        yield Caution(
            code="delayed_entry",
            message=f"Nobody was observed before a '{name}' of {np.min(first):g}, so the curves of "
            f"{table.name_where(early)} are of those who lasted until the first entry.",
            remedy="Give a starting time in a column, and name that in 'survived'.",
        )
    if np.isinf(last).all() and max(reply.times) > lifetime.last_observed:
        yield Caution(
            code="extrapolation",
            message=f"Some times are after the last observed '{name}', {lifetime.last_observed:g}.",
            remedy="Trust the curves there only as far as you trust the distribution's form.",
        )
