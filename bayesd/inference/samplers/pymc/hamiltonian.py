"""One run of nutpie's No-U-Turn sampler."""

from dataclasses import replace
from typing import Any

import numpy as np
import nutpie
import pyarrow

from bayesd.inference.arrays import Array
from bayesd.inference.model.target import Target
from bayesd.inference.parallel import cores
from bayesd.inference.run import Run
from bayesd.inference.samplers.pymc.compilation import POINT_NAME, compiled_model
from bayesd.inference.samplers.tuning import Tuning
from bayesd.schemas.errors import FitError

# From nutpie's names to ArviZ's.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
    "logp": "lp",
}


def draw(
    run: Run, target: Target, starts: Array, tuning: Tuning, stage: str
) -> tuple[Array, dict[str, Array]]:
    """Runs NUTS, and returns points of shape (chains, draws, dimension) and their statistics.

    Progress is reported under `stage`. Raises `FitError` if the density or its gradient is
    undefined.
    """
    compiled = compiled_model(target, lambda: run.monitor.report("compiling", 0))
    # nutpie asks for a start by a seed of its own, which follows from ours and from the chain.
    compiled = replace(compiled, initial_point_func=lambda seed: starts[seed % len(starts)].copy())
    done = [0.0]

    def note_progress(chains: list[Any]) -> None:
        done[0] = sum(c.finished_draws for c in chains) / sum(c.total_draws for c in chains)

    sampler = nutpie.sample(
        compiled,
        draws=tuning.draws,
        tune=max(tuning.tune, 1),
        chains=run.chains,
        cores=min(run.chains, cores()),
        seed=int(run.rng.integers(1, 2**62)),
        target_accept=tuning.target_accept,
        adaptation=tuning.adaptation,
        save_warmup=False,
        progress_bar=False,
        progress_callback=note_progress,
        progress_rate=250,
        blocking=False,
        return_raw_trace=True,
    )
    try:
        while True:
            run.monitor.report(stage, done[0])
            try:
                draws, stats = sampler.wait(timeout=0.1).get_arrow_trace()
                break
            except TimeoutError:
                continue
    except RuntimeError as error:
        raise FitError(
            "NUTS could not go on, as the density or its gradient is undefined. Check that "
            "the priors keep each scale positive, or try the method 'metropolis'."
        ) from error
    except BaseException:
        sampler.cancel()
        raise

    def column(batches: list[Any], name: str) -> Array:
        return np.stack([_to_numpy(batch.column(name))[-tuning.draws :] for batch in batches])

    points = column(draws, POINT_NAME).reshape(run.chains, tuning.draws, -1)
    return points, {ours: column(stats, theirs) for theirs, ours in _STATS.items()}


def _to_numpy(column: Any) -> Array:
    array = pyarrow.array(column)
    if pyarrow.types.is_nested(array.type):
        return np.asarray(array.flatten().to_numpy().reshape(len(array), -1))
    return np.asarray(array.to_numpy(zero_copy_only=False))
