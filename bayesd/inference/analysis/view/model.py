"""What results read of a model and its rows, before or without any draws."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from bayesd.inference.analysis.view.likelihood import Likelihood, joined
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node, columns_of, walk_rows
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.time.history import is_carried
from bayesd.inference.structure.group_effects import pooled_variables
from bayesd.schemas.errors import InputError, Location, did_you_mean, listing


class ModelView:
    """A model's responses, groups and log likelihood, each worked out when it is first read."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def responses(self) -> dict[str, ResponseView]:
        """The observed variables by name, in the order of their statements."""
        marginals = (own for each in self.model.responses.values() for own in each.marginals())
        return {own.name: ResponseView(own, self.model.table) for own in marginals}

    @cached_property
    def wholes(self) -> dict[str, ResponseView]:
        """The same, with the columns that are one observation as one, named `[y, z]`."""
        return {each.whole.name: each.whole for each in self.responses.values()}

    def named(self, name: str | None, loc: Location = ("response",)) -> list[ResponseView]:
        """Returns the response of that name, or all. Raises `InputError` at `loc` if none is."""
        known = self.responses
        if not known:
            raise InputError(
                "This model observes no data, so there is nothing to predict or check."
            )
        if name is None:
            return list(known.values())
        if name not in known:
            hint = did_you_mean(name, known) or f" It observes {listing(known)}."
            raise InputError(f"The model does not observe '{name}'.{hint}", loc)
        return [known[name]]

    def predictable(self, name: str | None, loc: Location = ("response",)) -> list[ResponseView]:
        """Returns the response of that name, or all, to be simulated or averaged.

        Raises `InputError` at `loc` as `as_written` does, or if one has no draws.
        """
        chosen = self.as_written(name, loc)
        for each in chosen:
            if reason := each.law.no_draws:
                raise InputError(f"'{each.name}' cannot be predicted or simulated. {reason}", loc)
        return chosen

    def as_written(self, name: str | None, loc: Location = ("response",)) -> list[ResponseView]:
        """Returns the response of that name, or all, for the sake of their laws.

        Raises `InputError` at `loc` if there is none, or if `target +=` alters the law of one.
        """
        chosen = self.named(name, loc)
        if names := [each.name for each in chosen if each.name in self.altered_by_target]:
            raise InputError(
                f"'target +=' changes the likelihood of '{names[0]}' row by row, so its "
                "distribution is no longer the one that is written, and it cannot be predicted or "
                "simulated. /loo, /waic and /kfold do score it. To predict it, write all of it as "
                "one distribution.",
                loc,
            )
        return chosen

    @property
    def unpredictable(self) -> set[str]:
        """The names of the responses that `predictable` refuses."""
        return self.altered_by_target | {n for n, own in self.responses.items() if own.law.no_draws}

    @property
    def altered_by_target(self) -> set[str]:
        """The names of the responses whose likelihood `target +=` changes row by row."""
        altered = (self.responses[name] for names in self._row_terms.values() for name in names)
        return {name for response in altered for name in response.whole.columns}

    @cached_property
    def _row_terms(self) -> dict[Node, list[str]]:
        """Each term of `target +=` that has rows, with the responses whose likelihood it changes.

        Those are the ones that it reads or, as the constant of a truncation does, whose predictors
        are all that it reads. A term that reads other data is a likelihood of its own.
        """
        found = {}
        for term in (term for term in self.model.potentials if term.rows):
            read = set(columns_of(term))
            beside = [each for each in self.responses.values() if each.rows == term.rows]
            found[term] = [each.name for each in beside if each.name in read] or [
                each.name for each in beside if read <= {*columns_of(each.row_log_likelihood())}
            ]
        return found

    @cached_property
    def has_history(self) -> bool:
        """Whether some row depends on other steps of its series, by a lag or a process."""
        return bool(self.model.table.time) and any(map(is_carried, walk_rows(self.model.nodes)))

    @cached_property
    def group_effects(self) -> list[Variable]:
        """The variables over levels that are drawn from a population, unlike fixed effects."""
        return pooled_variables(self.model)

    @property
    def total_cases(self) -> int:
        """The number of cases that the rows of all responses stand for."""
        return sum(response.cases.total for response in self.wholes.values())

    @property
    def table_rows(self) -> int:
        """The number of fitted rows. Responses of one length share theirs, as in a table."""
        return sum({response.rows for response in self.wholes.values()})

    @property
    def table_cases(self) -> int:
        """The number of cases that `table_rows` stand for."""
        rising = sorted(self.wholes.values(), key=lambda response: response.stated_cases)
        return sum({response.rows: response.stated_cases for response in rising}.values())

    def counted_cells(self, cells: Array) -> Array:
        """Returns a fitted column without the rows to which every response gives no weight."""
        readers = [each for each in self.responses.values() if each.rows == len(cells)]
        if not readers or not all(each.is_weighted for each in readers):
            return cells
        counted = np.any([each.cases.counts for each in readers], axis=0)
        return np.asarray(cells[counted]) if counted.any() else cells

    def total_log_likelihood(self) -> Node:
        """Returns the log likelihood of all cases, with what `target +=` adds by row."""
        return self.model.without_prior_potentials().log_likelihood()

    def likelihoods(self, name: str | None) -> list[Likelihood]:
        """Returns the pointwise log likelihood of the named response, or of the whole model.

        Terms with the same rows and frequencies are summed row by row. The others follow as further
        rows, longest first, so that the rows of two models match however their statements are
        ordered. Raises `InputError` if there is no likelihood.
        """
        terms = self._row_terms
        chosen = self.named(name) if self.responses or name or not terms else []
        if name and (together := chosen[0].whole.columns)[1:]:
            raise InputError(
                f"{listing(together)} are one observation, so their rows can only be scored "
                "together. Leave 'response' out.",
                ("response",),
            )
        wholes = {each.whole.name: each.whole for each in chosen}
        return joined(self.scored(wholes.values(), with_others=not name))

    def scored(self, wholes: Iterable[ResponseView], *, with_others: bool) -> list[Likelihood]:
        """Returns the pointwise log likelihood of each of these `wholes`, longest first.

        `with_others` adds the terms of `target +=` that have rows, and change no response.
        """
        terms, parts = self._row_terms, []
        for response in sorted(wholes, key=lambda each: min(each.columns)):
            own = tuple(t for t, names in terms.items() if names and names[0] in response.columns)
            added = algebra.add([algebra.reduce("sum", term) for term in own])
            observation = self.model.observations[response.name]
            if own and observation.frequencies:  # What a row adds is shared among its cases.
                added = apply("/", added, apply("maximum", observation.weights or 1, 1))
            term = apply("+", response.case_log_likelihood(), added)
            counts, gaps = response.cases.counts, response.gaps() & (not own)
            parts.append(Likelihood(term, counts, response.columns, own, gaps))
        for term in (term for term, names in terms.items() if not names and with_others):
            counts = np.ones(term.rows or 1)
            parts.append(Likelihood(algebra.reduce("sum", term), counts, (), (term,)))
        return sorted(parts, key=lambda part: -part.rows)
