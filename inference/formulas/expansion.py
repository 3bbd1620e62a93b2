"""Expands a formula into statements. From there on it is a model like any other."""

import math

import numpy as np

from inference.arrays import Array
from inference.formulas import targets
from inference.formulas.design import Design
from inference.formulas.links import LINKS, ORDERED, Units, typical_spread
from inference.formulas.pilot import Target, censored_reach
from inference.formulas.predictor import Predictor
from inference.formulas.priors import scale_text
from inference.formulas.response import (
    labels_of_response,
    left_side,
    require_suitable,
    rough_values,
)
from inference.formulas.sampling import sampled_rows
from inference.formulas.script import LOC, Script, Slot, label_list, with_options
from inference.formulas.terms import RightSide, TermReader
from inference.formulas.variables import VariableReader, columns_in
from inference.language import dialects, syntax
from inference.language.parser import parse_formula
from inference.language.syntax import Source
from inference.model.budget import allowance
from inference.model.building.builder import require_columns
from inference.model.building.expressions import Placed
from inference.model.building.scope import Scope
from inference.model.distributions.domains import POSITIVE, PROBABILITY
from inference.model.graph import GraphError
from inference.model.table import Table, name_rows
from schemas.errors import InputError, listing
from schemas.families import FAMILIES, Auxiliary
from schemas.fit import Levels, ModelSource
from schemas.limits import Limits

# A log shape or precision this far above the typical one is past what its usual prior allows.
_PRECISE = 3


class Formula:
    """A request's formulas, family and link: all that can be read without the data."""

    def __init__(self, model: ModelSource, limits: Limits) -> None:
        self.priors, self.limits = model.priors, limits
        self.family = FAMILIES[model.family]
        self.link = model.link or self.family.links[0]
        if self.link not in self.family.links:
            message = f"The links of {model.family} are {listing(self.family.links)}."
            raise InputError(message, ("model", "link"))
        first, *others = _sources(model, limits)
        left, right = parse_formula(first, limits)
        self.left = left_side(first, left, self.family)
        self.mean = TermReader(first, limits).right_side(right)
        if self.family.response == "ordinal" and () not in self.mean.terms:
            self.mean.terms.insert(0, ())  # The thresholds are an intercept that cannot be removed.
        self.others: dict[str, RightSide] = {}
        for source in others:
            left, right = parse_formula(source, limits)
            name = left.name if isinstance(left, syntax.Name) else ""
            if name not in self.family.auxiliaries or name in self.others:
                known = listing(self.family.auxiliaries) or "none"
                fault = f"each further formula is for one other parameter of {model.family}"
                raise source.error(f"{fault}, which has {known}.{dialects.for_name(name)}")
            self.others[name] = TermReader(source, limits).right_side(right)
        for side in (self.mean, *self.others.values()):
            self._refuse_response(side)

    def _refuse_response(self, side: RightSide) -> None:
        for part in (part for each in side.expressions for part in each.names):
            if part.name == self.left.column.name:
                fault = f"'{part.name}' is the response, so it cannot be a predictor too."
                raise side.source.error(fault, part.start)

    def columns(self, table: Table) -> list[str]:
        uses = [(self.mean.source, each) for each in self.left.expressions]
        for side in (self.mean, *self.others.values()):
            uses += [(side.source, each) for each in side.expressions]
        return list(dict.fromkeys(c for use in uses for c in columns_in(*use, table)))

    def expand(self, table: Table, levels: Levels) -> list[str]:
        """The table must have no gaps in `columns`."""
        require_columns(levels, table)
        with allowance(table), np.errstate(all="ignore"), Placed(self.mean.source, None):
            return _Expansion(self, Scope(table, levels=levels)).statements()


def _sources(model: ModelSource, limits: Limits) -> list[Source]:
    if isinstance(model.formula, str):
        sources = [Source(model.formula, LOC, "the formula")]
    else:
        texts = enumerate(model.formula or ())
        sources = [Source(text, (*LOC, number), f"formula {number}") for number, text in texts]
    length = sum(len(source.text) for source in sources) + sum(map(len, model.priors.values()))
    limits.enforce("max_statements", len(model.priors), ("model", "priors"))
    limits.enforce("max_model_length", length, ("model",))
    return sources


class _Expansion:
    design: Design
    """Of the mean, which is written first."""

    def __init__(self, formula: Formula, scope: Scope) -> None:
        self.formula, self.family, self.left = formula, formula.family, formula.left
        self.scope = scope
        self.script = Script(scope, formula.priors, formula.limits)
        self.name = self.left.column.name
        self.rows = scope.table[self.name].rows or 1
        sides = (formula.mean, *formula.others.values())
        parts = (part for side in sides for atom in side.atoms for part in atom.expression.names)
        predictors = {part.name for part in parts if part.name in scope.table}
        sampled = sampled_rows(self.rows, (scope.table[name].cells for name in predictors))
        self.reader = VariableReader(scope, formula.mean.source, self.rows, sampled)
        require_suitable(self.name, self.family, scope)
        self.labels = labels_of_response(self.name, self.family, scope)
        self.script.require_within("max_statements", len(self.labels))
        self.rough = rough_values(self.left, self.family, self.labels, scope, self.reader)
        self.usable = ~np.isnan(self.rough)
        self.values = self.rough[self.usable]
        self.weights = np.ones(self.rows)
        for name, key in (("trials", "n"), ("weights", "w")):
            if name in self.left.additions:
                self.weights *= self.reader.cells(self.left.additions[name][key])

    def statements(self) -> list[str]:
        given = self._additions()
        arguments = {"mu": self._mean(), "ordered": ORDERED.get(self.formula.link), **given}
        for name, auxiliary in self.family.auxiliaries.items():
            is_known = name == "sigma" and "se" in given
            arguments[name] = (
                self._with_errors(auxiliary) if is_known else self._auxiliary(name, auxiliary)
            )
        if not self.script.keys:
            raise GraphError("there is no parameter to fit.")
        self.script.require_priors_used()
        likelihood = self.family.likelihood.format(**arguments)
        if self.labels:
            likelihood = with_options(likelihood, [f"labels={label_list(self.labels)}"])
        if sides := self.left.additions.get("cens"):
            if self.family.response in ("binary", "nominal", "ordinal"):
                raise GraphError("categories cannot be censored.")
            tests = [f"{side}={self.reader.text(test)}" for side, test in sides.items()]
            likelihood = f"Censored({likelihood}, {', '.join(tests)})"
        if "weights" in given:
            likelihood = with_options(likelihood, [f"weights={given['weights']}"])
        self.script.write(f"{self.left.text} ~ {likelihood}", first=True)
        return self.script.statements

    def _additions(self) -> dict[str, str]:
        """The text of each one's first argument."""
        texts = {}
        for name, arguments in self.left.additions.items():
            for key, expression in arguments.items():
                self.reader.cells(expression)
                if key != "sigma":
                    texts[name] = self.reader.text(expression)
        return texts

    def _mean(self) -> str:
        formula, kind = self.formula, self.family.response
        if kind in ("real", "amount", "log"):
            self._require_variation()
        units, link = self._units(), LINKS[formula.link]
        outcomes = self.labels[1:] if kind == "nominal" else ()
        predictor = Predictor(self.script, formula.mean, self.reader, units, "", outcomes)
        self.design = predictor.design
        explained = targets.of_mean(self.family, formula.link, self.rough, self.weights, units)
        if kind == "ordinal":
            return self._named("mu", predictor.write(explained, len(self.labels) - 1), formula.mean)
        return self._named("mu", link.inverse.format(predictor.write(explained)), formula.mean)

    def _units(self) -> Units:
        link, offset = LINKS[self.formula.link], self.reader.offset(self.formula.mean.offsets)
        if self.family.response in ("nominal", "ordinal"):
            return link.units(np.full(self.rows, 0.5), offset)
        if not len(self.values):
            return Units(0, 1)
        units = link.units(self.values, offset[self.usable])
        step = max(units.step, self._censored_reach(link.forward(self.rough) - offset))
        if self.formula.link == "identity" and (errors := self.left.additions.get("se")):
            step = math.hypot(step, np.abs(self.reader.cells(errors["s"])).mean())
        return Units(units.centre, step)

    def _censored_reach(self, values: Array) -> float:
        """Under heavy censoring, the recorded values vary far less than the true ones."""
        if "cens" not in self.left.additions:
            return 0
        sides = np.zeros(self.rows)
        for side, test in self.left.additions["cens"].items():
            sides[self.reader.cells(test) != 0] = 1 if side == "right" else -1
        finite = np.isfinite(values)
        return censored_reach(values[finite], sides[finite])

    def _require_variation(self) -> None:
        is_constant = self.usable.all() and self.rows > 1 and not np.ptp(self.values)
        if is_constant and "se" not in self.left.additions:
            raise GraphError(
                f"'{self.name}' is the same in every row, so its spread would be zero."
            )

    def _named(self, name: str, expression: str, side: RightSide) -> str:
        """One that has no rows is written in place, or it would be listed in the summary."""
        if side.atoms or side.groups or side.offsets:
            return self.script.derive(self.script.free_name(name), expression, first=True)
        return f"({expression})" if expression.startswith("1 /") else expression

    def _auxiliary(self, name: str, auxiliary: Auxiliary) -> str:
        spread = typical_spread(self.values) if len(self.values) else 1
        if name == "sigma":
            spread = max(spread, self._censored_reach(self.rough))
        if name not in self.formula.others:
            prior = self._default(auxiliary, spread)
            domain = PROBABILITY if auxiliary.link == "logit" else POSITIVE
            return self.script.parameter(Slot(name, domain=domain), prior)
        side, link = self.formula.others[name], LINKS[auxiliary.link]
        with Placed(side.source, None):
            reader = VariableReader(self.scope, side.source, self.rows, self.reader.sampled)
            typical = np.full(self.rows, auxiliary.typical or spread)
            units = link.units(typical, reader.offset(side.offsets))
            predictor = Predictor(self.script, side, reader, units, f"{name}_")
            return self._named(name, link.inverse.format(predictor.write(self._shown(name))), side)

    def _shown(self, name: str) -> list[Target]:
        """What the data show directly of a parameter other than the mean."""
        if name == "psi":
            return [
                Target("binomial", 1.0 * (self.reader.cells(self.left.column) > 0), self.weights)
            ]
        if name == "sigma" and self.formula.link == "identity":
            return [targets.of_spread(self.design.residuals(self.rough), self.weights, 1)]
        if self.family.response == "amount":
            return [targets.of_spread(self._relative_errors(), self.weights, -2)]
        return []

    def _relative_errors(self) -> Array:
        """Of an amount. Its shape or precision is roughly one over their variance."""
        link = self.formula.link
        scaled = LINKS[link].forward(self.rough)
        residuals = self.design.residuals(scaled)
        return residuals / scaled if link in ("identity", "inverse") else residuals

    def _default(self, auxiliary: Auxiliary, spread: float) -> str:
        if self.family.response == "amount" and auxiliary.typical:
            errors, centre = self._relative_errors(), math.log(auxiliary.typical)
            errors = errors[np.isfinite(errors)]
            distance = -np.log(errors.var()) - centre if len(errors) else 0
            if _PRECISE < distance < math.inf:
                return f"LogNormal({centre:.2f}, {scale_text(distance)})"
        return auxiliary.prior.format(spread=scale_text(spread))

    def _with_errors(self, sigma: Auxiliary) -> str:
        """As in brms, known standard errors replace sigma, unless `sigma=true` adds it to them."""
        given = self.left.additions["se"]
        errors = self.reader.text(given["s"])
        if (negative := self.reader.cells(given["s"]) < 0).any():
            rows = name_rows(self.scope.table.rows_where(negative))
            raise GraphError(f"the standard error is negative in {rows}.")
        if "sigma" in given and self.reader.cells(given["sigma"]).any():
            return f"sqrt({errors}^2 + {self._auxiliary('sigma', sigma)}^2)"
        if "sigma" in self.formula.others:
            raise GraphError("se(s) replaces sigma. To model both, write se(s, sigma=true).")
        return errors
