"""Writes the parameters and the linear predictor of one formula's right side."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from bayesd.inference.formulas.coding import Effect, effects_of
from bayesd.inference.formulas.links import Units
from bayesd.inference.formulas.priors import normal_text, prior_sd, scale_text
from bayesd.inference.formulas.script import Script, Slot, label_list, quoted, with_options
from bayesd.inference.formulas.terms import GroupTerms, RightSide, Term
from bayesd.inference.formulas.variables import Numeric, VariableReader, in_data
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.model.distributions.domains import CORRELATION, POSITIVE
from bayesd.inference.tables.factors import fixed_factor, joined
from bayesd.inference.tables.names import spell

_MOST_GROUP_COLUMNS = 200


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
    effect: Effect
    name: str
    columns: list[_Column]

    @property
    def labels(self) -> list[str]:
        return [column.label for column in self.columns if column.label is not None]

    @property
    def titles(self) -> list[str]:
        """Its columns' names among those of all the group's effects: `1`, `dose[high]`."""
        name = self.effect.name or "1"
        return [f"{name}[{label}]" for label in self.labels] or [name]


class Predictor:
    """`outcomes` are the levels of a categorical response that have a predictor of their own."""

    def __init__(
        self,
        script: Script,
        side: RightSide,
        reader: VariableReader,
        units: Units,
        prefix: str = "",
        outcomes: Sequence[str] = (),
    ) -> None:
        self._script, self._side, self._reader = script, side, reader
        self._units, self._prefix, self._outcomes = units, prefix, outcomes
        self._variables = reader.variables(side.atoms, [each.group for each in side.groups])
        self._effects = effects_of(side.terms, self._variables)
        self._sums: dict[str | None, list[str]] = {each: [] for each in outcomes} or {None: []}
        self._length = 0

    def write(self, thresholds: int = 0) -> str:
        """The linear predictor. Thresholds, if there are any, take the intercept's place."""
        if not any(effect.is_baseline for effect in self._effects):
            # With no intercept, the slopes must carry the predictor all the way from zero.
            self._units = Units(0, math.hypot(self._units.step, self._units.centre))
        for effect in self._effects:
            if thresholds and not effect.variables:
                slot = Slot("threshold", shape=(thresholds,), ordered=True)
                sd = 2 * prior_sd(effect, self._effects, self._units.step)
                self._script.parameter(slot, normal_text(-self._units.centre, sd))
            else:
                self._common(effect)
        for group in self._side.groups:
            self._group(group)
        for offset, outcome in product(self._side.offsets, self._sums):
            self._add(outcome, [self._reader.text(offset)])
        sums = [" + ".join(addends) or "0" for addends in self._sums.values()]
        return f"[0, {', '.join(sums)}]" if self._outcomes else sums[0]

    def _add(self, outcome: str | None, factors: Sequence[str]) -> None:
        self._sums[outcome].append(" * ".join(factors))
        self._length += len(self._sums[outcome][-1])
        self._script.require_within("max_statement_length", self._length)

    def _common(self, effect: Effect) -> None:
        declared = [
            f"C({spell(each.column)}{'' if label is None else f', reference={quoted(label)}'})"
            for each, label in zip(effect.categories, effect.references, strict=True)
        ]
        slot = Slot(
            self._prefix + (effect.name or "Intercept"),
            _index(declared),
            effect.shape + (len(self._outcomes),) * bool(self._outcomes),
            self._outcomes,
            term=self._prefix + effect.term if effect.term else None,
        )
        self._require_variation(effect, slot)
        sd = prior_sd(effect, self._effects, self._units.step)
        sd = sd[..., None] if self._outcomes and sd.ndim else sd
        centre = self._units.centre if effect.is_baseline else 0
        name = self._script.parameter(slot, normal_text(centre, sd))
        for outcome in self._sums:
            for factors in _products(effect, name, outcome):
                self._add(outcome, factors)

    def _require_variation(self, effect: Effect, slot: Slot) -> None:
        """The data say nothing of a constant's coefficient, so only a prior of the user's can."""
        has_baseline = any(other.is_baseline for other in self._effects)
        for numeric in effect.numerics:
            is_idle = not numeric.spread.any() and (has_baseline or not numeric.mean.any())
            if is_idle and self._script.prior_key(slot) is None:
                raise GraphError(
                    f"'{numeric.name}' is the same in every row, so it has no effect to fit. "
                    "Leave it out of the formula."
                )

    def _group(self, terms: GroupTerms) -> None:
        columns = [self._reader.group(atom) for atom in terms.group]
        group, effects = ":".join(columns), effects_of(terms.terms, self._variables)
        members = [
            _GroupEffect(
                effect,
                f"{self._prefix}{effect.name or '1'}|{group}",
                self._group_columns(effect, effects, terms.group),
            )
            for effect in effects
        ]
        sigmas = [self._sigma(member) for member in members]
        width = sum(len(member.columns) for member in members)
        if terms.correlated and width > len(self._sums):
            self._correlated(members, sigmas, columns)
            return
        for member, sigma in zip(members, sigmas, strict=True):
            options = [f"labels={label_list(member.labels)}"] if member.labels else []
            prior = with_options(f"Normal(0, {sigma})", options)
            name = self._script.draw(member.name, _index(list(map(spell, columns))), prior)
            for column in member.columns:
                place = [*map(in_data, columns), *column.place]
                self._add(column.outcome, [name + _index(place), *column.factors])

    def _sigma(self, member: _GroupEffect) -> str:
        labels, sds = member.labels, np.array([column.sd for column in member.columns])
        slot = Slot(f"{member.name}_sigma", "", (len(labels),) * bool(labels), labels, POSITIVE)
        return self._script.parameter(
            slot, f"HalfNormal({scale_text(sds if np.ptp(sds) else sds[0])})"
        )

    def _correlated(
        self, members: Sequence[_GroupEffect], sigmas: Sequence[str], columns: Sequence[str]
    ) -> None:
        script, stem = self._script, self._prefix + ":".join(columns)
        titles = [title for member in members for title in member.titles]
        slot = Slot(script.free_name(f"{stem}_corr"), labels=titles, domain=CORRELATION)
        correlation = script.parameter(slot, f"LKJCorr({len(titles)}, eta=1)")
        sds = [
            sigma + _index(column.place)
            for member, sigma in zip(members, sigmas, strict=True)
            for column in member.columns
        ]
        joint = script.draw(
            script.free_name(f"{stem}_effects"),
            _index(list(map(spell, columns))),
            f"MvNormal(0, chol=diag([{', '.join(sds)}]) @ cholesky({correlation}), hidden=true)",
        )
        start = 0
        for member in members:
            stop = start + len(member.columns)
            several = f"labelled({joint}[:, {start}:{stop}], {label_list(member.labels)})"
            script.derive(member.name, several if member.labels else f"{joint}[:, {start}]")
            for place, column in enumerate(member.columns, start):
                entry = joint + _index([*map(in_data, columns), str(place)])
                self._add(column.outcome, [entry, *column.factors])
            start = stop

    def _group_columns(
        self, effect: Effect, effects: Sequence[Effect], group: Term
    ) -> list[_Column]:
        scope, names = self._script.scope, [each.column for each in effect.categories]
        levels: Sequence[tuple[str, ...]] = [()]
        if names:
            levels = fixed_factor(scope.table, names, effect.references, scope.levels).levels
        if len(levels) * math.prod(effect.shape) * len(self._sums) > _MOST_GROUP_COLUMNS:
            raise GraphError(
                f"'{effect.name or '1'}' gives each group more than the limit of "
                f"{_MOST_GROUP_COLUMNS} effects."
            )
        sds = prior_sd(effect, effects, self._units.step)
        if effect.is_baseline:
            # Where a slope acts within groups, their effects must undo what it does between them.
            numerics = (each for each in self._variables.values() if isinstance(each, Numeric))
            sds = sds * math.hypot(1, *(each.between.get(group, 0) for each in numerics))
        columns = []
        entries = list(product(levels, np.ndindex(effect.shape), self._sums))
        titles = joined([*own, *map(str, at), *filter(None, [out])] for own, at, out in entries)
        for (level, places, outcome), title in zip(entries, titles, strict=True):
            pairs = zip(names, level, strict=True)
            factors = [f"(C({in_data(name)}) == {quoted(label)})" for name, label in pairs]
            factors += _numbers(effect, places)
            columns.append(_Column(title or None, factors, outcome, float(sds[places])))
        return columns


def _index(items: Sequence[str]) -> str:
    return f"[{', '.join(items)}]" if items else ""


def _numbers(effect: Effect, places: Sequence[int]) -> list[str]:
    """An effect's plain predictors, and one column of each of its first bases."""
    bases = [numeric.text for numeric in effect.numerics if numeric.shape]
    columns = [f"{basis}[:, {place}]" for basis, place in zip(bases, places, strict=False)]
    return columns + [numeric.text for numeric in effect.numerics if not numeric.shape]


def _products(effect: Effect, name: str, outcome: str | None) -> Iterator[list[str]]:
    """The addends of a common effect. Its last basis is taken whole, by a matrix product."""
    levels = [in_data(each.column) for each in effect.categories]
    bases = [numeric.text for numeric in effect.numerics if numeric.shape]
    last = [] if outcome is None else [*[":"] * bool(bases), quoted(outcome)]
    for places in np.ndindex(effect.shape[:-1]):
        entry = name + _index([*levels, *map(str, places), *last])
        yield [f"{bases[-1]} @ {entry}" if bases else entry, *_numbers(effect, places)]
