"""Any reply as a table, for `format=csv` and `format=parquet`.

A reply's records become rows, and their nested fields become columns by one rule (`_cells`). By
default its records are those of its lists. `_LAYOUTS` says where other replies keep theirs.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bayesd.inference.analysis.documents import Columns, Encoded, as_csv, as_parquet
from bayesd.inference.arrays import Array
from bayesd.inference.tables.column import Column, has_long
from bayesd.inference.tables.table import Table
from bayesd.schemas import criticism, prediction, results
from bayesd.schemas.base import Reply
from bayesd.schemas.results import Document, Result

type _Record = Mapping[str, Any]
type _Layout = Callable[[Any, Table | None], Iterable[Columns]]
"""Gives a reply's table in runs of rows, from the reply and the request's own data."""


def tabulated(reply: Result, file_format: str, inputs: Table | None = None) -> Document:
    """Returns a reply as one table. Each row has the verdict, since a file outlives its reply."""
    layout = next((_LAYOUTS[kind] for kind in type(reply).__mro__ if kind in _LAYOUTS), _lists)
    columns = _stacked(list(layout(reply, inputs)))
    if not isinstance(reply, results.Draws):  # There, any further column is taken for a parameter.
        verdict = _cells({"converged": reply.converged, "warnings": reply.warnings})
        rows = _length(columns)
        columns |= {n: _array([v]).repeat(rows) for n, v in verdict.items() if n not in columns}
    if file_format == "csv":
        return as_csv(columns)
    return as_parquet(columns, Result(converged=reply.converged, warnings=reply.warnings))


def _cells(record: _Record | Reply, prefix: str = "") -> dict[str, Any]:
    """Flattens a record: `expected_mean`, `q0.05`, `mean[2]`. Nested fields follow the others."""
    plain: dict[str, Any] = {}
    nested: dict[str, Any] = {}
    for field, value in (vars(record) if isinstance(record, Reply) else record).items():
        name = prefix + field
        if isinstance(value, dict | Reply):
            nested |= _cells(value, f"{prefix}q" if field == "quantiles" else f"{name}_")
        elif not isinstance(value, list | tuple):
            plain[name] = value
        elif name in ("flags", "warnings"):
            plain[name] = " ".join(own if isinstance(own, str) else own.code for own in value)
        else:
            nested |= _cells({f"[{place}]": each for place, each in enumerate(value)}, name)
    return plain | nested


def _array(cells: Sequence[Any]) -> Array:
    """Numbers have NaN for a gap. Anything else is held as objects, with None."""
    kinds = set(map(type, cells))
    if kinds == {int} and max(map(abs, cells)) < 2**63:
        return np.array(cells)
    return np.array(cells, float if kinds <= {int, float, np.float64, type(None)} else object)


def _columns(records: Iterable[_Record | Reply]) -> Columns:
    """The labels of a record's group, in `by`, become the first columns."""
    fields = [dict(vars(each) if isinstance(each, Reply) else each) for each in records]
    groups = [each.pop("by", {}) for each in fields]

    def transposed(rows: Sequence[_Record]) -> Columns:
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: _array([row.get(name) for row in rows]) for name in names}

    own = transposed([_cells(each) for each in fields])
    return _apart(transposed(groups), own) | own


def _length(columns: Columns) -> int:
    return max(map(len, columns.values()), default=0)


def _stacked(runs: Sequence[Columns]) -> Columns:
    """A column that some runs lack has gaps there."""
    if len(runs) == 1:
        return runs[0]
    stacked, lengths = {}, [_length(run) for run in runs]
    for name in dict.fromkeys(name for run in runs for name in run):
        parts = [run.get(name, np.full(n, np.nan)) for run, n in zip(runs, lengths, strict=True)]
        cells = stacked[name] = np.concatenate(parts)
        if cells.dtype == object:
            cells[cells != cells] = None
    return stacked


def _apart(users: Columns, ours: Iterable[str]) -> Columns:
    """Renames the user's columns that clash with ours, which programs rely on: `mean_`."""
    reserved = {*ours, "converged", "warnings", "kind"}
    renamed = {}
    for given, cells in users.items():
        name = given
        while name in reserved or name in renamed or (name != given and name in users):
            name += "_"
        renamed[name] = cells
    return renamed


def _labelled(name: str, label: str, columns: Columns) -> Columns:
    return {name: np.full(_length(columns), label, object)} | _apart(columns, [name])


def _as_given(column: Column) -> Array:
    column = column.as_written()
    if column.codes is not None:
        labels = [each == "true" for each in column.labels] if column.is_boolean else column.labels
        return np.asarray(np.array([*labels, None], object)[column.codes], object)
    is_whole = (column.cells == np.round(column.cells)).all() and not has_long(column.cells)
    return column.cells.astype(int) if is_whole else column.cells


def _inputs(reply: Reply, table: Table | None, rows: int) -> Columns:
    """The request's columns; or the reply's `rows`, where it has made them up itself."""
    if made := vars(reply).get("rows"):
        return {name: _array(cells) for name, cells in made.items()}
    columns = {}
    for name, column in table.columns.items() if table else ():
        if column.rows in (rows, None):
            cells = _as_given(column)
            cells = np.broadcast_to(cells, (rows, *cells.shape[1:]))
            for place in np.ndindex(cells.shape[1:]):
                columns[name + "".join(f"[{each}]" for each in place)] = cells[:, *place]
    return columns


def _beside_inputs(
    reply: Reply, table: Table | None, by_response: Mapping[str, Columns], each: int = 1
) -> Iterator[Columns]:
    """`each` lines of the results belong to one row of the inputs."""
    ours = {"response", "row"}.union(*by_response.values())
    for response, found in by_response.items():
        row = np.arange(_length(found)) // each
        given = _apart(_inputs(reply, table, _length(found) // each), ours)
        given = {name: cells[row] for name, cells in given.items()}
        yield {"row": row, **given, "response": np.full(len(row), response, object), **found}


def _lists(reply: Reply, _: Table | None) -> list[Columns]:
    """The records of all its lists, with their `kind` if there can be several; or else itself."""
    lists = {n: v for n, v in vars(reply).items() if isinstance(v, list) and n != "warnings"}
    runs = [
        _labelled("kind", name, _columns(records)) if len(lists) > 1 else _columns(records)
        for name, records in lists.items()
        if records and isinstance(records[0], dict | Reply)
    ]
    return runs or [_columns([{n: v for n, v in vars(reply).items() if n not in lists}])]


def _named(field: str, key: str) -> _Layout:
    """The layout of a reply that maps names to records."""

    def layout(reply: Reply, _: Table | None) -> list[Columns]:
        records = getattr(reply, field)
        return [{key: np.array(list(records), object)} | _columns(records.values())]

    return layout


def _summary(reply: results.Summary, table: Table | None) -> Iterable[Columns]:
    """In a batch each line has the verdict of its part, and a part with no estimates has one."""
    if reply.parts is None:
        return _named("parameters", "parameter")(reply, table)
    lines = (
        {"part": label, "parameter": name, **(vars(estimate) if estimate else {})}
        | {"converged": own.converged, "warnings": own.warnings}
        | {"error": own.error and own.error.detail}
        for label, own in reply.parts.items()
        for name, estimate in own.parameters.items() or [(None, None)]
    )
    return [_columns(lines)]


def _draws(reply: results.Draws, _: Table | None) -> list[Columns]:
    arrays = {name: np.asarray(own) for name, own in reply.draws.items()}
    chain, draw = np.indices(next(iter(arrays.values())).shape).reshape(2, -1)
    places = {"chain": chain, "draw": draw * reply.thin}
    return [places | _apart({name: own.ravel() for name, own in arrays.items()}, places)]


def _criterion(reply: results.Waic, _: Table | None) -> list[Columns]:
    fields = vars(reply)
    if reply.pointwise is None:
        totals = {n: v for n, v in fields.items() if not isinstance(v, list | Reply | None)}
        return [_columns([{name: fields[name] for name in ("elpd", "se", "p")} | totals])]
    folds = {"fold": fields["folds"]} if fields.get("folds") else {}
    return [{name: _array(cells) for name, cells in (reply.pointwise | folds).items()}]


def _predictions(reply: prediction.Predictions, table: Table | None) -> Iterable[Columns]:
    if reply.aggregate:
        return [_labelled("response", n, _columns(own)) for n, own in reply.aggregate.items()]
    found = {
        name: _stacked([_columns(run.items()) for run in runs if isinstance(run, Encoded)])
        for name, runs in vars(reply)["predictions"].items()
    }
    return _beside_inputs(reply, table, found)


def _curves(reply: prediction.SurvivalCurves, table: Table | None) -> Iterable[Columns]:
    def lines(curve: _Record) -> Iterator[_Record]:
        for at, time in enumerate(reply.times):
            figures = {figure: values[at] for figure, values in curve["survival"].items()}
            yield {"time": time, **curve, "survival": figures}

    found = {
        name: _stacked([_columns(lines(curve)) for curve in curves])
        for name, curves in reply.curves.items()
    }
    return _beside_inputs(reply, table, found, len(reply.times))


_LAYOUTS: dict[type, _Layout] = {
    results.Summary: _summary,
    results.Diagnostics: _named("parameters", "parameter"),
    criticism.Sensitivity: _named("parameters", "parameter"),
    prediction.QueryResults: _named("results", "name"),
    results.Draws: _draws,
    results.Waic: _criterion,
    prediction.Predictions: _predictions,
    prediction.SurvivalCurves: _curves,
}
