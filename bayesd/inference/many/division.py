"""Divides a request's table into parts, and deals those into shares for workers."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from bayesd.inference import costs, engine
from bayesd.inference.arrays import Array
from bayesd.inference.formulas.formula import Formula
from bayesd.inference.many import together
from bayesd.inference.many.labels import part_label
from bayesd.inference.model.building.missing import complete_rows
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.preparation import Task, prepare, taken_in
from bayesd.inference.tables.dating import with_dates
from bayesd.inference.tables.factors import combinations, factor_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError, did_you_mean
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.limits import Limits

# If the model suits none of so many parts, the fault is taken to be the model's.
_TRIED_PARTS = 200
# Joining them holds a file open for each.
_MOST_SHARES = 256


def seed_of(label: str, seed: int) -> int:
    """Returns a part's own seed, so that the random numbers of parts are independent."""
    return int.from_bytes(hashlib.blake2b(f"{seed} {label}".encode(), digest_size=6).digest())


def in_part(label: str, error: InputError) -> InputError:
    """Returns an error that says which part it is about."""
    return InputError(f"In part '{label[:200]}': {error.message}", error.loc)


class Division(BaseModel, frozen=True):
    """A request without its data, and how the rows of its table fall into parts."""

    request: FitRequest
    columns: list[str]
    """Those that have a value for each row. All parts share the others."""
    labels: list[str]
    lengths: list[int]
    """Of each part, whose rows follow those of the one before."""
    codings: dict[str, int] = {}
    """A formula's, as the whole table shows them."""
    dropped_rows: list[int] = []
    """Of the whole table. A share has none."""
    shares: list[int] = []
    """Where each share begins among the parts."""
    share_seconds: float = 0
    """A first guess at the time of one share."""


@dataclass(frozen=True)
class Parts:
    """All that some parts are fitted from."""

    division: Division
    table: Table

    def to_bytes(self) -> bytes:
        """Returns its stored form: the division as one line of JSON, and then the packed table."""
        header = self.division.model_dump_json(exclude={"request": {"data"}})
        return b"\n".join([header.encode(), self.table.to_bytes()])

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        """Reads what `to_bytes` gave."""
        end = packed.index(b"\n")
        table = Table.from_bytes(memoryview(packed)[end + 1 :])
        return cls(Division.model_validate_json(packed[:end]), table)

    def share(self, number: int) -> Self:
        """Returns the parts of one share."""
        division = self.division
        start, stop = [*division.shares, None][number : number + 2]
        labels, lengths = division.labels[start:stop], division.lengths[start:stop]
        first = sum(division.lengths[:start])
        own = division.model_copy(
            update={"labels": labels, "lengths": lengths, "shares": [0], "dropped_rows": []}
        )
        rows = np.arange(first, first + sum(lengths))
        return type(self)(own, _rows_of(self.table, division, rows))

    def __iter__(self) -> Iterator[tuple[str, Array]]:
        """Yields each part's label and rows."""
        ends = pairwise(accumulate(self.division.lengths, initial=0))
        return ((own, np.arange(*at)) for own, at in zip(self.division.labels, ends, strict=True))

    def prepared(self, label: str, rows: Array, limits: Limits) -> tuple[Task, Model]:
        """Returns what a request with only this part's rows would give, or raises as that would."""
        request = self.division.request
        seed = {"seed": seed_of(label, request.sampling.seed or 0)}
        own = request.model_copy(update={"sampling": request.sampling.model_copy(update=seed)})
        task, model = prepare(
            own, _rows_of(self.table, self.division, rows), limits, self.division.codings
        )
        engine.check(model, own.sampling)
        return task, model


def _rows_of(table: Table, division: Division, rows: Array) -> Table:
    """A table of these rows, with no trace of the others."""
    taken = {name: table[name].take(rows).with_held_labels() for name in division.columns}
    for name in division.request.by:
        taken[name] = replace(taken[name], order=()) if taken[name].is_nominal else taken[name]
    lines = None if table.lines is None else table.lines[rows]
    return replace(table, columns={**table.columns, **taken}, lines=lines, origins={})


class Divided(NamedTuple):
    """A request that has been checked and divided."""

    parts: Parts
    rows: int
    """How many are left to fit."""
    task: Task
    """Of the first part that the model suits, as is `model`."""
    model: Model


def divide(request: FitRequest, table: Table, limits: Limits) -> Divided:
    """Divides a table by the request's `by`, which must name some columns.

    Dates, statuses and missing values are judged on the whole table. Raises `InputError` for those,
    past a limit, or if the model suits no part.
    """
    for name in (name for name in request.by if name not in table):
        hint = did_you_mean(name, table.names)
        raise InputError(f"The data have no column '{name[:200]}'.{hint}", ("by",))
    if not (length := table[request.by[0]].rows):
        raise InputError(f"'{request.by[0]}' is one value, so it divides nothing.", ("by",))
    if request.sampling.seed is None:
        seeded = request.sampling.model_copy(update={"seed": secrets.randbits(31)})
        request = request.model_copy(update={"sampling": seeded})
    table = with_dates(replace(table, dates=request.dates or table.dates), request.levels)[0]
    written, whole, _, dropped = taken_in(request, table, limits)
    labelled, unlabelled = complete_rows(table, request.by, request.missing)
    dropped = sorted({*dropped, *unlabelled})
    kinds, levels = combinations(labelled, request.by)
    ranks = factor_of("part", labelled, [request.by], request.levels).places
    order = sorted(range(len(levels)), key=lambda kind: ranks[levels[kind]])
    owners = np.argsort(order)[kinds]
    division = Division(
        request=request.model_copy(update={"data": {}, "dataset": None, "tables": {}}),
        columns=[name for name, column in table.columns.items() if column.rows == length],
        labels=[part_label(levels[kind]) for kind in order],
        lengths=np.bincount(owners).tolist(),
        codings=written.codings(whole) if isinstance(written, Formula) else {},
        dropped_rows=dropped,
    )
    rows = np.delete(np.arange(length), unlabelled)[np.argsort(owners, kind="stable")]
    parts = Parts(division, _rows_of(table, division, rows))
    task, model = _first_suited(parts, limits)
    _require_divided_response(model, division, length)
    draws = request.sampling.chains * request.sampling.draws
    limits.enforce("max_stored_values", len(order) * draws * model.size, ("by",))
    parts = replace(
        parts, division=division.model_copy(update=_dealt(division.lengths, task, model))
    )
    return Divided(parts, length - len(dropped), task, model)


def _first_suited(parts: Parts, limits: Limits) -> tuple[Task, Model]:
    count, errors = len(parts.division.labels), []
    tried = {0, *spread_places(count, _TRIED_PARTS).tolist()}
    for label, rows in (part for place, part in enumerate(parts) if place in tried):
        try:
            return parts.prepared(label, rows, limits)
        except InputError as error:
            errors.append(in_part(label, error))
    raise errors[0]


def _require_divided_response(model: Model, division: Division, length: int) -> None:
    """Columns of another length are shared, so every part would be a fit of all the rows."""
    observed = [name for own in model.observations.values() for name in own.columns]
    if observed and not {*observed} & {*division.columns}:
        raise InputError(
            f"'{division.request.by[0]}' has {length:,} rows, so it cannot divide "
            f"'{observed[0]}', which has {model.table[observed[0]].rows or 1:,}.",
            ("by",),
        )


def _dealt(lengths: Sequence[int], task: Task, model: Model) -> dict[str, object]:
    """Shares of about equal time, judged by the rows of each part beside those of this model."""
    seconds = min(engine.expected_seconds(model, task.recipe.sampling), costs.PART_BY_PYMC / 1e9)
    least = costs.PART_TOGETHER if together.may_apply(task, model) else costs.PART_ALONE
    each = least / 1e9 + seconds * np.maximum(np.divide(lengths, max(1, model.rows)), 0.25)
    count = int(np.clip(each.sum() / (costs.SHARE / 1e9), 1, _MOST_SHARES))
    numbers = ((each.cumsum() - each) / each.sum() * count).astype(int)
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    return {"shares": starts, "share_seconds": each.sum() / len(starts)}
