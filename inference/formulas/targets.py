"""What the pilot fits explain, in place of each kind of response."""

import numpy as np
from scipy import special

from inference.arrays import Array
from inference.formulas.links import LINKS, Units
from inference.formulas.pilot import Target
from schemas.families import Family

_MOST_OUTCOMES = 10


def of_mean(family: Family, link: str, values: Array, weights: Array, units: Units) -> list[Target]:
    """For a nominal or ordinal response, `values` are the codes of its levels."""
    match family.response:
        case "nominal":
            return [
                Target("binomial", 1.0 * (values == code), weights * np.isin(values, (0, code)))
                for code in range(1, min(int(values.max()), _MOST_OUTCOMES) + 1)
            ]
        case "ordinal":
            cuts = {values.min(), np.floor(np.median(values)), values.max() - 1} - {values.max()}
            return [Target("binomial", 1.0 * (values > cut), weights, units.step) for cut in cuts]
        case "binary" | "trials":
            return [Target("binomial", np.clip(values, 0, 1), weights, units.step)]
        case "count" if link == "log":
            # Extra zeros say nothing of the counts' mean, but true ones do, so try both ways.
            kept = [weights, weights * (values > 0)] if "psi" in family.auxiliaries else [weights]
            return [Target("poisson", np.maximum(values, 0), each) for each in kept]
    return [Target("normal", LINKS[link].forward(values) / units.step, weights, units.step)]


def of_spread(residuals: Array, weights: Array, power: float) -> Target:
    """For the log of a power of their sd. The log of a normal error's size is that, plus noise."""
    bias = (special.digamma(0.5) + np.log(2)) / 2
    return Target("normal", power * (np.log(np.abs(residuals)) - bias), weights)
