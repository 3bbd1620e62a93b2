"""A log density over a vector of coordinates: all that a general sampler sees of a model."""

from collections.abc import Collection, Mapping
from copy import copy
from functools import cached_property
from typing import ClassVar, Self, override

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array, Values, or_impossible
from bayesd.inference.effort import spend
from bayesd.inference.graph import algebra
from bayesd.inference.graph.back_ends import ScalarProgram
from bayesd.inference.graph.compaction import thinned
from bayesd.inference.graph.cost import cost_of
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.model.coordinates import FULLY, POINT, NonCentring, Space, can_be_non_centred
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import element_names
from bayesd.inference.model.prior import draw_prior
from bayesd.schemas.errors import FitError, InputError, did_you_mean

# Points in one call of the evaluator, so that their own arrays stay small.
_BATCH_ENTRIES = 2**20
_BATCH_POINTS = 2048
# However costly they are, as each batch has to read every row.
_LEAST_POINTS = 128
_SKETCHED_ROWS = 128


class Declined(Exception):
    """A route cannot be trusted with this model. The reason completes "..., but"."""


class Target:
    """An unnormalised log density over the coordinates of a space, with its log Jacobian.

    By default it is the model's whole posterior. A `log_density` that is given may depend only on
    the variables of `space`. Subclasses integrate the other variables out, and draw them in
    `weigh`.
    """

    is_graph: ClassVar[bool] = True
    """Whether `node` is its whole log density, so that it can be compiled."""

    def __init__(
        self, model: Model, space: Space | None = None, log_density: Node | None = None
    ) -> None:
        self.model = model
        self.space = space or Space(model.variables.values(), model.table)
        self.log_density = log_density or model.log_joint
        """Of the variables themselves, and not of their coordinates."""
        [joint] = self.space.of_point([self.log_density])
        self.node = algebra.apply("+", joint, self.space.log_jacobian)

    @property
    def dimension(self) -> int:
        """How many coordinates a point has."""
        return self.space.dimension

    @property
    def hidden(self) -> int:
        """How many more entries `weigh` draws, given a point."""
        return 0

    @property
    def exact(self) -> bool:
        """Whether a point's weight is its density, whatever is drawn with it."""
        return True

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that the density at one point takes."""
        return self._cost

    @cached_property
    def _cost(self) -> float:
        return cost_of(self.node)

    @property
    def batch(self) -> int:
        """How many points to evaluate at once."""
        by_time = max(_LEAST_POINTS, int(costs.BATCH / (1 + self.cost)))
        by_memory = _BATCH_ENTRIES // (1 + self.dimension + self.hidden)
        return max(8, min(_BATCH_POINTS, by_time, by_memory))

    @cached_property
    def _program(self) -> ScalarProgram:
        return ScalarProgram(self.node, self.model.table)

    def _log_density(self, points: Array) -> Array:
        return self._program({POINT: points})

    def __call__(self, points: Array) -> Array:
        """Returns the log density at points of shape (count, dimension); -inf where undefined."""
        spend(costs.EVALUATION_CALL + len(points) * self.cost)
        density, step = np.empty(len(points)), self.batch
        for start in range(0, len(points), step):
            density[start : start + step] = self._log_density(points[start : start + step])
        return or_impossible(density)

    def weigh(self, points: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:  # noqa: ARG002
        """Returns each point's log density, and a draw of the variables that were integrated out.

        Unless the target is `exact`, that density is a random estimate that goes with the draw.
        Either way, less a proposal's log density it is a valid log importance weight.
        """
        return self(points), {}

    def draw_hidden(self, values: Values, rng: np.random.Generator) -> dict[str, Array]:  # noqa: ARG002
        """Draws the variables that the graph itself sums out, given draws of the others."""
        return {}

    def longer_tailed(self) -> Self | None:
        """The same target, with `weigh` drawing further into the tails; None if it cannot."""
        return None

    def verify(self, points: Array, drawn: Mapping[str, Array]) -> None:
        """Raises `Declined` if these draws show that a shortcut of the target's was not safe."""

    def sketch(self) -> "Target":
        """Returns a cheap approximation, from a few of the rows, to rank starting points by."""
        likeness = copy(self)
        likeness.node = thinned(self.node, _SKETCHED_ROWS)
        for cached in ("_cost", "_program"):
            vars(likeness).pop(cached, None)
        return likeness

    def prior_points(self, count: int, rng: np.random.Generator) -> Array:
        """Returns draws of the prior, as points of shape (count, dimension)."""
        return self.space.unconstrain(
            draw_prior(self.space.variables.values(), self.model.table, count, rng)
        )

    def middle(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Returns a point in the middle of the prior, and a scale for starts in each coordinate."""
        if not self.dimension:
            return np.zeros(0), np.zeros(0)
        with np.errstate(all="ignore"):
            low, middle, high = np.sort(np.nan_to_num(self.prior_points(33, rng)), axis=0)[8::8][:3]
            # The middle of a very vague prior says nothing, and may be absurd.
            size = np.maximum(1, ~self.space.bounded * np.abs(middle) / 10)
            vague = ~((high - low < 20 * size) & (np.abs(middle) < 1e100))
        return np.where(vague, 0, middle), np.where(vague, 1, np.clip(high - low, 1e-300, 1))

    def starts(
        self, count: int, rng: np.random.Generator, init: Mapping[str, Array] | None = None
    ) -> Array:
        """Returns scattered starting points of finite density, of shape (count, dimension).

        They lie near the prior's middle or, failing that, further out or near zero. Entries that
        `init` gives are set to it. Some repeat if too few are found. Raises `FitError` if none is.
        """
        middle, spread = self.middle(rng)
        found = np.empty((0, self.dimension))
        for attempt in range(60):
            if attempt % 3 == 2:
                points = self.prior_points(4 * count, rng)
            else:
                reach = spread * 2.0 ** (
                    attempt // 3 * rng.random((4 * count if attempt else count, 1))
                )
                points = middle + reach * rng.uniform(-1, 1, reach.shape)
                if attempt > 3 and attempt % 3 == 1:
                    # A predictor far from zero saturates a link, unless its slope is tiny.
                    points *= 2.0 ** (-2 * attempt * rng.random((len(points), 1)))
                if self.space.discrete.any():
                    points = np.where(
                        self.space.discrete, self.prior_points(len(points), rng), points
                    )
            points = self._with_init(points, init) if init else points
            found = np.concatenate([found, points[np.isfinite(self(points))]])
            if len(found) >= count:
                return found[:count]
        if len(found):
            return np.resize(found, (count, self.dimension))
        place = "at the values in 'init'" if init else "at every starting point that was tried"
        raise FitError(
            f"The model's density is zero or undefined {place}. Check that the priors keep each "
            "scale positive and each probability between 0 and 1, or give 'init' values that fit."
        )

    def _with_init(self, points: Array, init: Mapping[str, Array]) -> Array:
        values = self.space.constrain(points)
        for name in init.keys() & values.keys():
            values[name] = np.where(np.isnan(init[name]), values[name], init[name])
        return self.space.unconstrain(values)


class Marginal(Target):
    """A target's density alone, with nothing drawn beside it."""

    is_graph = False

    def __init__(self, target: Target) -> None:
        self.model, self.space, self._target = target.model, target.space, target

    @property
    @override
    def cost(self) -> float:
        return self._target.cost

    @override
    def _log_density(self, points: Array) -> Array:
        return self._target(points)


class Slice(Target):
    """A target in some variables that have no parents, with the others held at a point."""

    is_graph = False

    def __init__(self, target: Target, names: Collection[str], point: Array) -> None:
        self.model, self._target, self._point = target.model, target, point
        self.space = Space([target.space.variables[name] for name in names], self.model.table)
        self.places = np.r_[tuple(target.space.slices[name] for name in names)]
        """Of its coordinates among the target's."""

    @property
    @override
    def cost(self) -> float:
        return self._target.cost

    @override
    def sketch(self) -> Target:
        return self

    @override
    def _log_density(self, points: Array) -> Array:
        whole = np.tile(self._point, (len(points), 1))
        whole[:, self.places] = points
        return self._target(whole)


def non_centred_target(
    model: Model, how: Mapping[str, tuple[Array, Array]] | None = None
) -> Target:
    """Returns the whole posterior, with its group effects non-centred by a degree and an offset.

    By default they are fully non-centred, so that the density has a mode.
    """
    grouped = [v.name for v in model.variables.values() if can_be_non_centred(v)]
    nodes = {n: NonCentring(*map(constant, how[n])) if how else FULLY for n in grouped}
    return Target(model, Space(model.variables.values(), model.table, nodes))


def initial_values(model: Model, init: Mapping[str, object] | None) -> dict[str, Array]:
    """Returns the request's `init` as an array for each variable named; NaN where it is silent.

    Raises `InputError` for an unknown name or a wrong shape.
    """
    values: dict[str, Array] = {}
    if not init:
        return values
    places: dict[str, tuple[str, int | None]] = {name: (name, None) for name in model.variables}
    for name, variable in model.variables.items():
        places |= {e: (name, place) for place, e in enumerate(element_names(name, variable.node))}
    for key, given in init.items():
        loc = ("sampling", "init", key)
        if key not in places:
            raise InputError(
                f"The model has no parameter '{key}'.{did_you_mean(key, model.variables)}", loc
            )
        name, place = places[key]
        value = values.setdefault(name, np.full(model.variables[name].node.shape, np.nan))
        try:
            (value if place is None else value.reshape(-1)[place : place + 1])[...] = given
        except ValueError:
            shape = list(value.shape) if place is None else []
            raise InputError(
                f"The starting value of '{key}' must be a number or of shape {shape}.", loc
            ) from None
    return values
