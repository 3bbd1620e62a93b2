"""The checks that Markov chains must pass."""

from collections.abc import Mapping

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.statistics.mixing import ChainDiagnostics, mixing
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

GREATEST_R_HAT = 1.01
LEAST_ESS = 400
MOST_NAMED = 20
# In standard errors over the chains.
_DRIFT = 5


def _worst(posterior: Posterior, failed: Array, badness: Array) -> list[str]:
    places = np.flatnonzero(failed)
    ranked = places[np.argsort(-np.nan_to_num(badness[places], nan=np.inf), kind="stable")]
    return [posterior.names[place] for place in ranked[:MOST_NAMED]]


def _sampled(model: Model, posterior: Posterior) -> Array:
    """Which elements belong to parameters, rather than to derived values."""
    sampled = [(q.column_of or q.name) in model.variables for q in posterior.quantities]
    return np.repeat(sampled, [quantity.size for quantity in posterior.quantities])


def check_finite(model: Model, posterior: Posterior) -> list[Caution]:
    """Returns a fault if any draw of a parameter is infinite or undefined."""
    overflown = _sampled(model, posterior) & ~np.isfinite(posterior.pooled).all(axis=1)
    if not overflown.any():
        return []
    names = _worst(posterior, overflown, overflown * 1.0)
    return [
        Caution(
            code="not_finite",
            message=f"Some draws of {listing(names)} are infinite or undefined.",
            parameters=names,
            remedy="Use narrower priors, and keep each argument within its distribution's domain.",
        )
    ]


def judged_mixing(model: Model, posterior: Posterior) -> tuple[ChainDiagnostics, Array]:
    """Returns each element's R-hat and ESS, and a mask of the elements that must pass.

    Constant elements are exempt, unless a continuous parameter's chains never moved at all.
    """
    half = posterior.matrix.shape[2] // 2
    found = posterior.mixing
    if posterior.chains == 1:  # Its two halves are compared.
        halves = posterior.matrix[:, 0, : 2 * half].reshape(len(posterior.matrix), 2, half)
        found = found._replace(r_hat=mixing(halves).r_hat)
    with np.errstate(all="ignore"):
        low, high = posterior.pooled.min(axis=1), posterior.pooled.max(axis=1)
        required = high - low > np.where(_sampled(model, posterior), 0, 1e-14 * np.abs(high))
    # A constant is no fault, unless it is a continuous parameter whose chains never moved.
    for name, variable in model.variables.items():
        place = posterior.slices[name]
        if not variable.discrete and not required[place].any() and variable.prior.event != (1,):
            required[place] = True
    return found, required


def lengthening(model: Model, posterior: Posterior) -> int:
    """Returns how many times longer a failed run should be, to pass the ESS check with room."""
    found, required = judged_mixing(model, posterior)
    least = np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail)[required], nan=1).min()
    return int(max(2, np.ceil(2.5 * LEAST_ESS / least)))


def has_drifted(points: Array) -> bool:
    """Whether points of shape (dimension, chains, draws) were still moving one way in all chains.

    Once the chains are laid end to end, R-hat would not tell.
    """
    quarter = points.shape[2] // 4
    changes = points[..., :quarter].mean(axis=2) - points[..., 2 * quarter :].mean(axis=2)
    errors = changes.std(axis=1, ddof=1) / np.sqrt(points.shape[1])
    return bool((np.abs(changes.mean(axis=1)) > _DRIFT * errors).any())


def check(model: Model, posterior: Posterior, stats: Mapping[str, Array]) -> list[Caution]:
    """Returns the faults of Markov chains: in finiteness, R-hat, ESS and divergences.

    `stats` are the sampler's, under ArviZ's names. The list is empty if the chains have converged.
    """
    found, required = judged_mixing(model, posterior)
    failures = check_finite(model, posterior)
    if (failed := required & ~(found.r_hat < GREATEST_R_HAT)).any():
        names = _worst(posterior, failed, found.r_hat)
        worst = np.fmax.reduce(found.r_hat[failed])
        failures.append(
            Caution(
                code="r_hat",
                message=f"The chains disagree on {listing(names)}: R-hat is {worst:.4g}, and "
                f"should be below {GREATEST_R_HAT}.",
                parameters=names,
                remedy="Do not use these results. Ask for more draws and more tuning, use "
                "narrower priors, or simplify the model.",
            )
        )
        failures += _separate_modes(posterior, failed & (found.r_hat > 1.2))
    ess = np.minimum(found.ess_bulk, found.ess_tail)
    if (failed := required & ~(ess >= LEAST_ESS)).any():
        names = _worst(posterior, failed, -ess)
        failures.append(
            Caution(
                code="low_ess",
                message=f"The draws of {listing(names)} are worth as few as "
                f"{np.nan_to_num(ess[failed]).min():.0f} independent ones; {LEAST_ESS} are needed.",
                parameters=names,
                remedy="Ask for more draws. If that is slow, centre and scale the predictors.",
            )
        )
    if divergences := int(np.sum(stats.get("diverging", 0))):
        failures.append(
            Caution(
                code="divergences",
                message=f"{divergences} transition(s) diverged: the sampler could not follow the "
                "posterior's shape, so the estimates may be biased.",
                remedy="Raise target_accept toward 1, or use priors that keep scales away from "
                "zero and from huge values.",
            )
        )
    return failures


def _separate_modes(posterior: Posterior, apart: Array) -> list[Caution]:
    """A fault if chains each mix well, but in different places, and so in different modes."""
    places = np.flatnonzero(apart)[:MOST_NAMED]
    half = posterior.matrix.shape[2] // 2
    if not len(places) or half < 50:
        return []
    alone = mixing(posterior.matrix[places, :, : 2 * half].reshape(-1, 2, half)).r_hat
    settled = (alone.reshape(len(places), -1) < 1.05).all(axis=1)
    return (
        [multimodal([posterior.names[place] for place in places[settled]])] if settled.any() else []
    )


def multimodal(names: list[str]) -> Caution:
    """Returns the fault that the draws misweight modes which differ in these parameters."""
    return Caution(
        code="multimodal",
        message=f"The posterior has several modes, which differ in {listing(names)}, and the "
        "draws do not weight them rightly.",
        parameters=names[:MOST_NAMED],
        remedy="Rule out all but one mode by a constraint (ordered=true, a prior of one sign) or "
        "by a more informative prior.",
    )


def several_modes(names: list[str]) -> Caution:
    """Returns the warning that there are several modes, though the draws weight them rightly."""
    return multimodal(names).model_copy(
        update={
            "message": f"The posterior has several modes, which differ in {listing(names)}. The "
            "draws weight them rightly, but a mean or an interval may fall between them."
        }
    )


def missed_plateau(names: list[str], share: float) -> Caution:
    """Returns the fault that the draws do not reach a plateau with this share of the mass."""
    return Caution(
        code="multimodal",
        message=f"Besides its peak, the posterior of {listing(names)} has a wide, low part with "
        f"about {share:.0%} of the mass, and the draws do not reach it.",
        parameters=names[:MOST_NAMED],
        remedy="Use the method 'auto', or bring the widths of a mixture prior's parts closer.",
    )
