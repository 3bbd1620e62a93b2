"""A Gaussian process as a sum of waves: its spectral representation, by quadrature.

`waves(x)` are cosines and sines of fixed frequencies, and `spectrum(waves(x), length)` the sds of
their coefficients under a stationary kernel.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Apply, GraphError, Node, constant
from bayesd.inference.language.syntax import Call
from bayesd.inference.model.building.calls.call import Options, SpecialCall, coordinates
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.inference.numerics import gaps
from bayesd.inference.numerics.frequencies import quadrature
from bayesd.schemas.errors import InputError

KERNELS = {"exp_quad": math.inf, "matern52": 2.5, "matern32": 1.5, "exponential": 0.5}
"""Each as a Matérn kernel, by its smoothness."""
MOST_WAVES = {1: 250, 2: 400}
"""By the number of columns."""
# In half-widths of the data: how far from their centre a row may lie.
_REACH = 1.5
# The first guess, in widths that the data take up: the longest length scale, and the top frequency.
_FIRST_LONGEST, _FIRST_TOP = {1: 6, 2: 2.5}, {1: 45, 2: 16}
# Clusters count as taking up at least this share of what is left when their gaps are closed.
_LEAST_OCCUPIED = 1 / 6
# Of the reach's diagonal. Only its far corners lie further apart, and each wave costs much there.
_SERVED = {1: 1, 2: 0.85}
# No sd is less than this, so that a precision stays finite.
_LEAST_SD = 1e-6


@dataclass(frozen=True, eq=False)
class Waves:
    """The waves on a box, as the function of a `computed` node."""

    text: str
    """Its key among the frozen values."""
    box: Mapping[str, Any]
    """`centre` and `unit` turn data into coordinates. In those, rows may lie within `reach`. The
    waves serve length scales up to `longest`, and frequencies up to `top`, which a later fit may
    not take below `least`. Along each column the intervals `kept` reach `margin` beyond the rows,
    and the gaps between those are closed."""

    @cached_property
    def span(self) -> float:
        """The greatest distance between two places."""
        return math.hypot(*(np.diff(kept).sum() for kept in self.box["kept"]))

    @property
    def has_gaps(self) -> bool:
        """Whether any are closed."""
        return bool(self.box["margin"] < 2 * max(self.box["reach"]))

    @cached_property
    def _quadrature(self) -> tuple[Array, Array]:
        count, box = len(self.box["reach"]), self.box
        span = _SERVED[count] * self.span
        return quadrature(count, span, box["longest"], box["top"], MOST_WAVES[count] // 2)

    @cached_property
    def frequencies(self) -> Array:
        """The norm of each wave's angular frequency, in rising order."""
        return np.asarray(np.linalg.norm(self._quadrature[0], axis=1).repeat(2))

    def places(self, x: Array) -> Array:
        """Returns the coordinates of points, with the gaps closed."""
        columns = np.moveaxis(_coordinates(self.box, x), -1, 0)
        pairs = zip(columns, self.box["kept"], strict=True)
        return np.stack([gaps.closed(own, np.array(kept)) for own, kept in pairs], axis=-1)

    def suits(self, x: Array) -> bool:
        """Whether these points can be fitted: they are within reach, and in no closed gap."""
        pairs = zip(_coordinates(self.box, x).T, self.box["kept"], strict=True)
        inner = np.array([1, -1]) * self.box["margin"] / 2
        return self.holds(x) and not (
            self.has_gaps
            and any(
                (np.digitize(own, (kept + inner).ravel()) % 2 == 0).any() for own, kept in pairs
            )
        )

    def holds(self, x: Array) -> bool:
        """Whether all these points are within reach."""
        distances = np.abs(_coordinates(self.box, x))
        return not (distances > np.multiply(self.box["reach"], 1 + 1e-9)).any()

    def __call__(self, x: Array) -> Array:
        """Returns the waves at points whose coordinates are along the last axis.

        Raises `InputError` for a point that is out of reach.
        """
        if not self.holds(x):
            reach = np.multiply(self.box["reach"], self.box["unit"])
            pairs = zip(self.box["centre"] - reach, self.box["centre"] + reach, strict=True)
            raise InputError(
                f"The process on {self.text} is approximated only from "
                f"{', and from '.join(f'{low:g} to {high:g}' for low, high in pairs)}. To go "
                "further, fit it again with a larger c, in half-widths of the data.",
                ("data",),
            )
        frequencies, volumes = self._quadrature
        turns = np.exp(1j * (self.places(x) @ frequencies.T))
        turns *= np.sqrt(volumes / (2 * np.pi) ** frequencies.shape[1])
        return np.asarray(np.ascontiguousarray(turns).view(float))


def _coordinates(box: Mapping[str, Any], x: Array) -> Array:
    return np.asarray((x - box["centre"]) / box["unit"])


def with_margin(box: Mapping[str, Any], x: Array, margin: float) -> dict[str, Any]:
    """Returns a box that is closed up beyond a margin around these points, if that halves it."""
    reach = box["reach"]
    kept = [gaps.stretches(own, margin).tolist() for own in _coordinates(box, x).T]
    closed = {**box, "margin": margin, "kept": kept}
    if Waves("", closed).span < math.hypot(*reach):
        return closed
    return {**box, "margin": 2 * max(reach), "kept": [[[-own, own]] for own in reach]}


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Apply):
    """The sds of the waves' coefficients, with what they came from, for checking their number."""

    waves: Node = field(kw_only=True)
    length: Node = field(kw_only=True)
    sigma: Node = field(kw_only=True)
    smoothness: float = field(kw_only=True)


def waves_of(node: Node) -> Waves | None:
    """Returns the function of a node that `waves` has made; None for any other."""
    function = node.options.get("function") if isinstance(node, Apply) else None
    return function if isinstance(function, Waves) else None


def diameter(x: Array) -> float:
    """Returns the greatest distance between points in one or two dimensions, within 0.01%."""
    angles = np.linspace(0, np.pi, 128 if x.shape[1] > 1 else 1, endpoint=False)
    return float(max(np.ptp(x @ [np.cos(a), np.sin(a)][: x.shape[1]]) for a in angles))


def _waves(translator: IndexContext, call: Call) -> Node:
    scope, text = translator.scope, translator.source.quote(call)
    if text not in scope.bases:
        x = coordinates(translator, call, len(MOST_WAVES))
        box, cells = scope.frozen.get(text), scope.cells(x)
        if not (box and Waves(text, box).suits(cells)):
            options = Options.of(translator, call, "k", "c", "scale")
            box = scope.frozen[text] = _first_box(cells, options, box["unit"] if box else None)
        waves = Waves(text, box)
        scope.bases[text] = algebra.operate(
            "computed", [x], waves.frequencies.shape, function=waves
        )
    return scope.bases[text]


def _first_box(x: Array, options: Options, unit: float | None) -> dict[str, Any]:
    """As in brms, distances are in diameters of the data. Further rows keep that `unit`."""
    low, high, dimension = x.min(axis=0), x.max(axis=0), x.shape[1]
    if (low == high).any():
        raise GraphError("a column of this process is the same in every row.")
    across = diameter(x)
    unit = unit or (across if options.flag("scale", default=True) else 1)
    reach = max(_REACH, *options.numbers("c", 0)) * (high - low) / (2 * unit)
    box = {"centre": ((low + high) / 2).tolist(), "unit": unit, "reach": reach.tolist()}
    occupied = gaps.occupied_share(x) * across / unit
    box = with_margin(box, x, occupied if occupied < across / unit else math.inf)
    # A user's k is the least number of half cycles along the widest column's reach.
    least = max(options.numbers("k", 0)) * np.pi / (2 * reach.max())
    span = min(Waves("", box).span, _REACH * across / unit)
    top = max(_FIRST_TOP[dimension] / max(occupied, _LEAST_OCCUPIED * span), least)
    longest = _FIRST_LONGEST[dimension] * occupied
    return box | {"longest": longest, "top": float(top), "least": float(least)}


def _spectrum(translator: IndexContext, call: Call) -> Node:
    nodes = [translator.node(argument) for argument in call.arguments]
    if len(nodes) != 2 or not (waves := waves_of(nodes[0])) or nodes[1].rows or nodes[1].rank > 1:
        raise GraphError('write spectrum(waves(x), length, sigma=1, cov="exp_quad").')
    options = Options.of(translator, call, "sigma", "cov")
    nu = KERNELS[options.choice("cov", KERNELS)]
    sigma = translator.node(options.given["sigma"]) if "sigma" in options.given else constant(1)
    half, length = len(waves.box["reach"]) / 2, nodes[1]
    own, height = (algebra.append_axis(each) if each.rank else each for each in (length, sigma))
    squares = apply("*", apply("square", own), constant(waves.frequencies**2 / 2))
    fall, log_height = squares, half * math.log(2 * math.pi)
    if math.isfinite(nu):
        fall = apply("*", nu + half, apply("log1p", apply("/", squares, nu)))
        log_height += special.gammaln(nu + half) - special.gammaln(nu) - half * math.log(nu)
    log_peak = apply("+", log_height, apply("*", 2 * half, apply("log", own)))
    shares = apply("+", apply("exp", apply("*", fall, -0.5)), _LEAST_SD)
    sds = apply("*", apply("*", height, apply("exp", apply("*", log_peak, 0.5))), shares)
    if not isinstance(sds, Apply):
        return sds
    return Spectrum(**vars(sds), waves=nodes[0], length=length, sigma=sigma, smoothness=nu)


WAVES, SPECTRUM = SpecialCall("waves", _waves), SpecialCall("spectrum", _spectrum)
