"""Functions of a column whose form is first learnt from all its rows, and then frozen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Apply, GraphError, Node, constant, walk
from bayesd.inference.model.building.calls.smooths import Smooth
from bayesd.inference.model.model import Model

_HIGHEST_DEGREE = 20
_WIDEST_SPLINE = 1000


@dataclass(frozen=True)
class Basis:
    """A stateful transform of a column, such as `scale` or `bs`: learnt once, then applied."""

    learn: Callable[..., dict[str, Any]]
    """From the column and the call's other arguments to what is frozen, as JSON can hold it."""
    build: Callable[..., Node]
    """From the column's node and what is frozen, by keyword."""


def _whole_number(name: str, value: Any, least: int, most: int) -> int:
    if np.ndim(value) or not least <= value <= most or value % 1:
        raise GraphError(f"'{name}' must be a whole number from {least} to {most}.")
    return int(value)


def _require_distinct(x: Array, count: int) -> None:
    found = len(np.unique(x)) if count > 2 else 1 + int(np.ptp(x) > 0)
    if found < count:
        raise GraphError(f"this needs {count} distinct values or more, but the column has {found}.")


def _learn_center(x: Array) -> dict[str, Any]:
    return {"mean": float(x.mean())}


def _learn_scale(x: Array, center: Any = True, scale: Any = True) -> dict[str, Any]:
    """As in R, each option is true, false, or the number to use."""
    if np.ndim(center) or np.ndim(scale) or not (scale is False or scale > 0):
        raise GraphError("'center' and 'scale' are TRUE, FALSE or a number, and a scale positive.")
    mean = float(x.mean() if center is True else center)
    if scale is not True:
        return {"mean": mean, "sd": float(scale or 1)}
    _require_distinct(x, 2)
    return {"mean": mean, "sd": float(np.sqrt(np.square(x - mean).sum() / (len(x) - 1)))}


def _standardise(x: Node, mean: float, sd: float = 1) -> Node:
    return apply("/", apply("-", x, mean), sd)


def _learn_poly(x: Array, degree: Any = 1, raw: Any = 0) -> dict[str, Any]:
    """The three-term recurrence of the polynomials that are orthonormal over these rows."""
    degree = _whole_number("degree", degree, 1, _HIGHEST_DEGREE)
    if _whole_number("raw", raw, 0, 1):
        return {"first": 1, "shifts": [0] * degree, "norms": [1] * degree, "orthogonal": False}
    _require_distinct(x, degree + 1)
    first = len(x) ** -0.5
    before, current = np.zeros(len(x)), np.full(len(x), first)
    shifts, norms = [], [0.0]
    for _ in range(degree):
        shifts.append(float(x @ current**2))
        following = (x - shifts[-1]) * current - norms[-1] * before
        norms.append(float(np.linalg.norm(following)))
        before, current = current, following / norms[-1]
    return {"first": first, "shifts": shifts, "norms": norms[1:], "orthogonal": True}


def _poly(x: Node, first: float, shifts: list[float], norms: list[float], orthogonal: bool) -> Node:
    columns: list[Node] = [constant(first)]
    for degree, (shift, norm) in enumerate(zip(shifts, norms, strict=True)):
        following = apply("*", apply("-", x, shift), columns[-1])
        if orthogonal and degree:
            following = apply("-", following, apply("*", norms[degree - 1], columns[-2]))
        columns.append(apply("/", following, norm))
    return algebra.stack(columns[1:])


def _learn_spline(
    x: Array,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = 0,
    lower_bound: Any = None,
    upper_bound: Any = None,
    boundary: Any = None,
) -> dict[str, Any]:
    """As in R: `df` columns, with the inner knots at evenly spaced quantiles."""
    degree = _whole_number("degree", degree, 1, _HIGHEST_DEGREE)
    intercept = _whole_number("intercept", intercept, 0, 1)
    lower, upper = _ends(x, boundary)
    lower = lower if lower_bound is None else np.min(lower_bound)
    upper = upper if upper_bound is None else np.max(upper_bound)
    if not lower <= x.min() < x.max() <= upper:
        raise GraphError(f"the bounds must enclose the column, {x.min():g} to {x.max():g}.")
    inner = _inner_knots(x, df, knots, degree + intercept, (lower, upper))
    padded = np.pad(inner, degree + 1, constant_values=(lower, upper))
    return {"knots": padded.tolist(), "degree": degree, "skip": 1 - intercept}


def _ends(x: Array, boundary: Any) -> tuple[float, float]:
    _require_distinct(x, 2)
    if boundary is not None and (np.shape(boundary) != (2,) or not np.ptp(boundary)):
        raise GraphError("Boundary.knots are two different numbers, as in c(0, 10).")
    values = x if boundary is None else boundary
    return float(values.min()), float(values.max())


def _inner_knots(x: Array, df: Any, knots: Any, least: int, ends: tuple[float, float]) -> Array:
    """`least` is the number of columns that there are without any."""
    lower, upper = ends
    if knots is None:
        count = _whole_number("df", least if df is None else df, least, _WIDEST_SPLINE) - least
        if not len(inside := x[(lower <= x) & (x <= upper)]):
            raise GraphError(f"no row lies between {lower:g} and {upper:g}.")
        knots = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
        for end in ends:  # As in R, a knot at an end moves an eighth of the way to the next.
            if len(others := knots[knots != end]):
                knots[knots == end] += (others[np.abs(others - end).argmin()] - end) / 8
    elif df is not None:
        raise GraphError("give df or knots, not both.")
    inner = np.sort(knots, axis=None)
    if not ((lower < inner) & (inner < upper)).all() or len(inner) > _WIDEST_SPLINE:
        raise GraphError(
            f"the knots must lie strictly between {lower:g} and {upper:g}. Where many rows share "
            "an end of the range, lower df or give knots=[...]."
        )
    return inner


def _learn_natural(
    x: Array, df: Any = None, knots: Any = None, intercept: Any = 0, boundary: Any = None
) -> dict[str, Any]:
    intercept, ends = _whole_number("intercept", intercept, 0, 1), _ends(x, boundary)
    padded = np.pad(_inner_knots(x, df, knots, 1 + intercept, ends), 4, constant_values=ends)
    reach = [min(ends[0], float(x.min())), max(ends[1], float(x.max()))]
    return {"knots": padded.tolist(), "skip": 1 - intercept, "reach": reach}


@dataclass(frozen=True, eq=False)
class _NaturalSpline:
    """R's `ns`: the mixtures of cubic B-splines that do not bend at the ends, and lines beyond."""

    knots: list[float]
    skip: int
    reach: list[float]
    """The range of the knots and of the rows that they were learnt from."""

    def __call__(self, x: Array) -> Array:
        from scipy.interpolate import BSpline  # It takes 0.2 s to load, and few models need it.

        columns, ends = np.eye(len(self.knots) - 4)[:, self.skip :], [self.knots[0], self.knots[-1]]
        bends = BSpline(self.knots, columns, 3)(ends, 2)
        straight = np.linalg.qr(bends.T, mode="complete").Q[:, 2:]
        curves, inside = BSpline(self.knots, columns @ straight, 3), x.clip(ends[0], ends[1])
        return np.asarray(curves(inside) + curves(inside, 1) * (x - inside)[..., None])


def _natural(x: Node, **learnt: Any) -> Node:
    spline = _NaturalSpline(**learnt)
    return algebra.operate("computed", [x], (len(spline.knots) - 6 - spline.skip,), function=spline)


def _spline(x: Node, knots: list[float], degree: int, skip: int) -> Node:
    width = len(knots) - degree - 1 - skip
    return algebra.operate("spline", [x], (width,), knots=knots, degree=degree, skip=skip)


def outgrown(model: Model) -> set[str]:
    """Returns the texts of the frozen splines whose column reaches beyond the outer knots."""
    learnt = {
        t: v["knots"] for t, v in model.frozen.items() if isinstance(v, dict) and "knots" in v
    }
    found = set()
    for node in walk(model.nodes if model.frozen else []):
        if not isinstance(node, Apply):
            continue
        own = node.options.get("function")
        if node.operation == "spline" or isinstance(own, _NaturalSpline):
            cells = from_data(node.operands[0], model.table)
            knots, reach = (own.knots, own.reach) if own else [node.options["knots"]] * 2
            if cells.min() < reach[0] or cells.max() > reach[-1]:
                found |= {text for text, each in learnt.items() if each == knots}
        elif isinstance(own, Smooth):
            cells, (low, high) = from_data(node.operands[0], model.table), own.basis["range"]
            # A cycle keeps its length.
            if not own.basis.get("cyclic") and ((cells < low) | (cells > high)).any():
                found.add(own.text)
    return found


BASES = {
    "center": Basis(_learn_center, _standardise),
    "scale": Basis(_learn_scale, _standardise),
    "poly": Basis(_learn_poly, _poly),
    "bs": Basis(_learn_spline, _spline),
    "ns": Basis(_learn_natural, _natural),
}
