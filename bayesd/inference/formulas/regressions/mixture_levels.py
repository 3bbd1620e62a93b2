"""Tells a mixture's components apart, by the order of their intercepts at the mean predictors.

The intercepts at zero would not do: where the predictors lie far from zero, those of two
well-separated components can overlap, and their labels would switch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.links import LinkScale
from bayesd.inference.formulas.predictor import Baseline, LinearPredictor
from bayesd.inference.formulas.priors import WIDTH, normal_text
from bayesd.inference.formulas.script import Declaration, Script, with_options
from bayesd.inference.graph.nodes import Constant, GraphError, constant
from bayesd.inference.model.distributions.location_scale import NORMAL
from bayesd.inference.model.laws import Distribution, Law
from bayesd.inference.tables.names import spell
from bayesd.inference.tables.spelling import label_of

_UNORDERED = 'Or write order="none" inside mixture(...).'


@dataclass
class Level(Baseline):
    """One component's intercept, plus the mean of its common terms over the rows."""

    name: str
    scale: LinkScale
    weights: str | None
    """The text of the rows' weights, if they have any."""
    shift: str = ""
    """The text of its distance above the intercept, if there is any."""
    _has_intercept: bool = False

    @property
    def intercept(self) -> str:
        """The name of the component's intercept."""
        return f"{self.name}_Intercept"

    @override
    def write(self, predictor: LinearPredictor, sd: Array) -> None:
        self._has_intercept = True

    @override
    def follow(self, common: str) -> None:
        w = self.weights
        self.shift = f"mean({w} * ({common})) / mean({w})" if w else f"mean({common})"

    def added_to(self, terms: str) -> str:
        """Returns the text of the whole predictor. Raises `GraphError` if it has no intercept."""
        if not self._has_intercept:
            raise GraphError(f"components are ordered by their intercepts; keep them. {_UNORDERED}")
        return spell(self.intercept) + f" + {terms}" * (terms != "0")


class _Levels(Declaration):
    @property
    @override
    def options(self) -> list[str]:
        return [*super().options, "hidden=true"]


def write_levels(levels: Sequence[Level], script: Script, prefix: str) -> None:
    """Writes the levels as one ordered vector, and each intercept as what follows from it.

    Raises `GraphError` or `InputError` for priors of the intercepts that such a vector cannot take.
    """
    name = script.free_name(f"{prefix}mu_levels")
    declaration = _Levels(name, shape=(len(levels),), ordered=True)
    laws = [script.take_prior(level.intercept) for level in levels]
    if any(laws):
        vector = script.draw(name, "", with_options(_joined(levels, laws), declaration.options))
    else:
        # Unlike families may be on different scales, so the prior spans them all.
        centres = [level.scale.centre for level in levels]
        sd = WIDTH * max(level.scale.step for level in levels) + np.ptp(centres) / 2
        vector = script.parameter(declaration, normal_text(float(np.mean(centres)), np.array(sd)))
    for place, level in enumerate(levels):
        script.derive(
            level.intercept, f"{vector}[{place}]" + f" - {level.shift}" * bool(level.shift)
        )


def _joined(levels: Sequence[Level], given: Sequence[Law | None]) -> str:
    """The prior of the levels under which each intercept has the user's prior, or a default."""
    laws = [law or _default(level) for level, law in zip(levels, given, strict=True)]
    plain = [law for law in laws if isinstance(law, Distribution)]
    if len(plain) < len(laws) or len({law.family for law in plain}) > 1:
        raise GraphError(
            "ordered intercepts need priors of one distribution, such as Normal for each, with no "
            f"bounds. {_UNORDERED}"
        )
    family = plain[0].family
    texts = {key: [_number(law, key) for law in plain] for key in family.arguments}
    moved = [(place, level.shift) for place, level in enumerate(levels) if level.shift]
    for place, shift in () if laws[0].flat else moved:
        if not family.traits.location_scale or family.traits.of_log:
            raise GraphError(
                "beside other terms, ordered intercepts need priors with a location, such as "
                f"Normal or StudentT. {_UNORDERED}"
            )
        if given[place]:
            texts[list(texts)[-2]][place] += f" + {shift}"
    arguments = (
        f"{key}={own[0] if len({*own}) == 1 else f'[{", ".join(own)}]'}"
        for key, own in texts.items()
    )
    return f"{family.name}({', '.join(arguments)})"


def _default(level: Level) -> Law:
    centre, sd = (float(f"{x:.6g}") for x in (level.scale.centre, WIDTH * level.scale.step))
    return Distribution(NORMAL, {"mu": constant(centre), "sigma": constant(sd)})


def _number(law: Distribution, key: str) -> str:
    node = law.arguments[key]
    assert isinstance(node, Constant)
    return label_of(float(node.value))
