"""The fitted graph, read on other rows.

A level that the fit has not seen gets a parameter of its own, drawn from its population once for
each posterior draw. Its random numbers follow from its label, so it is the same in every row and
every request that holds it. A true value that new rows lack, or hold with error, is drawn likewise.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any, override

import numpy as np

from bayesd.inference.analysis.prediction.groups import Groups
from bayesd.inference.analysis.prediction.inputs import require_columns
from bayesd.inference.analysis.prediction.intervention import own_name
from bayesd.inference.analysis.prediction.levels import LevelReader, is_declared_by
from bayesd.inference.analysis.prediction.time.continuation import Continuation, Continued
from bayesd.inference.analysis.row_inputs import MatchedRows
from bayesd.inference.analysis.view.expectation import in_every_row
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import (
    Apply,
    Codes,
    Constant,
    Given,
    Matches,
    Node,
    OffReference,
    Parameter,
    Position,
    RowInput,
    columns_of,
    constant,
    walk,
)
from bayesd.inference.model.building.imputations import require_errors
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.distributions.continuous import UNIFORM
from bayesd.inference.model.imputation import ErrorSd, Imputation, KnownValue
from bayesd.inference.model.laws import Distribution, Law
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.time.history import Historic, Trend, is_carried
from bayesd.inference.tables.factors import Level, combinations, name_cell
from bayesd.inference.tables.spelling import label_of
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.errors import InputError, did_you_mean, listing

MOST_VALUES = 20_000_000
"""Entries times draws that one request may hold at once."""
_MOST_SPANS = 20
_SHARE = Distribution(UNIFORM, {"lower": constant(0), "upper": constant(1)})


@dataclass(frozen=True, eq=False)
class Newcomer:
    """A variable's value for one new level."""

    node: Parameter
    prior: Law
    ordered: bool
    home: "Binding"
    """The level's first row, on which its prior is read."""

    @cached_property
    def _draw(self) -> Program:
        value = self.prior.draw(self.node.shape, 1)
        return self.home.program([algebra.along_last("sort", value) if self.ordered else value])

    @cached_property
    def _log_prior(self) -> Program:
        return self.home.program([algebra.reduce("sum", self.prior.log_density(self.node))])

    def draw(self, values: Values, rng: np.random.Generator) -> Array:
        """Returns a value from its prior for each posterior draw: (draws, *shape)."""
        return self._draw(values, rng)[0][0]  # type: ignore[no-any-return]

    def log_prior(self, values: Values) -> Array:
        """Returns the log prior density of its value in each draw."""
        return self._log_prior(values)[0][0]  # type: ignore[no-any-return]


class _TrueValues(Newcomer):
    """The true value of a column in each row of `home`."""

    @override
    def draw(self, values: Values, rng: np.random.Generator) -> Array:
        program = self.home.program([self.prior.draw((), self.home.length)])
        return program(values, rng)[0].T


@dataclass
class Population:
    """What all the new rows of one request share: the fit, its model and the new levels' draws."""

    view: FitView
    model_view: ModelView
    """Of the model that reads these rows: the fit's own, unless they change a constant of it."""
    seed: int | None = None
    any_level: bool = False
    """Whether a new level of a fixed effect, too, is drawn from its prior."""
    measured: dict[str, Array] = field(default_factory=dict)
    """The draws of newcomers that have been conditioned on data."""
    conditions: bool = False
    """Whether any will be, so that each true value must be a newcomer of its own."""
    groups: Groups = field(default_factory=Groups)
    intervenes: bool = False
    """Whether the rows rewrite the history, so that fitted responses that lags read are drawn."""
    paths: dict[Any, Any] = field(default_factory=dict)
    """The draws of processes in time."""

    def columns_read(self, node: Node) -> list[str]:
        """Returns the columns that rows must hold for a node."""
        return self.groups.read(columns_of(node))

    @property
    def model(self) -> Model:
        """The model that reads the new rows."""
        return self.model_view.model

    @cached_property
    def pooled(self) -> set[str]:
        """The names of the group effects, from whose populations a new level may be drawn."""
        return {variable.name for variable in self.model_view.group_effects}

    @cached_property
    def stored(self) -> dict[Node, Node]:
        """Derived values whose draws the fit holds, and which need not be computed again."""
        return {
            node: Parameter(name, shape=node.shape, factors=node.factors)
            for name, node in self.model.derived.items()
            if node.varies and not node.rows and name in self.view.posterior.slices
        }


class Binding(LevelReader):
    """The rows of a table, bound to a fit.

    Calling it returns, for a node of the fitted rows, the same node of these. That raises
    `InputError` if they lack a column, or hold a level for which the model has no value.
    """

    def __init__(
        self, population: Population, table: Table, length: int, place: Continued | None = None
    ) -> None:
        super().__init__(population)
        self._place = place
        """Among rows that continue the fitted series together. By default it is all of them."""
        self.population = population
        self.table = table
        self.length = length
        self.rows = MatchedRows(table, count=length)
        self.newcomers: dict[str, Newcomer] = {}
        """Each after those that its prior depends on."""
        self.known: dict[str, Array] = {}
        """The draws of values that follow from other steps of a series."""
        self._complete: set[str] = set()
        self._bound: dict[Node, Node] = {}

    @override
    def __call__(self, output: Node) -> Node:
        """Returns the same node of these rows, and adds any new levels to `newcomers`."""
        bound = self._bound

        def operands(node: Node) -> Sequence[Node]:
            return node.operands if node.rows and node not in bound and not is_carried(node) else ()

        for node in walk([output], operands):
            if node not in bound:
                bound[node] = self._bind(node)
        return bound[output]

    @cached_property
    def _continued(self) -> Continued:
        if self._place:
            return self._place
        whole = Continuation(
            self.population, self.table, self.length, partial(Binding, self.population)
        )
        return Continued(whole, np.arange(self.length))

    def program(self, bound: Sequence[Node]) -> Program:
        """Returns a program that evaluates bound nodes on these rows."""
        return Program(bound, self.population.model.table, self.rows)

    def values(self) -> dict[str, Array]:
        """Returns the posterior draws, with those of the new levels that have been met so far."""
        population = self.population
        values = {**population.view.posterior.values, **self.known}
        for name, newcomer in self.newcomers.items():
            if name in population.measured:
                values[name] = population.measured[name]
            else:
                values[name] = newcomer.draw(values, population.view.rng(name, population.seed))
        return values

    def require(self, columns: Sequence[str]) -> None:
        """Raises `InputError` unless each of these columns has a value in every row."""
        if unchecked := [name for name in columns if name not in self._complete]:
            require_columns(self.table, unchecked)
            require_complete(self.table, unchecked)
            self._complete.update(unchecked)

    def take(self, rows: Array) -> "Binding":
        """Returns a binding of the rows at these places."""
        place = self._continued.take(rows) if self.population.model.table.time else None
        part = Binding(self.population, self.table.take(rows, self.length), len(rows), place)
        for key, (factor, codes) in self.rows.matched.copy().items():  # Threads may add to it.
            part.rows.matched[key] = factor, codes[rows]
        return part

    def _bind(self, node: Node) -> Node:
        if not node.rows:
            return self.population.stored.get(node, node)
        if isinstance(node, Historic) and is_carried(node):
            return self._continued.bound(node, self)
        if isinstance(node, RowInput):
            self.check_reading(node)
        operands = tuple(self._bound[operand] for operand in node.operands)
        varies = node.varies or any(operand.varies for operand in operands)
        bound = replace(node, rows=self.length, operands=operands, varies=varies)
        if isinstance(node, KnownValue):
            return self._true_value(self.population.model.imputations[node.columns[0]], bound)
        if isinstance(node, Historic) and isinstance(node.meaning, Trend):
            return algebra.add([bound, *self._new_changes(node.meaning)])
        if not (isinstance(node, Apply) and node.operation == "gather"):
            return bound
        source, places = node.operands[0], operands[1]
        if not isinstance(places, Codes):
            self._check_places(places, source.shape[0])
        elif self.population.groups.of(places) != "fitted":
            return in_every_row(self._at_new_level(source, places), bound)
        elif self.rows.codes(places).min() < 0:
            known = algebra.operate(">=", [places, Constant(np.array(0.0))], ())
            choices = [algebra.pad(known, node.rank), bound, self._at_new_level(source, places)]
            return algebra.operate("where", choices, node.shape, node.factors)
        return bound

    def _new_changes(self, trend: Trend) -> Iterator[Node]:
        """What a trend gains past its end, by a swing or a change in each interval."""
        changes, times = self.population.model.variables[trend.changes], self(trend.times)
        count, latest = changes.node.size, from_data(times, self.table).max()
        if (spans := (latest - trend.end) / (count * trend.spacing)) > _MOST_SPANS:
            message = f"A trend is continued for at most {_MOST_SPANS} times its fitted length."
            raise InputError(message, ("data", *columns_of(times)[:1]))
        for span in range(math.ceil(spans)):
            sizes, shares = (
                self.newcomers.setdefault(
                    name := f"\0{kind} {span} of {trend.changes}",
                    Newcomer(Parameter(name, shape=(count,)), law, False, self.take(np.arange(1))),
                ).node
                for kind, law in (("sizes", changes.prior), ("times", _SHARE))
            )
            starts = span * count + np.arange(count)
            for k in np.flatnonzero(trend.end + trend.spacing * starts < latest).tolist():
                share = algebra.select(shares, k) if trend.lasts else 1
                yield algebra.apply(
                    "*", algebra.select(sizes, k), trend.new(times, starts[k], share)
                )

    def check_reading(self, reading: RowInput) -> None:
        """Raises `InputError` unless these rows hold what a row input of the model can read."""
        if isinstance(reading, Position):
            raise InputError(
                "The model pairs a vector with the fitted rows by position, so it says nothing of "
                "other rows. Index that vector by a column, and fit again."
            )
        if reading.may_be_missing:
            require_columns(self.table, reading.columns)
        else:
            self.require(self.population.groups.read(reading.columns))
        if isinstance(reading, ErrorSd):
            require_errors(reading, self.table)
        if isinstance(reading, Codes | OffReference) and reading.factor.closed:
            self._check_cells(reading)
        if isinstance(reading, Matches) and reading.label is not None:
            require_known_labels(self.population.model.table, self.table, reading.columns[0])

    def unknown(self, imputation: Imputation) -> Array:
        """Returns a mask of the rows that are new, and lack a column's true value."""
        require_columns(self.table, [imputation.name])
        numbers = self.table[imputation.name].row_numbers
        if numbers is not None and numbers.min() >= 0:
            return np.zeros(self.length, dtype=bool)
        return np.broadcast_to(from_data(self(imputation.is_unknown), self.table) > 0, self.length)

    def informed(self, imputation: Imputation) -> Array:
        """Returns a mask of a column's gaps whose true values were conditioned on their rows."""
        found = np.zeros(self.length, dtype=bool)
        if self.population.measured and imputation.name in self.table:
            numbers = self.table[imputation.name].row_numbers
            assert numbers is not None
            for row in np.flatnonzero(self.table[imputation.name].missing()):
                found[row] = _name_of(imputation, numbers[[row]]) in self.population.measured
        return found

    def with_column(self, name: str, cells: Array) -> "Binding":
        """Returns a binding of these rows with a further column of numbers."""
        table = replace(self.table, columns={**self.table.columns, name: Column(cells)})
        return Binding(self.population, table, self.length)

    @cached_property
    def _unchanged(self) -> "Binding":
        """The rows with their own values of a variable that is being set."""
        columns = self.table.columns
        own = {name: columns[own_name(name)] for name in columns if own_name(name) in columns}
        rest = {name: columns[name] for name in columns.keys() - set(map(own_name, own))}
        return Binding(self.population, replace(self.table, columns=rest | own), self.length)

    def _true_value(self, imputation: Imputation, known: Node) -> Node:
        if not (unknown := self.unknown(imputation)).any():
            return known
        homes, places = [self._unchanged], np.arange(self.length)
        if self.population.conditions:
            homes = [self._unchanged.take(np.array([row])) for row in np.flatnonzero(unknown)]
            places = (np.cumsum(unknown) - 1).clip(0)
        drawn = algebra.join([self._true_values(imputation, home).node for home in homes])
        entries = algebra.gather(drawn, Given((), places, rows=self.length))
        return algebra.apply("where", Given((), unknown * 1.0, rows=self.length), entries, known)

    def _true_values(self, imputation: Imputation, home: "Binding") -> Newcomer:
        """Their random numbers follow from the rows' numbers, so every use sees the same ones."""
        name = _name_of(imputation, home.table[imputation.name].row_numbers)
        if name not in self.newcomers:
            prior = imputation.law.changed(lambda node, _: home(node))
            self.newcomers |= home.newcomers
            node = Parameter(name, shape=(home.length,))
            self.newcomers[name] = _TrueValues(node, prior, False, home)
        return self.newcomers[name]

    def _check_cells(self, reading: RowInput) -> None:
        """The coefficients of an interaction say nothing of a cell that no fitted row was in."""
        if len(reading.columns) == 1:
            return
        fitted = set(combinations(self.population.model.table, reading.columns)[1])
        kinds, cells = combinations(self.table, reading.columns)
        if fitted.issuperset(cells):
            return
        seen = [set(labels) for labels in zip(*fitted, strict=True)]
        for kind, cell in enumerate(cells):
            if cell not in fitted and all(map(set.__contains__, seen, cell)):
                words = name_cell(reading.columns, cell)
                raise InputError(
                    f"No fitted row has {words}. That cell of the design is empty, so the "
                    "interaction gives it no value. Ask only for 'values' and rows ('data') whose "
                    "combinations occur, or fit the model without the interaction.",
                    ("data", reading.columns[0], int(self.table.rows_where(kinds == kind)[0])),
                )

    def _check_places(self, places: Node, length: int) -> None:
        if places.varies or not places.rows:
            return
        cells = from_data(places, self.table)
        if (bad := ~((cells == np.floor(cells)) & (cells >= 0) & (cells < length))).any():
            column = columns_of(places)[0]
            raise InputError(
                f"Column '{column}' gives the index {label_of(float(cells[bad][0]))} in "
                f"{self.table.name_where(bad)}, but the vector's entries are numbered "
                f"0 to {length - 1}.",
                ("data", column),
            )

    @override
    def _drawn(self, variable: Variable, codes: Codes) -> Node:
        assert variable.prior_by_row is not None
        groups, prior = self.population.groups, variable.prior_by_row
        columns = groups.read(codes.columns)
        lacking = tuple(name for name in codes.columns if name not in columns)
        if lacking:  # The rows are of one new group, unless its prior's columns set them apart.
            columns += groups.read(columns_of(*prior.nodes))
            self.require(columns)
        kinds, levels = combinations(self.table, columns)
        kinds = np.broadcast_to(kinds, self.length)
        first = np.unique(kinds, return_index=True)[1]
        if not lacking:
            self._check_constant(prior, codes, first[kinds])
        is_new = self._is_new(codes)[first]
        nodes = [
            self._newcomer(variable, codes, (*lacking, *levels[k]), first[k]).node
            for k in np.flatnonzero(is_new)
        ]
        places = (np.cumsum(is_new) - 1).clip(0)[kinds]
        return algebra.gather(algebra.stack(nodes), Given((), places, rows=self.length))

    def _is_new(self, codes: Codes) -> Array:
        if self.population.groups.of(codes) != "fitted":
            return np.ones(self.length, dtype=bool)
        return self.rows.codes(codes) < 0

    def _check_constant(self, prior: Law, codes: Codes, first: Array) -> None:
        columns = self.population.groups.read(columns_of(*prior.nodes))
        if columns and not is_declared_by(codes):
            raise self._unseen(codes, f"its prior needs a value of '{columns[0]}' for it")
        require_columns(self.table, columns)
        new = self._is_new(codes)
        for name in columns:
            require_complete(self.table.take(np.flatnonzero(new), self.length), [name])
            cells = self.table[name].keys.reshape(self.length, -1)
            if (differs := new & (cells != cells[first]).any(axis=1)).any():
                raise InputError(
                    f"Column '{name}' must be constant within each level of '{codes.factor.name}', "
                    f"but changes in {self.table.name_where(differs)}.",
                    ("data", name),
                )

    def _newcomer(self, variable: Variable, codes: Codes, level: Level, row: int) -> Newcomer:
        name = f"\0{variable.name!r} {level!r}"  # No statement can spell this.
        if name not in self.newcomers:
            home = self.take(np.array([row]))
            prior = home._prior(variable, replace(codes, rows=1))
            node = Parameter(name, shape=variable.node.shape[1:])
            self.newcomers |= home.newcomers
            self.newcomers[name] = Newcomer(node, prior, variable.ordered, home)
        return self.newcomers[name]

    @override
    def _unseen(self, codes: Codes, reason: str) -> InputError:
        if self.population.groups.of(codes) != "fitted":
            return super()._unseen(codes, reason)
        new = self.rows.codes(codes) < 0
        kinds, levels = combinations(self.table, codes.columns)
        label = ",".join(levels[kinds[new][0]])
        rows = self.table.rows_where(new)
        return _unseen_label(self.table, codes.columns[0], label, rows, codes.factor.labels, reason)


def _name_of(imputation: Imputation, row_numbers: Array | None) -> str:
    rows = "" if row_numbers is None else blake2b(row_numbers.tobytes()).hexdigest()
    return f"\0{imputation.vector.name} {rows}"


def _unseen_label(
    table: Table, column: str, label: str, rows: Array, known: Sequence[str], reason: str
) -> InputError:
    hint = did_you_mean(label, known[:1000]) or f" The fit knows {listing(known)}."
    return InputError(
        f"Column '{column}' holds '{label}' in {table.name_rows(rows[:1])}. The fit has not seen "
        f"that level, and {reason}.{hint}",
        ("data", column, int(rows[0])),
    )


def require_known_labels(fitted: Table, table: Table, column: str) -> None:
    """Raises `InputError` if a column holds a label that it did not hold in the fitted table.

    Under `group == "treated"`, a misspelt label would otherwise pass for an untreated one.
    """
    known, (codes, labels) = fitted[column].categories[1], table[column].categories
    for code in np.unique(codes).tolist() if labels != known else ():
        if labels[code] not in known:
            rows = table.rows_where(np.atleast_1d(codes == code))
            raise _unseen_label(
                table, column, labels[code], rows, known, "the model compares it with text"
            )
