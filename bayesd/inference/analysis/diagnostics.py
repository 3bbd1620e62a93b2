"""How well the sampler did."""

from collections.abc import Mapping

import numpy as np

from bayesd.inference.analysis.blockwise import by_element
from bayesd.inference.analysis.documents import require_sendable
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.arrays import Array
from bayesd.inference.statistics.correlation import standardised, strongest_pairs
from bayesd.inference.statistics.mixing import autocovariance
from bayesd.schemas.results import (
    Correlation,
    CorrelationMatrix,
    Diagnostics,
    Mixing,
    ParametersQuery,
    TreeDepth,
)

LAGS = 20
PAIRS = 10
# All pairs cost the square of this.
MOST_SEARCHED = 3000


def energy_bfmi(energy: Array) -> Array:
    """Returns the E-BFMI of each chain, from energies with the axes (chains, draws).

    It is how much of the energy's spread one momentum draw covers (Betancourt 2016).
    """
    return np.asarray(np.square(np.diff(energy)).mean(axis=1) / energy.var(axis=1, ddof=1))


def _autocorrelation(draws: Array, chains: int) -> Array:
    by_chain = draws.reshape(len(draws), chains, draws.shape[1] // chains)
    lags = min(LAGS + 1, by_chain.shape[2])
    covariance = autocovariance(by_chain - by_chain.mean(axis=2, keepdims=True), lags)
    correlation = (covariance / covariance[..., :1]).mean(axis=1)
    return np.where(np.ptp(draws, axis=1, keepdims=True) > 0, correlation, np.nan)


def diagnostics(view: FitView, query: ParametersQuery) -> Diagnostics:
    """Returns the sampler's verdict, each parameter's mixing, and the strongest correlations."""
    posterior, stats = view.posterior, view.sample_stats
    chosen = posterior.select(query.vars)
    names = [posterior.names[place] for place in chosen]
    matrix = None
    if query.vars:
        require_sendable(len(chosen) ** 2, "Name fewer parameters in vars.")
        unit = standardised(posterior.pooled[chosen])
        matrix = CorrelationMatrix(parameters=names, matrix=np.clip(unit @ unit.T, -1, 1).tolist())
    # Large vectors of group effects come last, so that they are what a long search leaves out.
    sizes = [q.size for q in posterior.quantities for _ in range(q.size)]
    searched = sorted(chosen, key=sizes.__getitem__)[:MOST_SEARCHED]
    lagged = by_element(posterior, chosen, lambda own: _autocorrelation(own, posterior.chains))
    has_energies = "energy" in stats and stats["energy"].shape[1] > 1
    return Diagnostics(
        **dict(view.sampler_verdict),
        parameters={
            name: Mixing(
                **{key: column[place] for key, column in posterior.mixing._asdict().items()},
                autocorrelation=own,
            )
            for name, place, own in zip(names, chosen, lagged.tolist(), strict=True)
        },
        correlations=[
            Correlation(
                parameters=(posterior.names[searched[i]], posterior.names[searched[j]]), r=r
            )
            for i, j, r in strongest_pairs(posterior.pooled[searched], PAIRS)
        ],
        correlation_matrix=matrix,
        divergences=int(stats["diverging"].sum()) if "diverging" in stats else None,
        e_bfmi=energy_bfmi(stats["energy"]).tolist() if has_energies else None,
        tree_depth=_tree_depth(stats) if "tree_depth" in stats else None,
    )


def _tree_depth(stats: Mapping[str, Array]) -> TreeDepth:
    depth, saturated = stats["tree_depth"], stats["reached_max_treedepth"]
    return TreeDepth(mean=depth.mean(), max=depth.max(), saturated=saturated.sum())
