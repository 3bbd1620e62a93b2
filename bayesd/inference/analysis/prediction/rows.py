"""Evaluates nodes on new rows, in blocks, so that memory does not grow with their number."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bayesd.inference.analysis.blockwise import LONG_BLOCK_ENTRIES, map_rows
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.criteria import log_mean_likelihood
from bayesd.inference.analysis.prediction.binding import Binding, Population
from bayesd.inference.analysis.prediction.inputs import aligned
from bayesd.inference.analysis.prediction.standard_errors import NO_ERROR, standard_errors
from bayesd.inference.analysis.prediction.time.places import ahead
from bayesd.inference.analysis.prediction.zones import require_same_clock
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.compaction import fused
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import GraphError, Node, columns_of, fixed_inputs
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.imputation import ErrorSd
from bayesd.inference.model.laws import Law
from bayesd.inference.tables.dating import dated_like
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.base import Request
from bayesd.schemas.errors import InputError
from bayesd.schemas.prediction import Ahead

# Rows times draws that are bound at once. Each of those rows may bring a new level.
_PART_ENTRIES = 2**22


def new_rows(
    population: Population, table: Table, needed: Sequence[str], response: str = ""
) -> Binding:
    """Binds a table's rows to the fit, with single values repeated.

    Raises `InputError` unless the needed columns are there and complete, but for `response` and
    those whose gaps the model fills. They may lack a grouping column as `groups` allows, and a
    standard error unless they hold the response.
    """
    needed = population.groups.read(needed)
    imputations = population.model.imputations
    errors = {
        own.error.columns[0]: name
        for name, own in imputations.items()
        if isinstance(own.error, ErrorSd)
    }
    # With no measurement and no sd of one, it is the true value that is predicted.
    absent = {sd: Column(np.array(np.nan)) for sd, x in errors.items() if x not in table}
    if response not in table and (lacking := {name for name in needed if name not in table}):
        absent |= dict.fromkeys(lacking & standard_errors(population.model_view), NO_ERROR)
    table = replace(table, columns=absent | {**table.columns}) if absent else table
    rows, length = aligned(population.model_view, table, needed, response)
    binding = Binding(population, rows, length)
    binding.require([name for name in needed if name not in (response, *imputations, *errors)])
    return binding


def _parts(rows: Binding) -> Iterator[tuple[int, Binding]]:
    step = max(16, _PART_ENTRIES // rows.population.view.posterior.draws)
    for start in range(0, rows.length, step):
        at = np.arange(start, min(start + step, rows.length))
        yield start, rows if len(at) == rows.length else rows.take(at)


def map_new_rows[R](
    rows: Binding,
    nodes: Sequence[Node],
    work: Callable[..., R],
    rng: np.random.Generator | None = None,
) -> Iterator[R]:
    """Yields `work(rows, *blocks)` for each run of new rows, as `map_fitted_rows` returns it."""
    for start, part in _parts(rows):

        def shifted(at: slice, *blocks: Array, start: int = start) -> R:
            return work(slice(start + at.start, start + at.stop), *blocks)

        bound, fitted = [part(node) for node in nodes], rows.population.model.table
        yield from map_rows(
            bound, fitted, part.rows, part.values(), shifted, rng, LONG_BLOCK_ENTRIES
        )


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except GraphError as error:
        raise InputError(f"In these data, {error}", ("data",)) from None


def explain_undefined(rows: Binding, law: Law) -> None:
    """Raises `InputError` if it is the data in these rows that leave a prediction undefined."""
    law = law.changed(lambda node, _: rows(node))
    for node in fixed_inputs(*law.nodes):
        cells = from_data(node, rows.table)
        if (bad := ~np.isfinite(cells)).any():
            column = columns_of(node)[0]
            raise InputError(
                f"A value that the model computes from column '{column}' is {cells[bad][0]} in "
                f"{rows.table.name_where(bad)}, where a finite number is needed.",
                ("data", column),
            )
    with _as_input_error():
        checks.check_arguments(law, Scope(rows.table))


def measured_rows(rows: Binding, response: ResponseView) -> Array:
    """Returns the places of the rows in which the response is supplied."""
    if not all(name in rows.table for name in response.columns):
        return np.arange(0)
    missing = [rows.table[name].missing() for name in response.columns]
    return np.flatnonzero(~np.any(missing, axis=0))


def checked_response(rows: Binding, response: ResponseView) -> ResponseView:
    """Returns the response as these rows weight it. Raises `InputError` unless they suit it."""
    response = response.as_weighted_in(rows.table)
    for _, part in _parts(rows):
        with _as_input_error():
            response.check(part)
    return response


def log_predictive(rows: Binding, term: Node) -> Array:
    """Returns each row's log predictive density, where `term` is its log likelihood."""
    order = rows.rows.group_by_group(term, np.arange(rows.length))
    logs = map_new_rows(
        rows.take(order), fused([term]), lambda _, block: log_mean_likelihood(block)
    )
    return np.concatenate(list(logs))[np.argsort(order)]


def for_fit(context: QuestionContext, view: FitView, request: Request) -> QuestionContext:
    """Returns a context with its dates on a fit's calendar, and the rows of any `horizon`."""
    table = context.table and dated_like(context.table, view.model.table)
    if table:
        require_same_clock(view.model, table)
    if isinstance(request, Ahead) and request.horizon:
        table = ahead(view.model, table, request.horizon, context.limits)
    return replace(context, table=table)
