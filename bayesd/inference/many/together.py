"""Samples small regressions of one form by one compiled density.

What makes a small fit slow is finding its route and its mode. Here the modes of all parts are found
in one climb. Each part is then sampled and checked on its own, or else left to be fitted alone.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt, declining
from bayesd.inference.engine import Start
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.forms import Form
from bayesd.inference.graph.nodes import Across, Node, Place, walk_rows
from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.model import Model
from bayesd.inference.model.rebinding import OpenDensity, counted_likelihood
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.model.time.history import is_carried
from bayesd.inference.optimise.newton import Mode, Smooth, climb_each
from bayesd.inference.parallel import array_work
from bayesd.inference.preparation import Task
from bayesd.inference.run import Run, Trace
from bayesd.inference.structure.concavity import (
    arguments_of,
    coefficients_in,
    is_plain_regression,
    may_explain_away,
)

# With more of these, a part's own route is quicker; and with fewer parts, compiling does not pay.
_MOST_DIMENSIONS, _MOST_ROWS, _FEWEST_PARTS = 16, 2048, 4
_PRIOR_DRAWS = 256


@dataclass(frozen=True)
class _Member:
    """A part's log posterior, and its log prior with and without the Jacobian."""

    number: int
    task: Task
    model: Model
    space: Space
    nodes: list[Node]
    form: Form


def starts(prepared: Sequence[tuple[Task, Model]]) -> list[Start]:
    """Returns each part's start for `engine.fit`, with a shared sampler where one applies."""
    found = [Start(model) for _, model in prepared]
    alike: dict[Hashable, list[_Member]] = defaultdict(list)
    with array_work():
        for member in _members(prepared) if len(prepared) >= _FEWEST_PARTS else ():
            octaves = [(own.rows - 1).bit_length() for own in member.model.observations.values()]
            alike[member.form.structure, *octaves].append(member)
        for members in (own for own in alike.values() if len(own) >= _FEWEST_PARTS):
            if is_plain_regression(members[0].model, members[0].task.recipe.defaults):
                sample = partial(_sample, coefficients_in(arguments_of(members[0].model)))
                with suppress(Declined), declining():
                    for member, target, mode in _climbed(members):
                        found[member.number] = Start(member.model, partial(sample, target, mode))
    return found


def may_apply(task: Task, model: Model) -> bool:
    """Whether a part is small and simple enough to be looked at more closely."""
    variables = model.variables.values()
    return (
        task.recipe.sampling.method == "auto"
        and 0 < model.rows <= _MOST_ROWS
        and 0 < sum(own.node.size for own in variables) <= _MOST_DIMENSIONS
        and not any(own.parents or own.discrete for own in variables)
        and not (model.table.time and any(map(is_carried, walk_rows(model.nodes))))
    )


def _members(prepared: Sequence[tuple[Task, Model]]) -> Iterator[_Member]:
    for number, (task, model) in enumerate(prepared):
        if may_apply(task, model):
            space = Space(model.variables.values(), model.table)
            prior, likelihood = space.of_point([model.log_prior(), counted_likelihood(model)])
            free = apply("+", prior, space.log_jacobian)
            nodes = [apply("+", free, likelihood), free, prior]
            form = Form(nodes, model.table)
            if not any(_is_unpaddable(node) for node, _ in form.places):
                yield _Member(number, task, model, space, nodes, form)


def _is_unpaddable(node: Node) -> bool:
    return isinstance(node, Across) and node.varies and node.counts is None


class _Bound(Target):
    """The shared density, on one part's data."""

    is_graph = False

    def __init__(self, member: _Member, density: OpenDensity, data: Array) -> None:
        self.model, self.space = member.model, member.space
        self.values = partial(density.values, data=data)

    @property
    @override
    def cost(self) -> float:
        return 0  # Other parts keep the other cores busy, so no threads are wanted.

    @property
    @override
    def batch(self) -> int:
        return 2**14

    @override
    def _log_density(self, points: Array) -> Array:
        return self.values(points)[0]


def _climbed(members: Sequence[_Member]) -> Iterator[tuple[_Member, _Bound, Mode]]:
    """The members whose climbs have settled. Inputs in which they differ are left open."""
    first, inputs, opened = members[0], {}, {}
    each = zip(*(member.form.inputs.values() for member in members), strict=True)
    for place, cells in zip(first.form.inputs, each, strict=True):
        stacked = _padded(place, cells)
        inputs[place] = stacked[0]
        if (stacked != stacked[0]).any():
            opened[place] = stacked.reshape(len(members), -1)
    data = np.hstack([np.zeros((len(members), 0)), *opened.values()])
    dimension = first.space.dimension
    density = OpenDensity(first.nodes, first.model.table, dimension, inputs, opened)
    modes = climb_each(
        lambda active: Smooth(partial(density.with_gradient, data=data[active])),
        np.zeros((len(members), dimension)),
    )
    for member, own, mode in zip(members, data, modes, strict=True):
        if mode.settled:
            yield member, _Bound(member, density, own), mode


def _padded(place: Place, cells: Sequence[Array]) -> Array:
    """One input of all members. Shorter ones repeat their last row, with a count of 0."""
    if len(lengths := {*map(len, cells)}) == 1:
        return np.array(cells)
    rows = np.arange(2 ** (max(lengths) - 1).bit_length())  # Few lengths, so little to compile.
    stacked = np.array([own.take(rows, axis=0, mode="clip") for own in cells])
    is_count = place[0].varies
    return stacked * (rows < np.array([*map(len, cells)])[:, None]) if is_count else stacked


def _prior_pull(coefficients: set[str], target: _Bound, mode: Mode, run: Run) -> float:
    """As a trace's. Raises `Declined` if the priors may make a second mode."""
    centre, is_scale = mode.point.copy(), np.ones(len(mode.point), dtype=bool)
    for name in coefficients:
        place, variable = target.space.slices[name], target.model.variables[name]
        [location] = (own.node for own in variable.prior.inputs() if own.name == "mu")
        cells = from_data(location, target.model.table)[0]
        centre[place], is_scale[place] = np.broadcast_to(cells, variable.node.shape).ravel(), False
        if variable.ordered:  # Its coordinates are not its values, so the shortfall is unknown.
            centre[place] = np.nan
    nearby = mode.point + run.rng.standard_normal((_PRIOR_DRAWS - 2, len(centre))) @ mode.factor.T
    priors = np.array(target.values(np.vstack([centre, mode.point, nearby]))[1:])
    pull = float(np.fmin(priors[:, 2:].std(axis=1).max(), np.inf))
    if coefficients and is_scale.any():
        variance = np.square(mode.factor[is_scale]).sum(axis=1).max()
        if may_explain_away(pull, priors[1, 0] - priors[1, 1], variance):
            raise Declined("its priors are strong enough to make a second mode")
    return pull


def _sample(coefficients: set[str], target: _Bound, mode: Mode, run: Run) -> Trace | None:
    from bayesd.inference.samplers import independence  # It loads numba.

    try:
        with declining():
            pull = _prior_pull(coefficients, target, mode, run)
            trace = independence.sample_at_once(Attempt.by_name(run), target, mode)
    except Declined as reason:
        run.plan.declined("together", str(reason))
        return None
    trace.prior_pull = pull
    shared = "One compiled density served this part and others of its form."
    run.plan.taken("together", f"{shared} {trace.account}", **trace.figures)
    return trace
