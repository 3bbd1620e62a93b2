"""`(1 + hours|school)`: a group-specific term, also called random or varying effects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from typing import Self, override

import numpy as np

from bayesd.inference.formulas.algebra import Algebra, Atom, Interaction, summands
from bayesd.inference.formulas.centred_effects import AT_MEAN, CentredEffectSet, centres
from bayesd.inference.formulas.coding import CoefficientBlock, coefficient_blocks
from bayesd.inference.formulas.covariates import Numeric, in_data
from bayesd.inference.formulas.group_effects import MOST_COLUMNS, EffectSet, GroupEffect
from bayesd.inference.formulas.groupings import Grouping, Population
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import prior_sd, scale_text
from bayesd.inference.formulas.script import (
    Declaration,
    quoted,
    subscript,
)
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Chain, Expression, Source
from bayesd.inference.model.distributions.domains import POSITIVE
from bayesd.inference.tables.factors import fixed_factor, joined
from bayesd.schemas.errors import InputError


@dataclass(frozen=True)
class _Column:
    """One number of a group's effects."""

    label: str | None
    """None where the term has just this one."""
    factors: list[str]
    """What it is multiplied by."""
    outcome: str | None
    sd: float


@dataclass(frozen=True)
class GroupSpecificTerm(FormulaTerm):
    """Effects for each level of one grouping: correlated by `|`, independent by `||`.

    They are indexed by the grouping's columns, so a new group is drawn from their population.
    """

    position = 2

    interactions: tuple[Interaction, ...]
    """What varies between the groups."""
    grouping: Grouping
    by_member: Mapping[Atom, Sequence[Expression]] = field(compare=False)
    """The arguments of each `mmc(x1, x2)`: a predictor with one value for each membership."""

    @classmethod
    @override
    def recognises(cls, expression: Expression) -> bool:
        match expression:
            case Chain((), (Chain(("|" | "||", *_)),)) | Call("gr" | "mm"):
                return True
        return False

    @classmethod
    @override
    def read(cls, expression: Expression, algebra: Algebra) -> Sequence[Self]:
        match expression:
            case Chain((), (Chain((_,) | ("|", _) as bars, (left, *link, right)),)):
                if not (varying := algebra.sum(summands(left))):
                    raise GraphError("write (terms|column).")
                name = link[0] if link else None
                groupings = Grouping.read(right, algebra, name, correlated=bars[-1] == "|")
                algebra.count_products(len(groupings) * len(varying), expression)
                varying, by_member = _with_first_members(varying, len(groupings[0].members))
                return [cls(varying, each, by_member) for each in groupings]
        return ()

    @classmethod
    @override
    def refusal(cls, expression: Expression, source: Source) -> InputError:
        if isinstance(expression, Call):
            fault = "gr(...) and mm(...) stand alone after a bar, as in (1|gr(group))."
            return source.error(fault, expression.start)
        [inner] = expression.children()
        fault = "a group term stands alone in its brackets, and is added: x + (1|group)."
        if isinstance(inner, Chain) and inner.operators[1:]:
            fault = "write (terms|group), or (terms|id|group) to correlate it with other terms."
        return source.error(fault, inner.start)

    @property
    @override
    def inputs(self) -> Sequence[Expression]:
        return [*self.grouping.inputs, *chain.from_iterable(self.by_member.values())]

    @property
    @override
    def atoms(self) -> Sequence[Atom]:
        return list(chain.from_iterable(self.interactions))

    @property
    @override
    def groupings(self) -> Sequence[Interaction]:
        return self.grouping.members

    @override
    def inherited(self) -> None:
        return None

    @override
    def write(self, predictor: LinearPredictor) -> None:
        reader, scope = predictor.reader, predictor.script.scope
        population = self.grouping.population(reader, scope)
        memberships, gain = self.grouping.memberships(reader), self.grouping.gain(reader, scope)
        blocks = coefficient_blocks(self.interactions, predictor.covariates)
        shifts = self._centres(predictor, population, blocks)
        # A slope that is centred no longer moves the level.
        others = [block for block, shift in zip(blocks, shifts, strict=True) if not shift]
        columns = [self._columns(predictor, block, others) for block in blocks]
        together = self._effect_set(predictor, population, sum(map(len, columns)))
        if any(shifts):
            together = CentredEffectSet(**vars(together), centres=shifts)
        for block, own, shift in zip(blocks, columns, shifts, strict=True):
            suffix = AT_MEAN * (any(shifts) and not block.covariates)
            entries = together.add(_declared(predictor, population, block, own, gain, suffix))
            if shift:
                own[0].factors[:] = [f"({own[0].factors[0]} - {shift!r})"]
            for column, (value, place) in zip(own, entries, strict=True):
                for number, each in enumerate(memberships):
                    entry = value + subscript([*each.places, *place])
                    predictor.add(
                        column.outcome,
                        [entry, *each.factors, *self._factors(predictor, block, column, number)],
                    )
        if not self.grouping.link:
            together.write()

    def _centres(
        self, predictor: LinearPredictor, population: Population, blocks: Sequence[CoefficientBlock]
    ) -> list[float]:
        """Where the default priors hold. A user's for the level or the correlations is at 0."""
        grouping, prefix = self.grouping, predictor.prefix
        level = _sd_declaration(predictor, population, f"{prefix}1|{population.name}_sigma", [])
        correlation = Declaration(
            f"{prefix}{population.name}_corr", classes=[f"{prefix}*_corr", "*_corr"]
        )
        is_plain = population.is_plain and grouping.correlated and not grouping.link
        is_default = not any(map(predictor.script.prior_key, (level, correlation)))
        if is_plain and is_default and not (self.by_member or predictor.outcome_labels):
            return centres(blocks)
        return [0.0] * len(blocks)

    def _factors(
        self, predictor: LinearPredictor, block: CoefficientBlock, column: _Column, member: int
    ) -> list[str]:
        """What multiplies one membership's effect."""
        factors = list(column.factors)
        for atom, values in self.by_member.items():
            if predictor.covariates[atom] in block.members:
                texts = list(map(predictor.reader.number, values))
                if texts[0] not in factors:
                    raise GraphError("mmc takes numbers.")
                factors[factors.index(texts[0])] = texts[member]
        return factors

    def _effect_set(
        self, predictor: LinearPredictor, population: Population, width: int
    ) -> EffectSet:
        script, link, correlated = predictor.script, self.grouping.link, self.grouping.correlated
        if not link:
            correlated = correlated and width > len(predictor.outcomes)
            return EffectSet(script, population, predictor.prefix, correlated)
        found = script.deferred(("id", link), lambda: EffectSet(script, population, "", correlated))
        # `a:b` and `b:a` are the same groups, but would be indexed in different orders.
        if (found.population, found.correlated) != (population, correlated):
            raise GraphError(
                f"the terms with the id '{link.rstrip("'")}' need the same groups and options, "
                "written alike. Give other groups another id."
            )
        return found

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
        if len(levels) * math.prod(block.shape) * len(predictor.outcomes) > MOST_COLUMNS:
            raise GraphError(
                f"'{block.name or '1'}' gives each group more than the limit of "
                f"{MOST_COLUMNS} effects."
            )
        sds = prior_sd(block, blocks, predictor.scale.step)
        if block.is_baseline:
            # Where a slope acts within groups, their effects must undo what it does between them.
            numerics = (each for each in predictor.covariates.values() if isinstance(each, Numeric))
            sds = sds * math.hypot(
                1, *(each.between.get(self.groupings[0], 0) for each in numerics)
            )
        columns = []
        entries = list(product(levels, np.ndindex(block.shape), predictor.outcomes))
        titles = joined([*own, *map(str, at), *filter(None, [out])] for own, at, out in entries)
        for (level, places, outcome), title in zip(entries, titles, strict=True):
            pairs = zip(names, level, strict=True)
            factors = [f"(C({in_data(name)}) == {quoted(label)})" for name, label in pairs]
            factors += block.multipliers(places)
            columns.append(_Column(title or None, factors, outcome, float(sds[places])))
        return columns


def _with_first_members(
    interactions: Sequence[Interaction], members: int
) -> tuple[tuple[Interaction, ...], dict[Atom, Sequence[Expression]]]:
    """The terms with each `mmc` read as its first argument, and all the arguments of each."""
    firsts: dict[Atom, Atom] = {}
    arguments: dict[Atom, Sequence[Expression]] = {}
    for atom in chain.from_iterable(interactions):
        if isinstance(call := atom.expression, Call) and call.function == "mmc":
            if len(call.arguments) != members or members < 2 or call.keywords:
                raise GraphError("mmc needs a column for each membership: (mmc(x, z)|mm(a, b)).")
            first = replace(call, function="I", arguments=call.arguments[:1])
            firsts[atom], arguments[atom] = replace(atom, expression=first), call.arguments
    return tuple(tuple(firsts.get(a, a) for a in each) for each in interactions), arguments


def _declared(
    predictor: LinearPredictor,
    population: Population,
    block: CoefficientBlock,
    columns: Sequence[_Column],
    gain: float,
    suffix: str,
) -> GroupEffect:
    """Declares the sds of one block's effects."""
    prefix, term = predictor.prefix, block.name or "1"
    name = f"{prefix}{term}|{population.name}"
    labels = [column.label for column in columns if column.label is not None]
    sds = np.array([column.sd for column in columns]) / gain
    declaration = _sd_declaration(predictor, population, f"{name}_sigma{suffix}", labels)
    default = f"HalfNormal({scale_text(sds if np.ptp(sds) else sds[0])})"
    sigma = predictor.script.parameter(declaration, default)
    return GroupEffect(name + suffix, prefix, term, labels, sigma)


def _sd_declaration(
    predictor: LinearPredictor, population: Population, name: str, labels: Sequence[str]
) -> Declaration:
    groups = (f"|{population.name}", "")
    return Declaration(
        name,
        population.stratum_index,
        (len(labels),) * bool(labels),
        labels,
        POSITIVE,
        classes=[f"{own}*{each}_sigma" for own in (predictor.prefix, "") for each in groups],
    )
