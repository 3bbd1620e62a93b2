"""How well the sampler did."""

import numpy as np

from inference.analysis.summary import require_sendable
from inference.arrays import Array
from inference.fit import Fit
from inference.statistics.correlation import standardised, strongest_pairs
from inference.statistics.mixing import autocovariance
from schemas.results import (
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
    """By chain: how much of the energy's spread one momentum draw covers (Betancourt 2016)."""
    return np.asarray(np.square(np.diff(energy)).mean(axis=1) / energy.var(axis=1, ddof=1))


def _autocorrelation(chains: Array) -> list[float | None]:
    lags = min(LAGS + 1, chains.shape[1])
    with np.errstate(all="ignore"):
        covariance = autocovariance(chains - chains.mean(axis=1, keepdims=True), lags)
        correlation = (covariance / covariance[:, :1]).mean(axis=0)
    return correlation.tolist() if np.ptp(chains) > 0 else [None] * lags


def diagnostics(fit: Fit, query: ParametersQuery) -> Diagnostics:
    posterior, stats = fit.posterior, fit.sample_stats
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
    depth = stats.get("tree_depth")
    return Diagnostics(
        **dict(fit.verdict),
        parameters={
            name: Mixing(
                **{key: column[place] for key, column in posterior.mixing._asdict().items()},
                autocorrelation=_autocorrelation(posterior.matrix[place]),
            )
            for name, place in zip(names, chosen, strict=True)
        },
        correlations=[
            Correlation(
                parameters=(posterior.names[searched[i]], posterior.names[searched[j]]), r=r
            )
            for i, j, r in strongest_pairs(posterior.pooled[searched], PAIRS)
        ],
        correlation_matrix=matrix,
        divergences=int(stats["diverging"].sum()) if "diverging" in stats else None,
        e_bfmi=energy_bfmi(stats["energy"]).tolist()
        if "energy" in stats and stats["energy"].shape[1] > 1
        else None,
        tree_depth=None
        if depth is None
        else TreeDepth(
            mean=depth.mean(), max=depth.max(), saturated=stats["reached_max_treedepth"].sum()
        ),
    )
