"""Predictions from a batch: each row by its own part, and totals over the parts."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from bayesd.inference.analysis.bands import FIGURES
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.documents import Bulky, as_json, encoded_items, require_sendable
from bayesd.inference.analysis.prediction.binding import MOST_VALUES
from bayesd.inference.analysis.prediction.predict import Sums, add_totals, by_row
from bayesd.inference.analysis.prediction.rows import for_fit
from bayesd.inference.analysis.prediction.time.places import FOR_ONE_PERIOD
from bayesd.inference.analysis.prediction.totals import Totals
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.arrays import Array
from bayesd.inference.many.batch import Batch
from bayesd.inference.many.division import in_part, seed_of
from bayesd.inference.many.fitting import Steady
from bayesd.inference.many.labels import part_label
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.tables.dating import dated_like
from bayesd.inference.tables.factors import combinations
from bayesd.inference.tables.table import Table
from bayesd.inference.tables.timeline import Timeline
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.prediction import Cell, HeldOut, Predictions, PredictRequest
from bayesd.schemas.results import Caution

_NO_BAND = dict.fromkeys(FIGURES)
_NO_FIT = {"expected": _NO_BAND, "predictive": _NO_BAND, "flags": ["no_fit"]}


def predict(batch: Batch, request: PredictRequest, context: QuestionContext) -> Bulky:
    """Returns what each part predicts for its rows, in their order; or for its `horizon`.

    The rows of a part that has no fit get nulls. Raises `InputError` for an unknown part, or for a
    total that would lack one.
    """
    table = context.table or Table({})
    owned = _rows_by_part(batch, table, context.rows, is_optional=bool(request.horizon))
    failed = [label for label in owned if batch.entries[label].error]
    if failed and (request.aggregate or len(failed) == len(owned)):
        advice = " Leave out their rows." * (len(failed) < len(owned))
        raise InputError(batch.failure(failed).message + advice, ("data", batch.by[0]))
    if not request.horizon:
        _require_aligned(batch, table, context.rows)
    replies: dict[str, Predictions] = {}
    sums: dict[str, list[Sums]] = defaultdict(list)
    numbers = held = 0
    for place, label in enumerate(label for label in owned if label not in failed):
        view, rows = FitView(batch.part(label)), owned[label]
        own = table if rows is None else replace(table.take(rows, context.rows), origins={})
        own = replace(own, lines=None if rows is None or own.lines is None else own.lines[rows])
        own = _with_labels(own, view.model.table, batch.by) if request.horizon else own
        seed = None if request.seed is None else seed_of(label, request.seed)
        given = [n for n in request.given if _holds(own, n) or not _holds(table, n)]
        asked = request.model_copy(update={"seed": seed, "given": given})
        monitor = Steady(context.monitor, "predicting", place / len(owned))
        try:
            within = for_fit(replace(context, table=own, monitor=monitor), view, asked)
            replies[label], found = by_row(view, asked, within)
        except InputError as error:
            raise in_part(label, error) from None
        if request.horizon:
            for name in batch.by:
                [value] = view.model.table[name].take(np.array([0])).values()
                replies[label].rows.setdefault(name, [value] * within.rows)
        each = len(FIGURES) + len(request.quantiles) + request.kept_of(view.posterior.draws)
        numbers += 2 * each * within.rows
        require_sendable(numbers, "Send fewer rows at a time, or ask for fewer draws.")
        _require_same_labels(replies, label)
        for name, addend in found.items():
            sums[name].append(addend)
            held += sum(own.size for own in addend.totals.draws)
        if held > MOST_VALUES:  # Parts that add to the same groups then take the room of one.
            sums = defaultdict(list, {name: [_joined(own)] for name, own in sums.items()})
            held = sum(each.size for [own] in sums.values() for each in own.totals.draws)
        if held > MOST_VALUES:
            message = f"The totals need more than {MOST_VALUES:,} values. Send fewer groups."
            raise InputError(message, ("aggregate", "by"))
    reply = _together(replies, None if request.horizon else owned, context.rows)
    if request.horizon and request.aggregate:
        reply.warnings += _uneven_parts(
            replies, [n for n in batch.by if n in request.grouping_columns]
        )
    if failed:
        reply.converged = False
        reply.warnings.append(batch.failure(failed))
    add_totals(reply, {name: _joined(own) for name, own in sums.items()}, request)
    return as_json(reply)


def _uneven_parts(replies: dict[str, Predictions], apart: list[str]) -> list[Caution]:
    """The warning for parts that add to one total, though their horizons cover other times."""
    firsts: dict[tuple[Cell, ...], tuple[str, set[Cell]]] = {}
    for label, reply in replies.items():
        times = {*next(iter(reply.rows.values()))}
        first, known = firsts.setdefault(tuple(reply.rows[n][0] for n in apart), (label, times))
        if times != known:
            message = (
                "A horizon follows each part's own end, in its own steps, and those of "
                f"'{first[:200]}' and '{label[:200]}' differ. So a total over the parts adds up "
                "different times."
            )
            return [Caution(code="uneven_ends", message=message, remedy=FOR_ONE_PERIOD)]
    return []


def _holds(table: Table, name: str) -> bool:
    return name in table and not table[name].missing().all()


def _require_aligned(batch: Batch, table: Table, length: int) -> None:
    """A column of another length goes whole to each part, which may just have so many rows."""
    fitted, first = batch.part(batch.fitted[0]).model, batch.by[0]
    for name in filter(table.__contains__, fitted.columns):
        is_by_row = fitted.table[name].rows == fitted.table[first].rows
        if is_by_row and (rows := table[name].rows) not in (None, 1, length):
            message = f"Column '{name}' has {rows:,} rows, but '{first}' has {length:,}."
            raise InputError(message, ("data", name))


def _joined(addends: list[Sums]) -> Sums:
    return Sums(addends[0].graph, Totals.joined([own.totals for own in addends]))


def _rows_by_part(
    batch: Batch, table: Table, length: int, *, is_optional: bool
) -> dict[str, Array | None]:
    """In the batch's order. None stands for the whole table."""
    if absent := [name for name in batch.by if name not in table]:
        if is_optional and absent == batch.by:
            return dict.fromkeys(batch.entries)
        message = f"The rows need '{absent[0]}' to find their parts. Or choose one, with 'part'."
        raise InputError(message, ("data", absent[0]))
    labels = Table({name: table[name] for name in batch.by}, lines=table.lines, dates=table.dates)
    require_complete(labels, batch.by)
    for label in batch.fitted[:1]:
        labels = dated_like(labels, batch.part(label).model.table)
    spread = {
        name: labels[name].rearranged(lambda cells: np.broadcast_to(cells, length))
        for name in batch.by
        if not labels[name].rows
    }
    kinds, levels = combinations(replace(labels, columns={**labels.columns, **spread}), batch.by)
    if len(kinds) != length:
        raise InputError(f"'{batch.by[0]}' needs one label in each row.", ("data", batch.by[0]))
    names = [batch.label(part_label(level)) for level in levels]
    places = {label: place for place, label in enumerate(batch.entries)}
    owners = np.array([places[name] for name in names])[kinds]
    order = np.argsort(owners, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
    return {names[kinds[rows[0]]]: rows for rows in runs}


def _with_labels(given: Table, fitted: Table, by: list[str]) -> Table:
    """What is given for a horizon, with the part's labels, so that totals can be taken by them."""
    columns = {name: column for name, column in given.columns.items() if name not in by}
    if all(column.rows in (None, 1) for column in columns.values()):  # One row serves every step.
        columns = {n: c.reshaped(*c.cells.shape[1:]) for n, c in columns.items()}
    made = Timeline.of(fitted).columns if fitted.time else ()
    own = {n: fitted[n].take(np.array([0])).reshaped() for n in by if n not in made}
    return replace(given, columns=columns | own)


def _require_same_labels(replies: dict[str, Predictions], label: str) -> None:
    first = next(iter(replies))
    if replies[label].labels != replies[first].labels:
        raise InputError(
            f"The response has other categories in part '{label[:200]}' than in '{first[:200]}'. "
            "Ask for one part at a time, or fit again with 'levels' that list them all.",
            ("part",),
        )


def _together(
    replies: dict[str, Predictions], owned: dict[str, Array | None] | None, length: int
) -> Predictions:
    """The parts' replies as one: in the order of the rows that they `owned`, or else in turn."""
    whole = next(iter(replies.values())).model_copy()
    predictions: dict[str, Any] = {}
    for name in whole.predictions:
        runs: dict[str, Any] = {label: own.predictions[name] for label, own in replies.items()}
        predictions[name] = [run for own in runs.values() for run in own]
        if owned:
            items = np.full(length, _NO_FIT)
            for label, own in runs.items():
                items[owned[label]] = [item for run in own for item in run.items()]
            predictions[name] = [encoded_items(items.tolist())]
    whole.predictions = predictions
    whole.rows = {n: [v for own in replies.values() for v in own.rows[n]] for n in whole.rows}
    whole.converged = all(own.converged for own in replies.values())
    whole.warnings = _warnings(replies)
    scored = dict.fromkeys(name for own in replies.values() for name in own.elpd)
    whole.elpd = {n: _added([r.elpd[n] for r in replies.values() if n in r.elpd]) for n in scored}
    return whole


def _warnings(replies: dict[str, Predictions]) -> list[Caution]:
    """One of each kind, in the words of the first part that has it."""
    found: dict[str, dict[str, Caution]] = defaultdict(dict)
    for label, reply in replies.items():
        for warning in reply.warnings:
            found[warning.code].setdefault(label, warning)
    told = []
    for by_label in found.values():
        (label, first), *others = by_label.items()
        likewise = f" Likewise in {listing(dict(others))}." * bool(others)
        message = f"In part '{label[:200]}', among its own rows: {first.message}{likewise}"
        told.append(first.model_copy(update={"message": message}))
    return told


def _added(scores: list[HeldOut]) -> HeldOut:
    """The error is that of a sample stratified by part, unless some part has too few rows."""
    elpd, errors = np.array([(own.elpd, own.se) for own in scores], float).T
    se = np.linalg.norm(errors)
    if not np.isfinite(se) and len(scores) > 1:
        se = np.sqrt(len(scores)) * elpd.std(ddof=1)
    return HeldOut(elpd=elpd.sum(), se=se, rows=sum(own.rows for own in scores))
