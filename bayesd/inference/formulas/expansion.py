"""Expands a formula into statements. From there on it is a model like any other."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.covariates import CovariateReader, columns_in
from bayesd.inference.formulas.links import LINKS, ORDERED, LinkScale, typical_spread
from bayesd.inference.formulas.priors import scale_text
from bayesd.inference.formulas.response import (
    labels_of_response,
    left_side,
    on_mean_scale,
    require_suitable,
)
from bayesd.inference.formulas.right_side import RightSide, right_side
from bayesd.inference.formulas.script import LOC, Declaration, Script, label_list, with_options
from bayesd.inference.graph.budget import allowance
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language import dialects, syntax
from bayesd.inference.language.parser import parse_formula
from bayesd.inference.language.syntax import Source
from bayesd.inference.model.building.builder import require_columns
from bayesd.inference.model.building.expressions import Placed
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.distributions.domains import POSITIVE, PROBABILITY
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.families import RESPONSE_FAMILIES, Auxiliary
from bayesd.schemas.fit import Levels, ModelSource
from bayesd.schemas.limits import Limits


class Formula:
    """A request's formulas, family and link: all that can be read without the data.

    Raises `InputError` for any fault that shows without them.
    """

    def __init__(self, model: ModelSource, limits: Limits) -> None:
        self.priors, self.limits = model.priors, limits
        self.family = RESPONSE_FAMILIES[model.family]
        self.link = model.link or self.family.links[0]
        if self.link not in self.family.links:
            message = f"The links of {model.family} are {listing(self.family.links)}."
            raise InputError(message, ("model", "link"))
        first, *others = _sources(model, limits)
        left, right = parse_formula(first, limits)
        self.left = left_side(first, left, self.family)
        # An ordinal response's thresholds are an intercept that cannot be removed.
        is_ordinal = self.family.response == "ordinal"
        self.mean = right_side(first, right, limits, keep_intercept=is_ordinal)
        self.others: dict[str, RightSide] = {}
        for source in others:
            left, right = parse_formula(source, limits)
            name = left.name if isinstance(left, syntax.Name) else ""
            if name not in self.family.auxiliaries or name in self.others:
                known = listing(self.family.auxiliaries) or "none"
                fault = f"each further formula is for one other parameter of {model.family}"
                raise source.error(f"{fault}, which has {known}.{dialects.for_name(name)}")
            self.others[name] = right_side(source, right, limits)
        self._follow_mean()
        for side in (self.mean, *self.others.values()):
            self._refuse_response(side)

    def _follow_mean(self) -> None:
        """Passes the mean's terms on to a parameter that the response's mean depends on too."""
        for name, auxiliary in self.family.auxiliaries.items():
            is_open = auxiliary.follows_mean and name not in {*self.others, *self.priors}
            if is_open and (side := self.mean.inherited()).expressions:
                self.others[name] = side

    def _refuse_response(self, side: RightSide) -> None:
        for part in (part for each in side.expressions for part in each.names):
            if part.name == self.left.column.name:
                fault = f"'{part.name}' is the response, so it cannot be a predictor too."
                raise side.source.error(fault, part.start)

    def columns(self, table: Table) -> list[str]:
        """Returns each column that the formulas use, once. Raises `InputError` if one is absent."""
        uses = [(self.mean.source, each) for each in self.left.expressions]
        for side in (self.mean, *self.others.values()):
            uses += [(side.source, each) for each in side.expressions]
        return list(dict.fromkeys(c for use in uses for c in columns_in(*use, table)))

    def idle_rows(self, table: Table) -> Array:
        """Returns a mask of the rows that have weight zero, or no trials and no successes.

        Written out case by case, such rows would be gone.
        """
        additions = self.left.additions
        idle = np.zeros(table[self.left.column.name].rows or 1, dtype=bool)
        with allowance(table), np.errstate(all="ignore"), Placed(self.mean.source, None):
            reader = CovariateReader(Scope(table), self.mean.source, idle)
            if "weights" in additions:
                idle |= reader.cells(additions["weights"]["w"]) == 0
            if (
                "trials" in additions
                and (none := reader.cells(additions["trials"]["n"]) == 0).any()
            ):
                idle |= none & (reader.cells(self.left.column) == 0)
        return idle

    def expand(self, table: Table, levels: Levels, frozen: Mapping[str, Any]) -> Script:
        """Returns the statements for a table, which must have no gaps in `columns`.

        `frozen` holds the values that an earlier fit froze, if any. Raises `InputError` for data or
        priors that do not suit the formulas.
        """
        require_columns(levels, table)
        with allowance(table), np.errstate(all="ignore"), Placed(self.mean.source, None):
            return _Expansion(self, Scope(table, frozen=dict(frozen), levels=levels)).written()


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
    def __init__(self, formula: Formula, scope: Scope) -> None:
        self.formula, self.family, self.left = formula, formula.family, formula.left
        self.scope = scope
        self.script = Script(scope, formula.priors, formula.limits)
        self.name = self.left.column.name
        self.rows = scope.table[self.name].rows or 1
        self.weights = self._weights()
        self.reader = CovariateReader(scope, formula.mean.source, self.weights)
        require_suitable(self.name, self.family, scope)
        self.labels = labels_of_response(self.name, self.family, scope)
        self.script.require_within("max_statements", len(self.labels))
        rough = on_mean_scale(self.left, self.family, self.labels, scope, self.reader)
        self.usable = ~np.isnan(rough) & (self.weights > 0)
        self.values = rough[self.usable]

    def _weights(self) -> Array:
        """How many rows of one trial each row stands for. The builder will name invalid ones."""
        weights = np.ones(self.rows)
        reader = CovariateReader(self.scope, self.formula.mean.source, weights)
        for name, key in (("trials", "n"), ("weights", "w")):
            if name in self.left.additions:
                weights = weights * reader.cells(self.left.additions[name][key])
        return weights if weights.min() >= 0 and 0 < weights.sum() < np.inf else np.ones(self.rows)

    def written(self) -> Script:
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
            options = [f"weights={given['weights']}"]
            if scale := self.left.additions["weights"].get("scale"):
                options.append(f"scale_weights={self.reader.text(scale)}")
            likelihood = with_options(likelihood, options)
        self.script.write(f"{self.left.text} ~ {likelihood}", first=True)
        return self.script

    def _additions(self) -> dict[str, str]:
        """The text of each one's first argument."""
        texts = {}
        for name, arguments in self.left.additions.items():
            for key, expression in arguments.items():
                self.reader.cells(expression)
                if key not in ("sigma", "scale"):
                    texts[name] = self.reader.text(expression)
        return texts

    def _mean(self) -> str:
        formula, kind = self.formula, self.family.response
        if kind in ("real", "amount", "log"):
            self._require_variation()
        text = formula.mean.write(
            self.script,
            self.reader,
            self._scale(),
            outcome_labels=self.labels[1:] if kind == "nominal" else (),
            thresholds=len(self.labels) - 1 if kind == "ordinal" else 0,
        )
        if kind != "ordinal":  # Its link is part of the likelihood.
            text = LINKS[formula.link].inverse.format(text)
        return self._named("mu", text, formula.mean)

    def _scale(self) -> LinkScale:
        link, offset = LINKS[self.formula.link], self.formula.mean.known_part(self.reader)
        if self.family.response in ("nominal", "ordinal"):
            return link.scale(np.full(self.rows, 0.5), offset, self.weights)
        if not len(self.values):
            return LinkScale(0, 1)
        scale = link.scale(self.values, offset[self.usable], self.weights[self.usable])
        if self.formula.link == "identity" and (errors := self.left.additions.get("se")):
            typical = np.average(np.abs(self.reader.cells(errors["s"])), weights=self.weights)
            return LinkScale(scale.centre, math.hypot(scale.step, typical))
        return scale

    def _require_variation(self) -> None:
        is_constant = self.usable.all() and self.weights.sum() > 1 and not np.ptp(self.values)
        if is_constant and "se" not in self.left.additions:
            raise GraphError(
                f"'{self.name}' is the same in every row, so its spread would be zero."
            )

    def _named(self, name: str, expression: str, side: RightSide) -> str:
        """One that has no rows is written in place, or it would be listed in the summary."""
        if side.expressions:
            return self.script.derive(self.script.free_name(name), expression, first=True)
        return f"({expression})" if expression.startswith("1 /") else expression

    def _auxiliary(self, name: str, auxiliary: Auxiliary) -> str:
        spread = typical_spread(self.values, self.weights[self.usable]) if len(self.values) else 1
        if name not in self.formula.others:
            prior = auxiliary.prior.format(spread=scale_text(spread))
            domain = PROBABILITY if auxiliary.link == "logit" else POSITIVE
            return self.script.parameter(Declaration(name, domain=domain), prior)
        side, link = self.formula.others[name], LINKS[auxiliary.link]
        with Placed(side.source, None):
            reader = CovariateReader(self.scope, side.source, self.weights)
            typical = np.full(self.rows, auxiliary.typical or spread)
            scale = link.scale(typical, side.known_part(reader), self.weights)
            text = side.write(self.script, reader, scale, prefix=f"{name}_")
            return self._named(name, link.inverse.format(text), side)

    def _with_errors(self, sigma: Auxiliary) -> str:
        """As in brms, known standard errors replace sigma, unless `sigma=true` adds it to them."""
        given = self.left.additions["se"]
        errors = self.reader.text(given["s"])
        if (negative := self.reader.cells(given["s"]) < 0).any():
            rows = self.scope.table.name_where(negative)
            raise GraphError(f"the standard error is negative in {rows}.")
        if "sigma" in given and self.reader.cells(given["sigma"]).any():
            return f"sqrt({errors}^2 + {self._auxiliary('sigma', sigma)}^2)"
        if "sigma" in self.formula.others:
            raise GraphError("se(s) replaces sigma. To model both, write se(s, sigma=true).")
        return errors
