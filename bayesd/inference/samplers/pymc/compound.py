"""PyMC's compound steps, for models with discrete parameters: NUTS for the rest, in turn."""

import logging
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesd.inference.arrays import Array
from bayesd.inference.model.model import Variable
from bayesd.inference.model.target import Target
from bayesd.inference.run import Run
from bayesd.inference.samplers.pymc.compilation import POINT_NAME, with_data
from bayesd.inference.samplers.pymc.translation import Tensor, Translation
from bayesd.inference.samplers.tuning import Tuning
from bayesd.inference.structure.enumeration import finite_range

_STATS = (
    "diverging",
    "energy",
    "tree_depth",
    "reached_max_treedepth",
    "n_steps",
    "step_size",
    "lp",
)
_MOST_CATEGORIES = 1000


def _range_of(variable: Variable) -> tuple[int, int] | None:
    values = finite_range(variable)
    few = values and 1 < values.stop - values.start <= _MOST_CATEGORIES
    return (values[0], values[-1]) if values and few else None


def _stand_in(name: str, size: int, ends: tuple[int, int] | None) -> Tensor:
    """A uniform variable, for PyMC to pick a fitting step. The true prior is in the potential."""
    if ends is None:
        return pm.DiscreteUniform(name, -(2**52), 2**52, shape=size)
    count = ends[1] - ends[0] + 1
    if count == 2:
        return ends[0] + pm.Bernoulli(name, 0.5, shape=size)
    return ends[0] + pm.Categorical(name, np.full(count, 1 / count), shape=size)


def draw(
    run: Run, target: Target, starts: Array, tuning: Tuning, stage: str
) -> tuple[Array, dict[str, Array]]:
    """Runs compound steps, and returns points of shape (chains, draws, dimension) and statistics.

    The statistics are those of NUTS, so there are none if every parameter is discrete.
    """
    run.monitor.report("compiling", 0)
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    space = target.space
    # For each of PyMC's variables: its coordinates, and what is added to its values.
    blocks: dict[str, tuple[Array, int]] = {}
    with pm.Model():
        point = pt.zeros(target.dimension)
        if len(free := np.flatnonzero(~space.discrete)):
            point = point[free].set(pm.Flat(POINT_NAME, shape=len(free)))
            blocks[POINT_NAME] = (free, 0)
        for number, (name, variable) in enumerate(space.variables.items()):
            if variable.discrete:
                own, ends = np.arange(target.dimension)[space.slices[name]], _range_of(variable)
                point = point[own].set(_stand_in(f"discrete_{number}", len(own), ends))
                blocks[f"discrete_{number}"] = (own, ends[0] if ends else 0)
        pm.Potential("density", with_data(Translation(target.node, run.model.table), point)[0])
        length = tuning.tune + tuning.draws

        def report(draw: Any, **_: Any) -> None:
            run.monitor.report(stage, (draw.chain * length + draw.draw_idx) / (run.chains * length))

        sampled = pm.sample(
            tuning.draws,
            tune=tuning.tune,
            chains=run.chains,
            cores=1,  # A worker's child may not have children of its own.
            initvals=[
                {n: start[own] - shift for n, (own, shift) in blocks.items()}
                for start in starts[: run.chains]
            ],
            random_seed=int(run.rng.integers(2**62)),
            nuts_sampler="pymc",
            callback=report,
            progressbar=False,
            compute_convergence_checks=False,
            **({"target_accept": tuning.target_accept} if len(free) else {}),
        )
    points = np.empty((run.chains, tuning.draws, target.dimension))
    for name, (own, shift) in blocks.items():
        points[..., own] = sampled.posterior[name].values + shift
    return points, {name: sampled.sample_stats[name].values for name in _STATS if len(free)}
