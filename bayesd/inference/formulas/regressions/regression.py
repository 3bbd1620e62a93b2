"""The statements of one response: its mean, its other parameters and its likelihood."""

import math

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.additions.censoring import Censoring
from bayesd.inference.formulas.additions.imputing import Imputing
from bayesd.inference.formulas.additions.sizes import Rate, StandardError, Trials, Weights
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.curves import write_curve
from bayesd.inference.formulas.equation import Curve, Equation
from bayesd.inference.formulas.links import LINKS, LinkScale, typical_spread
from bayesd.inference.formulas.priors import scale_text
from bayesd.inference.formulas.response import labels_of_response, on_mean_scale
from bayesd.inference.formulas.right_side import RightSide
from bayesd.inference.formulas.script import Declaration, Script, label_list, with_options
from bayesd.inference.formulas.supports import require_suitable
from bayesd.inference.graph.nodes import Constant, GraphError
from bayesd.inference.model.building.expressions import Placed, Translator
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.model.distributions.domains import FRACTION, POSITIVE, PROBABILITY, REAL
from bayesd.inference.tables.spelling import label_of
from bayesd.schemas.families.family import COMPLEMENTS, Auxiliary

_DOMAINS = {"log": POSITIVE, "logit": PROBABILITY, "identity": REAL}


class Regression:
    """Writes an equation whose likelihood is its family's text, with the arguments filled in.

    It raises `GraphError` or `InputError` for data or priors that do not suit the equation.
    """

    @classmethod
    def takes(cls, equation: Equation) -> bool:  # noqa: ARG003
        """Whether a subclass is the one to write this equation."""
        return True

    def __init__(self, equation: Equation, script: Script) -> None:
        self.equation, self.family, self.left = equation, equation.family, equation.left
        self.script, self.scope = script, script.scope
        self.rows = self.scope.table[equation.name].rows or 1
        self.weights = self._weights()
        self.reader = CovariateReader(self.scope, self.left.source, self.weights)
        self.labels, rough = self.response()
        self.script.require_within("max_statements", len(self.labels))
        self.usable = ~np.isnan(rough) & (self.weights > 0)
        self.values = rough[self.usable]

    def response(self) -> tuple[list[str], Array]:
        """Checks the response, and returns its categories and its values on the mean's scale."""
        # The lower end of an interval need not be a possible value. The builder checks the rest.
        if not ((censoring := self.left.addition(Censoring)) and censoring.y2):
            require_suitable(self.equation.name, self.family, self.scope)
        labels = labels_of_response(self.equation.name, self.family, self.scope)
        return labels, on_mean_scale(self.left, self.family, labels, self.scope, self.reader)

    def _weights(self) -> Array:
        """How many rows of one trial each row stands for. The builder will name invalid ones."""
        weights = np.ones(self.rows) * self.scope.complete([self.equation.name])
        reader = CovariateReader(self.scope, self.left.source, weights)
        if trials := self.left.addition(Trials):
            weights = weights * trials.cells(reader)
        if given := self.left.addition(Weights):
            weights = weights * reader.cells(given.w)
        return weights if weights.min() >= 0 and 0 < weights.sum() < np.inf else np.ones(self.rows)

    def write(self) -> None:
        """Writes all its statements."""
        errors: dict[str, str] = {}
        if self._has_plain_errors:
            self.script.errors[self.equation.prefix] = errors
        likelihood = self.likelihood(self.arguments())
        likelihood = with_options(likelihood, [f"{key}={text}" for key, text in errors.items()])
        if self.labels:
            likelihood = with_options(likelihood, [f"labels={label_list(self.labels)}"])
        for addition in self.left.additions:
            likelihood = addition.wrapped(likelihood, self.reader)
        self.script.observe(self.left.text, likelihood)

    @property
    def _has_plain_errors(self) -> bool:
        """Whether the response, or its log, is the linear predictor plus a normal error."""
        family = FAMILIES.get(self.family.likelihood.partition("(")[0])
        is_normal = bool(family and family.traits.gaussian) and self.equation.link == "identity"
        return is_normal and all(isinstance(a, Imputing) and not a.sdy for a in self.left.additions)

    def likelihood(self, arguments: dict[str, str]) -> str:
        """Returns the text of the distribution, before any addition wraps it."""
        return self.family.likelihood.format(**arguments)

    def arguments(self) -> dict[str, str]:
        """Writes the mean and the other parameters, and returns their texts by key."""
        arguments = {"mu": self.mean(), **self.family.constants}
        errors = self.left.addition(StandardError)
        for key, auxiliary in self.family.auxiliaries.items():
            if not (key == "sigma" and errors and errors.replaces_sigma(self.reader)):
                text = self.auxiliary(key, auxiliary)
                arguments[key] = (
                    f"(1 - {text})" if self.equation.names[key] in COMPLEMENTS else text
                )
            elif key in {*self.equation.others, *self.equation.fixed}:
                raise GraphError("se(s) replaces sigma. To model both, write se(s, sigma=true).")
        # Under another link, sigma is not in the predictor's units.
        if "sigma" in arguments.keys() - self.equation.others and self.equation.link == "identity":
            self.script.noise |= dict.fromkeys(self.equation.mean_prefixes, arguments["sigma"])
        for addition in self.left.additions:
            arguments |= addition.arguments(arguments, self.reader)
        return arguments

    def mean(self) -> str:
        """Writes the statements of the mean, and returns its text."""
        mean, kind = self.equation.mean, self.family.response
        if kind in ("real", "amount", "log", "angle"):
            self.require_variation()
        if isinstance(mean, Curve):
            if kind == "nominal":
                raise GraphError("a curve cannot model several categories; write statements.")
            text = write_curve(mean, self.script, self.weights, self.equation.prefix)
        else:
            text = mean.write(
                self.script,
                self.reader,
                self.scale(mean),
                prefix=self.equation.prefix,
                outcome_labels=self.labels[1:] if kind == "nominal" else (),
            )
        inverse, prefix = LINKS[self.equation.link].inverse, self.equation.prefix
        has_rows = isinstance(mean, Curve) or bool(mean.expressions)
        if "{0}" in inverse:
            text = self.script.named(f"{prefix}eta", text, has_rows=has_rows)
            inverse = inverse if has_rows else f"({inverse})"
        return self.script.named(f"{prefix}mu", inverse.format(text), has_rows=has_rows)

    def scale(self, mean: RightSide) -> LinkScale:
        """Returns the units of the default priors of the mean's terms."""
        reader = CovariateReader(self.scope, mean.source, self.weights)
        link, offset = LINKS[self.equation.link], mean.known_part(reader)
        if self.family.response in ("nominal", "ordinal"):
            return link.scale(np.full(self.rows, 0.5), offset, self.weights)
        if not len(self.values):
            return LinkScale(0, 1)
        scale = link.scale(self.values, offset[self.usable], self.weights[self.usable])
        if self.equation.link == "identity" and (errors := self.left.addition(StandardError)):
            typical = np.average(np.abs(self.reader.cells(errors.s)), weights=self.weights)
            return LinkScale(scale.centre, math.hypot(scale.step, typical))
        return scale

    def require_variation(self) -> None:
        """Raises `GraphError` for a measurement that is the same in every row."""
        is_constant = self.usable.all() and self.weights.sum() > 1 and not np.ptp(self.values)
        if not is_constant or self.left.addition(StandardError):
            return
        if all((end == end[0]).all() for end in self.left.limits(self.reader)):
            name = self.equation.name
            raise GraphError(f"'{name}' is the same in every row, so its spread would be zero.")

    def auxiliary(self, key: str, auxiliary: Auxiliary) -> str:
        """Writes one other parameter, under the user's name for it, and returns its text."""
        name, domain = self.equation.prefix + self.equation.names[key], _DOMAINS[auxiliary.link]
        if key in self.equation.fixed:
            source, value = self.equation.fixed[key]
            domain = FRACTION if auxiliary.interior else domain
            node = Translator(self.scope, source).node(value)
            if not isinstance(node, Constant) or node.rank or not domain.contains(node.value):
                raise source.error(f"this must be one number, {domain.words}.", value.start)
            other = 1 - float(node.value)  # Of two atoms, a chance of 0 or 1 rules one out.
            is_choice = domain is PROBABILITY and other in self.family.atoms
            if is_choice and other in self.reader.cells(self.left.column):
                fault = f"this rules out {label_of(other)}, which '{self.equation.name}' holds."
                raise source.error(fault, value.start)
            return (
                f"({label_of(float(node.value))})"
                if node.value < 0
                else label_of(float(node.value))
            )
        unit = self._unit(auxiliary)
        if key not in self.equation.others:
            prior = auxiliary.prior.format(
                spread=scale_text(unit),
                bound=label_of(unit),
                log_typical=label_of(round(math.log(auxiliary.typical * unit or 1), 2)),
            )
            return self.script.parameter(Declaration(name, domain=domain), prior)
        side, link = self.equation.others[key], LINKS[auxiliary.link]
        with Placed(side.source, None):
            reader = CovariateReader(self.scope, side.source, self.weights)
            typical = np.full(self.rows, auxiliary.typical * unit)
            scale = link.scale(typical, side.known_part(reader), self.weights)
            text = link.inverse.format(side.write(self.script, reader, scale, prefix=f"{name}_"))
            return self.script.named(name, text, has_rows=bool(side.expressions))

    def _unit(self, auxiliary: Auxiliary) -> float:
        """The size in these data of what a parameter scales with."""
        y, weights = self.values, self.weights[self.usable]
        match auxiliary.unit if len(y) else None:
            case "sd":
                return typical_spread(y, weights)
            case "least":
                low, high = (end[self.usable] for end in self.left.limits(self.reader))
                return float(high.min() if np.isfinite(high).any() else low.max())
            case "wald" if np.ptp(y):
                mean = np.average(y, weights=weights)
                return float(mean / np.average((y / mean - 1) ** 2 * (mean / y), weights=weights))
            case "per_exposure" if rate := self.left.addition(Rate):
                exposures = np.abs(self.reader.cells(rate.denom)[self.usable])
                return float(1 / np.average(exposures, weights=weights))
        return 1
