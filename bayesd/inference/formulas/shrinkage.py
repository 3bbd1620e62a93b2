"""`horseshoe()` and `R2D2()`: priors under which slopes share one scale, and each has its own too.

A slope stays a normal parameter under its usual name. So the methods can integrate it out, or
choose for each slope how far to centre it.

Both are defined for standardised predictors, so the scales that are left to their defaults are per
sd of each one, and in the response's units. A scale that the user gives means what it does in brms.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, Protocol, override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.priors import scale_text
from bayesd.inference.graph.nodes import Constant, GraphError
from bayesd.inference.language.syntax import Call
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.tables.names import spell
from bayesd.inference.tables.spelling import label_of

_FLAGS = ("autoscale", "main")
_SLAB_STEPS = 2


class _Script(Protocol):
    """What a shrinkage prior needs of the `Script` that it is written into."""

    rows: dict[str, int]
    steps: dict[str, float]
    noise: dict[str, str]

    def reserve(self, name: str) -> str: ...

    def write(self, statement: str) -> None: ...


class Shrinkage(ABC):
    """One such prior, for the slopes of one predictor that one key covers.

    Making one raises `GraphError` for a bad argument.
    """

    stem: ClassVar[str]
    """What the names of its shared values start with, as in brms."""
    defaults: ClassVar[Mapping[str, float]]
    """Its arguments in brms's order. NaN stands for none, or for one that suits the data."""

    def __init__(self, call: Call, translator: Translator, script: _Script, prefix: str) -> None:
        self._script, self._prefix = script, prefix
        self.given = dict(self.defaults)
        for key, written in bind(call, list(self.defaults), list(self.defaults)).items():
            node = translator.node(written)
            value = float(node.value) if isinstance(node, Constant) and not node.rank else math.nan
            if key in _FLAGS and value not in (0, 1):
                raise GraphError(f"'{key}' is true or false.")
            if key not in _FLAGS and not 0 < value < (1 if key == "mean_R2" else math.inf):
                raise GraphError(
                    f"'{key}' is one positive number{', below 1' * (key == 'mean_R2')}."
                )
            self.given[key] = value
        self._names: dict[str, str] = {}
        self.locals: list[str] = []
        """The parameters that hold the slopes' own parts of their scales."""
        self._single = 0

    def next_local(self) -> str:
        """Returns the own part of one more slope that is a single number.

        Those share a vector, since a parameter for each would make a wide model far slower.
        """
        self._single += 1
        return f"{self._name('local')}[{self._single - 1}]"

    def _name(self, part: str) -> str:
        if part not in self._names:
            self._names[part] = spell(self._script.reserve(f"{self._prefix}{self.stem}_{part}"))
        return self._names[part]

    @property
    @abstractmethod
    def local_prior(self) -> str:
        """The distribution of each slope's own part of its scale."""

    @abstractmethod
    def sd(self, local: str, changes: Array) -> str:
        """Returns the prior sd of slopes with this own part, and these sds of their predictors."""

    @abstractmethod
    def _shared(self) -> Iterator[str]:
        """Yields the statements of what the slopes share."""

    def write(self) -> None:
        """Writes what the slopes share, once they and the response's sigma are all known."""
        if self._single:
            self.locals.append(name := self._name("local"))
            self._script.write(
                f"{name} ~ {self.local_prior[:-1]}, shape={self._single}, hidden=true)"
            )
        for statement in self._shared():
            self._script.write(statement)

    @property
    def _units(self) -> str:
        unit = self._script.noise.get(self._prefix)
        if not unit and self._is_standardised:
            unit = scale_text(self._script.steps[self._prefix])
        return f" * {unit}" if unit and self.given["autoscale"] else ""

    @property
    def _is_standardised(self) -> bool:
        return bool(self.given["autoscale"]) and math.isnan(
            self.given.get("scale_global", math.nan)
        )

    def _per(self, changes: Array) -> str:
        text = scale_text(changes) if self._is_standardised else "1"
        return "" if text == "1" else f" / {text}"


class Horseshoe(Shrinkage):
    """The regularised horseshoe (Piironen and Vehtari 2017)."""

    stem = "hs"
    defaults: ClassVar[Mapping[str, float]] = {
        "df": 1,
        "scale_global": math.nan,
        "df_global": 1,
        "scale_slab": math.nan,
        "df_slab": 4,
        "par_ratio": math.nan,
        "autoscale": 1,
        "main": 0,
    }

    @property
    @override
    def local_prior(self) -> str:
        return _half_t(self.given["df"], "1")

    @override
    def sd(self, local: str, changes: Array) -> str:
        if math.isnan(given := self.given["scale_slab"]):
            slab = scale_text(_SLAB_STEPS * self._script.steps[self._prefix] / changes)
        else:
            slab = label_of(given)
        spike = f"{self._name('global')} * {local}{self._per(changes)}"
        return f"1 / sqrt(1 / ({spike})^2 + 1 / ({slab}^2 * {self._name('slab')}))"

    @override
    def _shared(self) -> Iterator[str]:
        given, ratio = self.given, self.given["par_ratio"]
        scale = (
            float(np.nan_to_num(given["scale_global"], nan=1))
            if math.isnan(ratio)
            else ratio / math.sqrt(self._script.rows[self._prefix])
        )
        prior = _half_t(given["df_global"], label_of(scale) + self._units)
        yield f"{self._name('global')} ~ {prior}"
        half = label_of(given["df_slab"] / 2)
        yield f"{self._name('slab')} ~ InverseGamma({half}, {half})"


def _half_t(df: float, scale: str) -> str:
    return f"HalfCauchy({scale})" if df == 1 else f"HalfStudentT({label_of(df)}, {scale})"


class R2D2(Shrinkage):
    """A beta prior on the explained variance, which a Dirichlet shares out (Zhang et al. 2022).

    The shares are gammas over their sum, so a term can gain levels in an update.
    """

    stem = "R2D2"
    defaults: ClassVar[Mapping[str, float]] = {
        "mean_R2": 0.5,
        "prec_R2": 2,
        "cons_D2": 0.5,
        "autoscale": 1,
        "main": 0,
    }

    @property
    @override
    def local_prior(self) -> str:
        return f"Gamma({label_of(self.given['cons_D2'])}, 1)"

    @override
    def sd(self, local: str, changes: Array) -> str:
        return f"{self._name('scale')} * sqrt({local}){self._per(changes)}"

    @override
    def _shared(self) -> Iterator[str]:
        mean, precision, r2 = self.given["mean_R2"], self.given["prec_R2"], self._name("R2")
        yield f"{r2} ~ Beta({mean * precision:.15g}, {(1 - mean) * precision:.15g})"
        total = " + ".join(f"sum({each})" for each in self.locals)
        scale = f"sqrt({r2} / (1 - {r2}) / ({total})){self._units}"
        yield f"{self._name('scale')} = {scale}"


SHRINKAGES: dict[str, type[Shrinkage]] = {"horseshoe": Horseshoe, "R2D2": R2D2}
