"""An observed variable as results read it: with its weights, censoring, trials and categories.

Its values, means and draws are in the numbers of its own column. The model counts categories from
0, but someone who sent ratings of 1 to 5 means those numbers.
"""

from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesd.inference.analysis.blockwise import map_fitted_rows
from bayesd.inference.analysis.view.cases import Cases
from bayesd.inference.analysis.view.expectation import in_every_row, mean_of
from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Constant, Node, columns_of, constant
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.censoring import CODES
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.distributions.domains import ANGLE
from bayesd.inference.model.laws import Censored, Cox, Truncated, innermost
from bayesd.inference.model.laws.law import finite
from bayesd.inference.model.laws.numerical import draw_between
from bayesd.inference.model.model import Observation
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.time.history import Outcome, historic
from bayesd.inference.model.time.lags import defined_rows
from bayesd.inference.statistics.circular import wrapped
from bayesd.inference.tables.spelling import TRUTHS, is_numeral, label_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError

# The censored rows take turns among so many draws of the parameters.
_IMPUTED_DRAWS = 16


class NewRows(Protocol):
    """Rows other than the fitted ones, on which the model's nodes can be read."""

    table: Table
    length: int

    def __call__(self, output: Node) -> Node:
        """Returns the same node of these rows."""


class ResponseView:
    """One observed variable of a model. Nothing is read from the rows until it is asked for.

    Wherever a method takes `at`, that gives places among the fitted rows; None is each row once.
    """

    def __init__(self, observation: Observation, table: Table) -> None:
        self._observation, self._table = observation, table
        self.name, self.rows, self.value = observation.name, observation.rows, observation.value
        self.scale, self.categories = observation.scale, observation.categories
        self.law = law = observation.law
        self.uncensored_law = law.base if isinstance(law, Censored) else law
        self.is_censored = observation.censored
        self.is_weighted = observation.weights is not None

    @property
    def whole(self) -> "ResponseView":
        """The view of all columns that are one observation with this one: itself, if it is alone.

        A column's own law is its marginal one, so what is of several columns must read this.
        """
        whole = self._observation.whole
        return self if whole is self._observation else ResponseView(whole, self._table)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that it observes."""
        return self._observation.columns

    # Weights and trials

    @cached_property
    def cases(self) -> Cases:
        """The cases that the fitted rows stand for."""
        return Cases.of(self._observation, self._table)

    @property
    def stated_cases(self) -> int:
        """The number of cases that the fitted rows stand for, with those that lack a value."""
        stated = replace(self._observation, weights=self._stated_weights)
        return Cases.of(stated, self._table).total

    @property
    def cells(self) -> int:
        """The number of values in all cases together."""
        return self.cases.total * self.value.size

    @property
    def weight_columns(self) -> list[str]:
        """The columns from which the weights are computed."""
        return columns_of(self._stated_weights) if self._stated_weights else []

    @property
    def _stated_weights(self) -> Node | None:
        """Those of the rows themselves, which stand for cases even where the response is absent."""
        own = self._observation
        return own.stated_weights if own.present else own.weights

    @cached_property
    def trials(self) -> Node | None:
        """The number of trials, if the response counts successes out of a known number."""
        counts = (each.node for each in self.law.inputs() if each.name == "n")
        trials = next(counts, None) if self.law.support.discrete else None
        return trials if trials and not trials.varies and not trials.rank else None

    def per_trial(self) -> "ResponseView":
        """Returns the response of a single trial, which is the same one if it has no trials."""
        law = self.uncensored_law if self.trials else self.law
        while self.trials and isinstance(law, Truncated):  # Its ends are of all trials together.
            law = law.base
        law = law.changed(lambda node, _: constant(1) if node is self.trials else node)
        return ResponseView(replace(self._observation, law=law), self._table)

    def as_averaged(self) -> "ResponseView":
        """Returns the response as an average over rows takes it: per trial, and of all cases.

        Delayed entry, which is a lower end by row under censoring, says only who came to be seen.
        """
        law = self.uncensored_law
        if self.law is not law and isinstance(law, Truncated) and law.lower.rows:
            whole = replace(law, lower=constant(-np.inf)) if finite(law.upper) else law.base
            return ResponseView(replace(self._observation, law=whole), self._table).per_trial()
        return self.per_trial()

    def shares(self, at: Array | None) -> Array:
        """Returns how much each cell of these cases counts, with a mean of 1: (cases, *shape)."""
        shape = (self.rows if at is None else len(at), *self.value.shape)
        stated = None if self._observation.frequencies else self._observation.weights
        weights = from_data(stated or constant(1), self._table, at)
        return np.broadcast_to(weights / weights.mean(), shape[::-1]).T

    def stated_weights(self) -> Array:
        """Returns each fitted row's own weight, even where it has no likelihood."""
        return np.broadcast_to(
            from_data(self._stated_weights or constant(1), self._table), self.rows
        )

    def averaging_weights(self, rows: NewRows | None = None) -> Array:
        """Returns each fitted or new row's weight times its trials, for an average over rows.

        Either factor is 1 where new rows lack its columns. Raises `InputError` if they hold a
        missing or a negative one.
        """
        if rows is None:
            weights = np.ones(self.rows)
            for node in filter(None, (self._stated_weights, self.trials)):
                weights = weights * from_data(node, self._table)
            known = defined_rows(self.law.nodes)
            return weights if known is None else weights * known
        weights = np.ones(rows.length)
        for node in filter(None, (self._stated_weights, self.trials)):
            if node.rows and all(name in rows.table for name in columns_of(node)):
                require_complete(rows.table, columns_of(node))
                weights = weights * from_data(rows(node), rows.table)
        if weights.min() < 0:
            place = rows.table.name_where(weights < 0)
            raise InputError(f"Weights and trials cannot be negative, as in {place}.", ("data",))
        return weights

    # The log likelihood

    def row_log_likelihood(self) -> Node:
        """Returns the log likelihood of each row, over all of its cases."""
        return self._observation.log_likelihood()

    def case_log_likelihood(self) -> Node:
        """Returns the log likelihood of one case in each row, times its share if it has one."""
        return self._one_case.log_likelihood()

    @property
    def _one_case(self) -> Observation:
        return self._unweighted if self._observation.frequencies else self._observation

    @property
    def _unweighted(self) -> Observation:
        own = self._observation
        return replace(own, weights=own.present, frequencies=False, stated_weights=None)

    # New rows

    def as_weighted_in(self, table: Table) -> "ResponseView":
        """Returns the response as new rows have it: where they lack weights, each counts once."""
        has_weights = all(name in table for name in self.weight_columns)
        return self if has_weights else ResponseView(self._unweighted, self._table)

    def check(self, rows: NewRows) -> None:
        """Raises `GraphError` unless the values, weights and arguments in these rows are valid."""
        own, law = self._observation, self.law.changed(lambda node, _: rows(node))
        weights = own.weights and rows(own.weights)
        bound = replace(own, value=rows(own.value), law=law, weights=weights)
        checks.check_arguments(law, Scope(rows.table))
        checks.check_observed(bound, Scope(rows.table))

    def counts_in(self, rows: NewRows) -> Array:
        """Returns how many cases each of these rows stands for."""
        own, ones = self._observation, np.ones(rows.length)
        if own.frequencies and own.weights:
            return np.asarray(ones * from_data(rows(own.weights), rows.table))
        return ones

    # Categories

    @property
    def is_nominal(self) -> bool:
        """Whether its values are unordered categories, whose codes have no mean worth showing."""
        return self.law.traits.categories == "nominal"

    @cached_property
    def category_numbers(self) -> list[float] | None:
        """The number that each category stands for; None if any has none, or they are 0, 1, ..."""
        if not self.categories or self.value.rank:
            return None
        labels = [label_of(TRUTHS.get(label, label)) for label in self.categories.labels]
        if not all(is_numeral(label) and label_of(float(label)) == label for label in labels):
            return None
        numbers = [float(label) for label in labels]
        return None if numbers == list(range(len(numbers))) else numbers

    def probabilities(self) -> dict[str, Node]:
        """Returns the probability of each category by label; nothing if it has no categories."""
        law = self.law
        if self.value.rank:
            return {}
        if self.categories:
            labels = list(self.categories.labels)
        elif law.traits.categories in ("nominal", "ordinal") and isinstance(
            last := law.bounds()[1], Constant
        ):
            labels = [str(k) for k in range(int(last.value) + 1)]
        else:
            return {}
        return {
            label: in_every_row(apply("exp", law.log_density(constant(k))), self.value)
            for k, label in enumerate(labels)
        }

    def as_codes(self, values: Array) -> Array:
        """Returns the code 0, 1, ... for each number of a category, and other values unchanged."""
        if not (numbers := self.category_numbers):
            return values
        return np.asarray(np.interp(values, np.sort(numbers), np.argsort(numbers)))

    # Means, draws and observed values

    @property
    def is_open_ended(self) -> bool:
        """Whether its values have no upper bound, so that a tail may be too heavy for a mean."""
        is_share = self.scale is not None and self.scale.operation == "logit"
        return not (is_share or self.law.bounds()[1] or self.trials)

    @property
    def is_circular(self) -> bool:
        """Whether its values are angles, whose means and differences are those on a circle."""
        return self.law.support is ANGLE

    def residuals(self, values: Array, means: Array) -> Array:
        """Returns the values less their means; for angles, by the shorter way round."""
        return wrapped(values - means) if self.is_circular else values - means

    def coded_mean(self) -> Node:
        """Returns each row's uncensored mean, with categories as codes; NaN where there is none."""
        return in_every_row(mean_of(self.uncensored_law, self.scale), self.value)

    def mean(self) -> Node:
        """Returns each row's uncensored mean, in its column's numbers; NaN where there is none."""
        if not (numbers := self.category_numbers):
            return self.coded_mean()
        pairs = zip(numbers, self.probabilities().values(), strict=True)
        return algebra.add([apply("*", number, chance) for number, chance in pairs])

    def coded_draw(self) -> Node:
        """Returns a new, uncensored value for each row, with categories as codes."""
        own = self._observation
        return historic(own.draw(), Outcome(own.columns)) if own.whole.is_lagged else own.draw()

    def draw(self) -> Node:
        """Returns a new, uncensored value for each row, in its column's numbers."""
        draw = self.coded_draw()
        if not (numbers := self.category_numbers):
            return draw
        return apply("where", apply(">=", draw, 0), algebra.gather(constant(numbers), draw), np.nan)

    def observed(self, at: Array | None = None) -> Array:
        """Returns the recorded values, with a censored one at its bound: (rows, *shape)."""
        cells, numbers = from_data(self.value, self._table, at), self.category_numbers
        return np.array(numbers)[cells.astype(int)] if numbers else cells.astype(float)

    def gaps(self, at: Array | None = None) -> Array:
        """Returns a mask of the rows with no value. They have no cases, and `observed` is void."""
        present = from_data(self._observation.present or constant(1), self._table, at)
        return np.broadcast_to(present == 0, self.rows if at is None else len(at))

    def blanked(self, cells: Array, at: Array | None = None) -> Array:
        """Returns values by row, for a reply, with NaN in the rows that have no value."""
        return np.where(gaps, np.nan, cells) if (gaps := self.gaps(at)).any() else cells

    def simulated(self, values: Values, rng: np.random.Generator, at: Array | None) -> Array:
        """Returns a data set simulated from each draw of the parameters: (cells, draws)."""
        blocks = map_fitted_rows([self.draw()], self._table, values, lambda _, b: b, at=at, rng=rng)
        simulated = np.concatenate(blocks)
        return np.moveaxis(simulated, 1, -1).reshape(-1, simulated.shape[1])

    def compact(self, values: Array) -> Array:
        """Returns counts as integers, which are shorter as text and tell ArviZ what they are."""
        whole = all(number.is_integer() for number in self.category_numbers or ())
        counts = whole and self.law.support.discrete and not self.scale
        if counts and values.min() > -(2**62) and values.max() < 2**62:
            return values.astype(np.int64)
        return values

    # Censoring

    @property
    def is_timed(self) -> bool:
        """Whether it is censored, or is modelled by a hazard, so that survival curves suit it."""
        return self.is_censored or isinstance(innermost(self.law), Cox)

    def censoring(self, at: Array | None = None) -> Array:
        """Returns how each cell is censored: 1 right, -1 left, 2 in an interval, or else 0."""
        code: Node = constant(0)
        if isinstance(law := self.law, Censored):
            code = algebra.add([apply("*", CODES[kind], test) for kind, test in law.tests.items()])
        return self._by_cell(code, at).astype(int)

    def limits(self, at: Array | None = None) -> tuple[Array, Array]:
        """Returns the least and the greatest value that each cell may have had."""
        values, side = self.observed(at), self.censoring(at)
        if not isinstance(law := self.law, Censored):
            return values, values
        upper = self.cells_of(law.upper, at)
        is_left_out = (side == 2) | (law.strict & (side == 1))
        least = np.where(side < 0, -np.inf, values + (law.support.discrete & is_left_out))
        return least, np.where(side == 2, upper, np.where(side == 1, np.inf, values))

    def cells_of(self, end: Node, at: Array | None = None) -> Array:
        """Returns an end of its law, which the data alone give, in the column's own units."""
        return self._by_cell(self.scale.inverse(end) if self.scale else end, at)

    def _by_cell(self, node: Node, at: Array | None) -> Array:
        shape = (self.rows if at is None else len(at), *self.value.shape)
        return np.broadcast_to(
            from_data(algebra.broadcast(node, shape[1:]), self._table, at), shape
        )

    def imputed(
        self, posterior: Posterior, rng: np.random.Generator, at: Array | None = None
    ) -> Array:
        """Returns the observed values, with each censored one drawn given its bounds.

        Taken at face value, bounds make a right model look wrong.
        """
        law, side, values = self.law, self.censoring(at), self.observed(at)
        if not isinstance(law, Censored) or not len(cut := np.unique(np.nonzero(side)[0])):
            return values

        def one_each(run: slice, drawn: Array) -> Array:
            turns = np.arange(run.start, run.stop)
            return np.asarray(drawn[turns - run.start, turns % drawn.shape[1]])

        ends = law.range_of(self._observation.modelled)
        node = draw_between(law.base, *ends, self.value.shape, self.rows)
        nodes, rows = (
            [self.scale.inverse(node) if self.scale else node],
            cut if at is None else at[cut],
        )
        draws = posterior.spread(_IMPUTED_DRAWS)
        found = map_fitted_rows(nodes, self._table, draws, one_each, at=rows, rng=rng)
        values[cut] = np.where(side[cut] != 0, np.concatenate(found), values[cut])
        return values

    @property
    def is_truncated_by_row(self) -> bool:
        """Whether a column says within which range each row could be observed."""
        law = self.uncensored_law
        return isinstance(law, Truncated) and bool(law.lower.rows or law.upper.rows)
