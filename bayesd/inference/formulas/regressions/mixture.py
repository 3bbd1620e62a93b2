"""A response from one of several components, each with a family and predictors of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.additions.censoring import Truncation
from bayesd.inference.formulas.additions.sizes import Trials, Weights
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.equation import Curve, Equation
from bayesd.inference.formulas.links import LINKS, LinkScale
from bayesd.inference.formulas.regressions.mixture_levels import Level, write_levels
from bayesd.inference.formulas.regressions.regression import Regression
from bayesd.inference.formulas.right_side import RightSide
from bayesd.inference.formulas.script import Declaration
from bayesd.inference.graph.nodes import Constant, GraphError
from bayesd.inference.language.syntax import Expression, Name, Text
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Placed, Translator
from bayesd.inference.model.distributions.domains import SIMPLEX
from bayesd.inference.model.distributions.traits import DIRICHLET_KERNEL
from bayesd.inference.tables.spelling import label_of
from bayesd.schemas.errors import listing
from bayesd.schemas.families.family import Auxiliary
from bayesd.schemas.families.mixture import MixtureFamily


class MixtureRegression(Regression):
    """Writes each component as a regression of its own, and their shares `theta`."""

    family: MixtureFamily

    @classmethod
    @override
    def takes(cls, equation: Equation) -> bool:
        return isinstance(equation.family, MixtureFamily)

    @override
    def response(self) -> tuple[list[str], Array]:
        self.components = [_Component(self, k) for k in range(1, len(self.family.components) + 1)]
        return [], np.full(self.rows, np.nan)

    @override
    def write(self) -> None:
        laws = [component.law() for component in self.components]
        if levels := [component.level for component in self.components if component.level]:
            write_levels(levels, self.script, self.equation.prefix)
        likelihood = f"Mixture({self._shares()}, [{', '.join(laws)}])"
        for addition in self.left.additions:
            if not (isinstance(addition, Truncation) and addition.is_fixed):
                likelihood = addition.wrapped(likelihood, self.reader)
        self.script.observe(self.left.text, likelihood)

    def _shares(self) -> str:
        """Writes the components' probabilities, and returns the text of their vector."""
        equation, script = self.equation, self.script
        keys = [f"theta{component.number}" for component in self.components]
        if {*keys} & {*equation.fixed}:
            return self._fixed_shares(keys)
        if modelled := [key for key in keys if key in equation.others]:
            if len(modelled) != len(keys) - 1:
                raise GraphError(
                    f"all but one of {listing(keys)} need a formula, which may be '~ 1'. Each is "
                    "the log odds against that one."
                )
            odds = (self._log_odds(key) if key in modelled else "0" for key in keys)
            return f"softmax([{', '.join(odds)}])"
        name = script.free_name(f"{equation.prefix}theta")
        declaration = _Shares(name, shape=(len(keys),), domain=SIMPLEX)
        shares = script.parameter(declaration, f"Dirichlet({[1] * len(keys)})")
        for place, key in enumerate(keys):
            script.derive(equation.prefix + key, f"{shares}[{place}]")
        return shares

    def _fixed_shares(self, keys: Sequence[str]) -> str:
        if not {*keys} <= {*self.equation.fixed}:
            raise GraphError(f"give a value to all of {listing(keys)}, or to none.")
        values = []
        for source, value in map(self.equation.fixed.__getitem__, keys):
            node = Translator(self.scope, source).node(value)
            if not isinstance(node, Constant) or node.rank or not 0 < node.value < np.inf:
                raise source.error("this must be one positive number.", value.start)
            values.append(float(node.value))
        return f"[{', '.join(label_of(value / sum(values)) for value in values)}]"

    def _log_odds(self, key: str) -> str:
        side, name = self.equation.others[key], self.equation.prefix + key
        with Placed(side.source, None):
            reader = CovariateReader(self.scope, side.source, self.weights)
            text = side.write(self.script, reader, LinkScale(0, 1), prefix=f"{name}_")
            return self.script.named(name, text, has_rows=bool(side.expressions))


class _Shares(Declaration):
    """The vector of the components' probabilities, which are reported one by one."""

    @property
    @override
    def options(self) -> list[str]:
        return ["hidden=true"]

    @override
    def checked_prior(self, call: Expression, translator: Translator) -> str:
        law = law_of(translator, call)
        is_fixed = all(isinstance(node, Constant) for node in law.nodes)
        if (
            law.traits.kernel != DIRICHLET_KERNEL
            or law.batch + law.event != self.shape
            or not is_fixed
        ):
            example = f"Dirichlet({[2] * self.shape[0]})"
            raise GraphError(f"the shares of a mixture take a prior such as {example}.")
        checks.check_arguments(law, translator.scope)
        return f"{law.name}({translator.scope.cells(law.nodes[0])[0].tolist()})"


class _Component(Regression):
    """One component, whose parameters' names end in its number."""

    @classmethod
    @override
    def takes(cls, equation: Equation) -> bool:
        return False

    def __init__(self, mixture: MixtureRegression, number: int) -> None:
        whole, (family, link) = mixture.equation, mixture.family.components[number - 1]
        for addition in whole.left.additions:
            if not isinstance(addition, Trials):
                addition.require_suitable(family)
        # Its own names, without the number, say whether a parameter is a complement.
        own = {k: whole.names[f"{k}{number}"].removesuffix(str(number)) for k in family.auxiliaries}
        names = {**whole.names, **own}
        super().__init__(replace(whole, family=family, link=link, names=names), mixture.script)
        self.number, self._mixture = number, mixture
        self.level: Level | None = None
        """In an ordered mixture, once its mean is written: what stands for its intercept."""
        self._texts: dict[str, str] = {}

    def law(self) -> str:
        """Writes its parameters, and returns the text of its distribution."""
        text = self.likelihood(self.arguments())
        # As in brms, fixed ends cut each component, so theta is its share of the rows seen.
        # Those shares would differ with a row's own ends, which therefore cut the whole mixture.
        ends = self.left.addition(Truncation)
        return ends.wrapped(text, self.reader) if ends and ends.is_fixed else text

    @override
    def mean(self) -> str:
        key, script, equation = f"mu{self.number}", self.script, self.equation
        name, side = equation.prefix + key, equation.others.get(key, equation.mean)
        if key in equation.fixed:
            raise GraphError(
                f"{key} cannot be given a value. Write {key} ~ 1 with the prior constant(v) for "
                f'{name}_Intercept, in a mixture with order="none".'
            )
        if isinstance(side, Curve):
            raise GraphError("a curve cannot model a mixture; write statements.")
        if self.family.response in ("real", "amount", "log"):
            self.require_variation()
        script.means = {*script.means, f"{name}_"}
        with Placed(side.source, None):
            text = LINKS[equation.link].inverse.format(self._predictor(name, side))
            return script.named(name, text, has_rows=bool(side.expressions))

    def _predictor(self, name: str, side: RightSide) -> str:
        script, reader = self.script, CovariateReader(self.scope, side.source, self.weights)
        scale, given = self.scale(side), self.left.addition(Weights)
        if not self._mixture.family.ordered:
            return side.write(script, reader, scale, prefix=f"{name}_")
        self.level = Level(name, scale, self.reader.number(given.w) if given else None)
        terms = side.write(script, reader, scale, prefix=f"{name}_", baseline=self.level)
        return self.level.added_to(terms)

    @override
    def auxiliary(self, key: str, auxiliary: Auxiliary) -> str:
        if key not in self._texts:
            twin = self._twin(key)
            self._texts[key] = (
                twin.auxiliary(key, twin.family.auxiliaries[key])
                if twin
                else super().auxiliary(f"{key}{self.number}", auxiliary)
            )
        return self._texts[key]

    def _twin(self, key: str) -> "_Component | None":
        """The component whose parameter this one shares, as under `sigma2 = "sigma1"`."""
        source, value = self.equation.fixed.get(f"{key}{self.number}", (None, None))
        stem = self.equation.names[key]
        match value:
            case Text(wanted) | Name(wanted) if source and wanted.startswith(stem):
                for other in self._mixture.components:
                    is_free = f"{key}{other.number}" not in self.equation.fixed
                    if is_free and self.equation.names.get(f"{key}{other.number}") == wanted:
                        return other
                fault = f"this must be the {stem} of another component, which is given no value."
                raise source.error(fault, value.start)
        return None
