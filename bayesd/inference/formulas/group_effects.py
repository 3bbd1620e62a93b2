"""The statements of the effects that one grouping's levels draw together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import override

from bayesd.inference.formulas.covariates import in_data
from bayesd.inference.formulas.groupings import Population
from bayesd.inference.formulas.script import (
    Declaration,
    Script,
    label_list,
    quoted,
    subscript,
    with_options,
)
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.distributions.domains import CORRELATION, POSITIVE
from bayesd.inference.model.distributions.multivariate import LKJ_CORR
from bayesd.inference.tables.names import spell

MOST_COLUMNS = 200


class Correlation(Declaration):
    """A correlation matrix, with one label for each of its rows."""

    @override
    def checked_prior(self, call: Expression, translator: Translator) -> str:
        # The size follows from the formula. A lone unnamed argument could be it or eta.
        side = len(self.labels)
        if isinstance(call, Call) and call.function == LKJ_CORR.name:
            given = bind(call, ["n", "eta"], ["n", "eta"])
            if "eta" in given and ("n" not in given or translator.integer(given["n"]) == side):
                eta = translator.node(given["eta"])
                if not eta.rows and not eta.rank and (value := translator.scope.cells(eta)[0]) > 0:
                    return f"LKJCorr({side}, eta={value:.15g})"
        raise GraphError("a correlation matrix takes a prior such as lkj(2), or LKJCorr(eta=2).")


@dataclass(frozen=True)
class GroupEffect:
    """One block of coefficients, of which each group has its own."""

    name: str
    """`sigma_dose|school`"""
    prefix: str
    term: str
    """`dose`, or `1`."""
    labels: Sequence[str]
    """Of its columns, unless it has just one."""
    sigma: str
    """The parameter of its sds."""

    @property
    def places(self) -> list[list[str]]:
        """The index of each of its columns, after that of the group."""
        return [[quoted(label)] for label in self.labels] or [[]]

    @property
    def titles(self) -> list[str]:
        """Its columns' names among those of all the group's effects: `1`, `dose[high]`."""
        return [f"{self.term}[{label}]" for label in self.labels] or [self.term]


@dataclass
class EffectSet:
    """The effects of one term, or of all the terms that share an id.

    Effects are added first, as each formula is written. Then `write` gives their distribution.
    """

    script: Script
    population: Population
    prefix: str
    """That of the one predictor that they belong to; empty if they are linked."""
    correlated: bool
    effects: list[GroupEffect] = field(default_factory=list)

    @property
    def _width(self) -> int:
        return sum(len(effect.places) for effect in self.effects)

    @cached_property
    def _joint(self) -> str:
        """The name of the matrix of all correlated effects."""
        return self.script.reserve(f"{self._stem}_effects")

    @property
    def _stem(self) -> str:
        return self.prefix + self.population.name

    def add(self, effect: GroupEffect) -> list[tuple[str, list[str]]]:
        """Returns, for each column of a new effect, the value that holds it and its place there."""
        start = self._width
        self.effects.append(effect)
        if self.correlated and self._width > MOST_COLUMNS:
            raise GraphError(
                f"this is past the limit of {MOST_COLUMNS} correlated effects a group."
            )
        if self.correlated and self.population.is_plain:
            return [(spell(self._joint), [str(k)]) for k in range(start, self._width)]
        return [(spell(effect.name), place) for place in effect.places]

    def write(self) -> None:
        """Writes the statements of all the effects."""
        population, script = self.population, self.script
        if self.correlated and population.is_plain:
            self._write_columns(self._draw_jointly())
        elif population.student and self._width == 1 and not population.table:
            [effect] = self.effects
            self._draw_alone(effect, effect.name, f"StudentT({self._nu()}, 0, {self._sd(effect)})")
        elif self.correlated and self._width > 1 and population.by:
            self._write_by_stratum()
        elif self.correlated and self._width > 1:
            self._write_columns(f"({self._transformed(self._draw_jointly(), is_matrix=True)})")
        elif population.table or population.student:
            for effect in self.effects:
                name = script.free_name(f"{effect.name}_base")
                base = self._draw_alone(effect, name, f"Normal(0, {self._sd(effect)}, hidden=true)")
                self._derive(effect, self._transformed(base, is_matrix=bool(effect.labels)))
        else:
            for effect in self.effects:
                self._draw_alone(effect, effect.name, f"Normal(0, {self._sd(effect)})")

    def _sd(self, effect: GroupEffect, place: Sequence[str] = ()) -> str:
        by = self.population.by
        return effect.sigma + subscript([*([in_data(by)] if by else []), *place])

    def _draw_alone(self, effect: GroupEffect, name: str, law: str) -> str:
        options = [f"labels={label_list(effect.labels)}"] if effect.labels else []
        return self._draw(name, with_options(law, options))

    def _draw(self, name: str, law: str) -> str:
        # With a constant for their sd, they would pass for fixed effects, which have no new levels.
        is_fixed = any(effect.sigma in self.script.fixed for effect in self.effects)
        return self.script.draw(
            name, self.population.index, with_options(law, ["pooled=true"] * is_fixed)
        )

    def _draw_jointly(self) -> str:
        sds = [self._sd(effect, place) for effect in self.effects for place in effect.places]
        if sds[1:]:
            factor = f"diag([{', '.join(sds)}]) @ cholesky({self._correlation()})"
            prior = f"MvNormal(0, chol={factor}, hidden=true)"
        else:  # An id that no other term has.
            prior = f"Normal(0, {sds[0]}, shape=1, hidden=true)"
        return self._draw(self._joint, prior)

    def _titles(self, effect: GroupEffect) -> list[str]:
        return [effect.prefix.removeprefix(self.prefix) + title for title in effect.titles]

    @property
    def _correlation_name(self) -> str:
        return self.script.free_name(f"{self._stem}_corr")

    def _correlation(self) -> str:
        titles = [title for effect in self.effects for title in self._titles(effect)]
        declaration = Correlation(
            self._correlation_name,
            self.population.stratum_index,
            labels=titles,
            domain=CORRELATION,
            classes=[f"{self.prefix}*_corr", "*_corr"],
        )
        return self.script.parameter(declaration, f"LKJCorr({len(titles)}, eta=1)")

    def _nu(self) -> str:
        declaration = Declaration(self.script.free_name(f"{self._stem}_nu"), domain=POSITIVE)
        return self.script.parameter(declaration, "Gamma(2, 0.1)")

    @cached_property
    def _mixing(self) -> str:
        """Each level's factor of the variance, shared by its effects as in a multivariate t."""
        nu, name = self._nu(), self.script.free_name(f"{self._stem}_mixing")
        prior = f"InverseGamma({nu} / 2, {nu} / 2, shape=1, hidden=true)"
        return self._draw(name, prior)

    def _transformed(self, base: str, *, is_matrix: bool) -> str:
        """Normal effects that are independent between levels, made related and heavy-tailed."""
        if table := self.population.table:
            base = f"related({base}, {spell(table)})"
        if self.population.student:
            base += f" * sqrt({self._mixing}{'' if is_matrix else '[:, 0]'})"
        return base

    def _derive(self, effect: GroupEffect, expression: str) -> None:
        # Rows read plain effects from the joint matrix, and the others from this, by its index.
        index = "" if self.population.is_plain else self.population.index
        self.script.derive(effect.name, expression, index=index)

    def _write_columns(self, matrix: str) -> None:
        start = 0
        for effect in self.effects:
            stop = start + len(effect.places)
            several = f"labelled({matrix}[:, {start}:{stop}], {label_list(effect.labels)})"
            self._derive(effect, several if effect.labels else f"{matrix}[:, {start}]")
            start = stop

    def _write_by_stratum(self) -> None:
        """Its stratum's Cholesky factor turns each level's standard effects into its own."""
        population = self.population
        assert population.by
        factor, level = f"cholesky({self._correlation()})", list(map(in_data, population.columns))
        prior = f"Normal(0, 1, shape={self._width}, hidden=true)"
        standard = self._draw(self._joint, prior) + subscript(level)
        tails = f" * sqrt({self._mixing}{subscript([*level, '0'])})" if population.student else ""
        for effect in self.effects:
            rows = (subscript([in_data(population.by), quoted(t)]) for t in self._titles(effect))
            columns = [
                f"{self._sd(effect, place)} * ({factor}{row} @ {standard}){tails}"
                for place, row in zip(effect.places, rows, strict=True)
            ]
            several = f"labelled([{', '.join(columns)}], {label_list(effect.labels)})"
            self._derive(effect, several if effect.labels else columns[0])
