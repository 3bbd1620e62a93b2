"""The task of fitting old and new rows together."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayesd.inference.analysis.prediction.binding import require_known_labels
from bayesd.inference.analysis.prediction.inputs import (
    aligned,
    changed_values,
    of_plain_priors,
    outline_of,
    readers,
    with_rows,
)
from bayesd.inference.analysis.prediction.zones import require_same_clock
from bayesd.inference.analysis.row_inputs import row_inputs
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.formulas.formula import Formula
from bayesd.inference.graph.nodes import Matches
from bayesd.inference.intake import without_rows
from bayesd.inference.model.building.missing import complete_rows
from bayesd.inference.model.model import Model
from bayesd.inference.preparation import Task, prepare_again
from bayesd.inference.tables.dating import dated_like
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.fit import ModelSource
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import UpdateRequest


def updated(
    view: FitView, request: UpdateRequest, new: Table, limits: Limits
) -> tuple[Task, Model]:
    """Returns the task and the model that fit the old rows and then the new ones.

    The new rows are numbered on from the old. Raises `InputError` if they do not suit the model.
    """
    model, recipe = view.model, view.task.recipe
    require_same_clock(model, new := dated_like(new, model.table))
    responses = [response.name for response in view.named(None)]
    if not any(name in new for name in responses):
        raise InputError(f"The new rows must hold a response: {listing(responses)}.", ("data",))
    old = with_rows(view, changed_values(view, new))
    columns, needed = dict(old.columns), outline_of(view).complete_columns
    dropped, lines = list(recipe.dropped_rows), None
    for names in _extended(view, old, new):
        before, length = aligned(view, Table({n: old[n] for n in names}), names)
        rows, _ = aligned(view, new, names)
        rows, gone = complete_rows(
            rows,
            [name for name in names if name in needed],
            request.missing,
            outline_of(view).excused(),
        )
        if recipe.formula:
            with suppress(InputError):  # As it may have been stored under other rules.
                whole = replace(rows, columns={**old.columns, **rows.columns})
                formula = Formula(recipe.formula, old.names, limits)
                rows, idle = without_rows(rows, formula.idle_rows(whole))
                gone = sorted(gone + idle)
        dropped += [length + len(recipe.dropped_rows) + row for row in gone]
        _require_known(view, rows, names)
        for name, column in old.columns.items():
            if name not in model.columns and column.rows == length and columns.get(name) is column:
                del columns[name]
                if name in rows.columns and column.cells.shape[1:] == rows[name].cells.shape[1:]:
                    columns[name] = _joined(column, rows[name])
        if rows.lines is not None:
            added = rows.original(np.arange(count := rows[names[0]].rows or 1), count)
            lines = np.concatenate([np.zeros(length, dtype=int), rows.lines[added]])
        columns |= {name: _joined(before[name], rows[name]) for name in names}
    table = Table(columns, lines=lines, attached=old.attached, time=old.time, series=old.series)
    limits.enforce("max_rows", max(column.rows or 1 for column in columns.values()), ("data",))
    if recipe.formula:
        _require_one_coding(recipe.formula, old, table, limits)
    seed = {"seed": int(view.rng("update").integers(2**31))}
    asked = {k: v for k, v in request.sampling if k in request.sampling.model_fields_set}
    sampling = recipe.sampling.model_copy(update=seed | asked)
    task, built = prepare_again(recipe.model_copy(update={"sampling": sampling}), table, limits)
    return replace(task, recipe=task.recipe.model_copy(update={"dropped_rows": dropped})), built


def _require_one_coding(source: ModelSource, old: Table, joined: Table, limits: Limits) -> None:
    """The statements keep the old rows' coding, under which any other status would be an event."""
    try:
        formula = Formula(source, old.names, limits)
        formula.codings(old)
    except InputError:  # It was stored under other rules.
        return
    formula.codings(joined)


def _extended(view: FitView, old: Table, new: Table) -> list[list[str]]:
    """The sets of columns that gain rows. Responses that share a column gain them together."""
    model = view.model
    sets, constants = [{name} for name in view.responses], of_plain_priors(view)
    for name in model.columns:
        if name in constants or (old[name].rows is None and name not in view.responses):
            continue
        own = {
            name,
            *(r for r in readers(view, name) if view.responses[r].rows == old[name].rows),
        }
        if len(own) == 1 and name not in view.responses:  # A column of a group's prior.
            own |= {r for r, o in view.responses.items() if o.rows == old[name].rows}
        linked = [other for other in sets if other & own]
        sets = [other for other in sets if not other & own] + [own.union(*linked)]
    # Responses that stand side by side in both tables stay so, when a row is dropped too.
    tables: dict[tuple[int, int], set[str]] = {}
    for own in sets:
        if lengths := [(old[n].rows or 1, new[n].rows or 1) for n in own if n in new]:
            tables.setdefault(max(lengths), set()).update(own)
    return [[name for name in model.columns if name in own] for own in tables.values()]


def _require_known(view: FitView, rows: Table, names: Sequence[str]) -> None:
    for name, response in view.responses.items():
        if name in names and response.categories:
            if not len(held := np.flatnonzero(~rows[name].missing())):
                continue
            try:
                response.categories.find(rows.take(held, rows[name].rows or 1), [name])
            except InputError as error:
                advice = "For a new category, send all the rows to /fit."
                raise InputError(f"{error} {advice}", error.loc) from None
    for reading in row_inputs(*(node for o in view.responses.values() for node in o.law.nodes)):
        if (
            isinstance(reading, Matches)
            and reading.label is not None
            and reading.columns[0] in names
        ):
            require_known_labels(view.model.table, rows, reading.columns[0])


def _joined(first: Column, second: Column) -> Column:
    numbers = None
    if first.numbers is not None and second.numbers is not None:
        numbers = np.concatenate([first.numbers, second.numbers])
        if first.codes is None and second.codes is None:
            leads = np.concatenate(
                [np.zeros(c.cells.shape) if c.leads is None else c.leads for c in (first, second)]
            )
            return Column(numbers, calendar=first.calendar, leads=leads if leads.any() else None)
    labels = tuple(sorted({*first.categories[1], *second.categories[1]}))
    places = {label: place for place, label in enumerate(labels)}
    codes = [
        np.array([*(places[label] for label in own), -1], dtype=np.int32)[cells]
        for cells, own in (first.categories, second.categories)
    ]
    return Column(numbers, np.concatenate(codes), labels, first.verbatim)
