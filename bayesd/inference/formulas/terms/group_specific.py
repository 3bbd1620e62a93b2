"""`(1 + hours|school)`: a group-specific term, also called random or varying effects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from typing import Self, override

import numpy as np

from bayesd.inference.formulas.algebra import Algebra, Atom, Interaction, summands
from bayesd.inference.formulas.coding import CoefficientBlock, coefficient_blocks
from bayesd.inference.formulas.covariates import Numeric, in_data
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import prior_sd, scale_text
from bayesd.inference.formulas.script import (
    Declaration,
    label_list,
    quoted,
    subscript,
    with_options,
)
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Chain, Expression, Source
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.distributions.domains import CORRELATION, POSITIVE
from bayesd.inference.model.distributions.multivariate import LKJ_CORR
from bayesd.inference.tables.factors import fixed_factor, joined
from bayesd.inference.tables.names import spell
from bayesd.schemas.errors import InputError

_MOST_COLUMNS = 200


@dataclass(frozen=True)
class _Column:
    """One number of a group's effects."""

    label: str | None
    """None where the term has just this one."""
    factors: list[str]
    """What it is multiplied by."""
    outcome: str | None
    sd: float

    @property
    def place(self) -> list[str]:
        return [] if self.label is None else [quoted(self.label)]


@dataclass(frozen=True)
class _GroupEffect:
    """One block of coefficients, of which each group has its own."""

    block: CoefficientBlock
    name: str
    columns: list[_Column]

    @property
    def labels(self) -> list[str]:
        return [column.label for column in self.columns if column.label is not None]

    @property
    def titles(self) -> list[str]:
        """Its columns' names among those of all the group's effects: `1`, `dose[high]`."""
        name = self.block.name or "1"
        return [f"{name}[{label}]" for label in self.labels] or [name]


class Correlation(Declaration):
    """The correlation matrix of a group's effects, with one label for each."""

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
        raise GraphError("a correlation matrix takes a prior such as LKJCorr(eta=2).")


@dataclass(frozen=True)
class GroupSpecificTerm(FormulaTerm):
    """Normal effects for each level of one grouping: correlated by `|`, independent by `||`.

    They are indexed by the grouping's columns, so a new group is drawn from their population.
    """

    position = 2

    interactions: tuple[Interaction, ...]
    """What varies between the groups."""
    correlated: bool
    grouping: Interaction = field(compare=False)
    _unordered: frozenset[Atom]
    """The grouping as it is compared, since `a:b` and `b:a` are the same groups."""

    @classmethod
    @override
    def recognises(cls, expression: Expression) -> bool:
        match expression:
            case Chain((), (Chain(("|" | "||", *_)),)):
                return True
        return False

    @classmethod
    @override
    def read(cls, expression: Expression, algebra: Algebra) -> Sequence[Self]:
        match expression:
            case Chain((), (Chain((bar,), (left, right)),)):
                varying, groupings = algebra.sum(summands(left)), algebra.interactions(right)
                if not varying or not groupings or not all(groupings):
                    raise GraphError("write (terms|column).")
                algebra.count_products(len(groupings) * len(varying), expression)
                return [cls(varying, bar == "|", each, frozenset(each)) for each in groupings]
        return ()

    @classmethod
    @override
    def refusal(cls, expression: Expression, source: Source) -> InputError:
        [inner] = expression.children()
        fault = "a group term stands alone in its brackets, and is added: x + (1|group)."
        if isinstance(inner, Chain) and inner.operators == ("|", "|"):
            fault = "group terms cannot be linked by an id. Write (terms|group)."
        return source.error(fault, inner.start)

    @property
    @override
    def atoms(self) -> Sequence[Atom]:
        return list(chain.from_iterable(self.interactions))

    @property
    @override
    def groupings(self) -> Sequence[Interaction]:
        return [self.grouping]

    @override
    def inherited(self) -> None:
        return None

    @override
    def write(self, predictor: LinearPredictor) -> None:
        columns = [predictor.reader.group(atom) for atom in self.grouping]
        blocks = coefficient_blocks(self.interactions, predictor.covariates)
        effects = [
            _GroupEffect(
                block,
                f"{predictor.prefix}{block.name or '1'}|{':'.join(columns)}",
                self._columns(predictor, block, blocks),
            )
            for block in blocks
        ]
        sigmas = [_declare_sd(predictor, effect, ":".join(columns)) for effect in effects]
        width = sum(len(effect.columns) for effect in effects)
        if self.correlated and width > len(predictor.outcomes):
            _write_correlated(predictor, effects, sigmas, columns)
        else:
            _write_independent(predictor, effects, sigmas, columns)

    def _columns(
        self,
        predictor: LinearPredictor,
        block: CoefficientBlock,
        blocks: Sequence[CoefficientBlock],
    ) -> list[_Column]:
        scope, names = predictor.script.scope, [each.column for each in block.categories]
        levels: Sequence[tuple[str, ...]] = [()]
        if names:
            levels = fixed_factor(scope.table, names, block.references, scope.levels).levels
        if len(levels) * math.prod(block.shape) * len(predictor.outcomes) > _MOST_COLUMNS:
            raise GraphError(
                f"'{block.name or '1'}' gives each group more than the limit of "
                f"{_MOST_COLUMNS} effects."
            )
        sds = prior_sd(block, blocks, predictor.scale.step)
        if block.is_baseline:
            # Where a slope acts within groups, their effects must undo what it does between them.
            numerics = (each for each in predictor.covariates.values() if isinstance(each, Numeric))
            sds = sds * math.hypot(1, *(each.between.get(self.grouping, 0) for each in numerics))
        columns = []
        entries = list(product(levels, np.ndindex(block.shape), predictor.outcomes))
        titles = joined([*own, *map(str, at), *filter(None, [out])] for own, at, out in entries)
        for (level, places, outcome), title in zip(entries, titles, strict=True):
            pairs = zip(names, level, strict=True)
            factors = [f"(C({in_data(name)}) == {quoted(label)})" for name, label in pairs]
            factors += block.multipliers(places)
            columns.append(_Column(title or None, factors, outcome, float(sds[places])))
        return columns


def _declare_sd(predictor: LinearPredictor, effect: _GroupEffect, group: str) -> str:
    labels, sds = effect.labels, np.array([column.sd for column in effect.columns])
    classes = [
        f"{own}*{each}_sigma" for own in (predictor.prefix, "") for each in (f"|{group}", "")
    ]
    return predictor.script.parameter(
        Declaration(
            f"{effect.name}_sigma",
            "",
            (len(labels),) * bool(labels),
            labels,
            POSITIVE,
            classes=classes,
        ),
        f"HalfNormal({scale_text(sds if np.ptp(sds) else sds[0])})",
    )


def _write_independent(
    predictor: LinearPredictor,
    effects: Sequence[_GroupEffect],
    sigmas: Sequence[str],
    columns: Sequence[str],
) -> None:
    for effect, sigma in zip(effects, sigmas, strict=True):
        options = [f"labels={label_list(effect.labels)}"] if effect.labels else []
        prior = with_options(f"Normal(0, {sigma})", options)
        name = predictor.script.draw(effect.name, subscript(list(map(spell, columns))), prior)
        for column in effect.columns:
            place = [*map(in_data, columns), *column.place]
            predictor.add(column.outcome, [name + subscript(place), *column.factors])


def _write_correlated(
    predictor: LinearPredictor,
    effects: Sequence[_GroupEffect],
    sigmas: Sequence[str],
    columns: Sequence[str],
) -> None:
    script, stem = predictor.script, predictor.prefix + ":".join(columns)
    titles = [title for effect in effects for title in effect.titles]
    declaration = Correlation(
        script.free_name(f"{stem}_corr"),
        labels=titles,
        domain=CORRELATION,
        classes=[f"{predictor.prefix}*_corr", "*_corr"],
    )
    correlation = script.parameter(declaration, f"LKJCorr({len(titles)}, eta=1)")
    sds = [
        sigma + subscript(column.place)
        for effect, sigma in zip(effects, sigmas, strict=True)
        for column in effect.columns
    ]
    joint = script.draw(
        script.free_name(f"{stem}_effects"),
        subscript(list(map(spell, columns))),
        f"MvNormal(0, chol=diag([{', '.join(sds)}]) @ cholesky({correlation}), hidden=true)",
    )
    start = 0
    for effect in effects:
        stop = start + len(effect.columns)
        several = f"labelled({joint}[:, {start}:{stop}], {label_list(effect.labels)})"
        script.derive(effect.name, several if effect.labels else f"{joint}[:, {start}]")
        for place, column in enumerate(effect.columns, start):
            entry = joint + subscript([*map(in_data, columns), str(place)])
            predictor.add(column.outcome, [entry, *column.factors])
        start = stop
