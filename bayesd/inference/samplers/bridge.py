"""Bridge sampling (Meng and Wong 1996): a density's normalising constant, from draws of it."""

import numpy as np
from scipy import optimize, special

from bayesd.inference.arrays import Array
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.run import Run
from bayesd.inference.samplers.adaptive_importance import Weighted, improved
from bayesd.inference.samplers.proposals import Proposal
from bayesd.inference.statistics.mixing import ess_of_mean
from bayesd.schemas.methods import LogEvidence

_MOST_DRAWS = 20_000
_MOST_DIMENSIONS = 3000
_MOST_SPLIT_DIMENSIONS = 10


def normal_like(points: Array) -> Proposal:
    """Returns a nearly normal proposal with the points' mean and covariance.

    Correlations are shrunk as far as they are noise. Raises `Declined` if a coordinate does not
    vary.
    """
    count, dimension = points.shape
    centre, sds = points.mean(axis=0), points.std(axis=0)
    if not (np.isfinite(sds) & (sds > 0)).all():
        raise Declined("some parameter's draws do not vary")
    standard = (points - centre) / sds
    correlation = standard.T @ standard / count
    off = correlation[~np.eye(dimension, dtype=bool)]
    # Schäfer and Strimmer (2005), with the variance that a normal sample's correlation has.
    noise = np.square(1 - off**2).sum() / count / max(np.square(off).sum(), 1e-300)
    shrinkage = np.clip(noise if count < 20 * dimension else 0, 1e-12, 1)
    factor = np.linalg.cholesky((1 - shrinkage) * correlation + shrinkage * np.eye(dimension))
    return Proposal(np.ones(1), centre[None], (sds[:, None] * factor)[None], 8 + 4 * dimension)


def covering(points: Array) -> Proposal:
    """Returns a proposal that follows the points, and in few dimensions their skew and clusters."""
    proposal = normal_like(points)
    for _ in range(2 if points.shape[1] <= _MOST_SPLIT_DIMENSIONS else 0):
        proposal = improved(proposal, Weighted(points, np.zeros(len(points))), richer=True)
    return proposal


def log_marginal_likelihood(run: Run, target: Target, chains: Array) -> LogEvidence:
    """Estimates the log of a target's normalising constant, with its Monte Carlo error.

    `chains` are draws of the target, of shape (chains, draws, dimension). The first half of each
    chain fits the proposal. Raises `Declined` if there are too many dimensions, or if the draws do
    not vary or have no finite density.
    """
    if target.dimension > _MOST_DIMENSIONS:
        raise Declined(f"it has over {_MOST_DIMENSIONS:,} dimensions that cannot be integrated out")
    chains = chains[:, :: -(-chains[..., 0].size // _MOST_DRAWS)]
    first, second = np.array_split(chains, 2, axis=1)
    proposal = covering(first.reshape(-1, target.dimension))

    def log_ratios(points: Array) -> Array:
        run.monitor.report("integrating", 0)
        return np.asarray(target(points) - proposal.log_density(points))

    own = np.stack([log_ratios(chain) for chain in second])
    proposed = np.concatenate([log_ratios(proposal.draw(len(c), run.rng)) for c in second])
    if not np.isfinite(own).all() or not np.isfinite(proposed).any():
        raise Declined("its draws are too far out for their density to be computed")
    log_z, se = log_ratio(own, proposed)
    return LogEvidence(log_evidence=log_z, se=se, estimator="bridge")


def log_ratio(own: Array, proposed: Array) -> tuple[float, float]:
    """Returns the log ratio of two densities' normalising constants, and its Monte Carlo error.

    Both arguments are the log of the first density over the second: `own` at draws of the first, by
    chain, and `proposed` at draws of the second.
    """

    def imbalance(log_z: float) -> float:
        return float(special.expit(proposed - log_z).mean() - special.expit(log_z - own).mean())

    ends = min(own.min(), proposed.max()) - 50, max(own.max(), proposed.max()) + 50
    log_z = optimize.brentq(imbalance, *ends)
    # The relative error of each of the two means (Frühwirth-Schnatter 2004).
    new, old = special.expit(proposed - log_z), special.expit(log_z - own)
    effective = np.fmin(ess_of_mean(old[None])[0], old.size)
    variance = new.var() / new.mean() ** 2 / new.size + old.var() / old.mean() ** 2 / effective
    return log_z, float(np.sqrt(variance))
