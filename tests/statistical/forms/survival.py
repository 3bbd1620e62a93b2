"""Truncation, interval censoring and proportional hazards."""

import numpy as np
from scipy import stats

from tests.statistical.forms.form import Form

PRIORS = {"Intercept": "Normal(0.5, 0.5)", "x": "Normal(0, 0.5)"}
NO_DRAWS = ("predict", "ppc")


def line(rng, rows):
    truth, x = {"Intercept": rng.normal(0.5, 0.5), "x": rng.normal(0, 0.5)}, rng.normal(size=rows)
    return truth, x, truth["Intercept"] + truth["x"] * x


def truncated(rng, rows):
    truth, x, eta = line(rng, rows)
    counts = stats.poisson(np.exp(eta))
    return truth, {"x": x, "y": counts.isf(rng.random(rows) * counts.sf(0))}


def intervals(rng, rows):
    truth, x, eta = line(rng, rows)
    truth["sigma"] = rng.lognormal(-0.5, 0.3)
    low = np.floor(np.minimum(rng.lognormal(eta, truth["sigma"]), 6))
    return truth, {"x": x, "y": low, "code": np.where(low < 6, 2, 1), "upper": low + 1}


def hazards(*, staggered):
    """The splines are learnt from the times, so only the slope can be drawn from its prior."""

    def simulate(rng, rows):
        slope, x, g = rng.normal(0, 0.5), rng.normal(size=rows), np.arange(rows) % (1 + staggered)
        entry, shape = rng.uniform(0, 0.5, rows) * staggered, 1.5 - 0.8 * g
        time = (entry**shape + rng.exponential(np.exp(-slope * x))) ** (1 / shape)
        end = entry + rng.uniform(0, 4, rows)
        data = {"x": x, "y": np.minimum(time, end), "event": 1 * (time < end)}
        return {"x": slope}, data | ({"entry": entry, "g": g} if staggered else {})

    return simulate


COX = {"family": "cox", "priors": {"x": PRIORS["x"]}}
FORMS = {
    "trunc": Form(
        {"formula": "y | trunc(lb=1) ~ x", "family": "poisson", "priors": PRIORS},
        truncated,
        "f <- bf(y | trunc(lb = 1) ~ x, family = poisson())",
    ),
    "interval": Form(
        {
            "formula": "y | cens(code, upper) ~ x",
            "family": "lognormal",
            "priors": PRIORS | {"sigma": "LogNormal(-0.5, 0.3)"},
        },
        intervals,
        "d$y <- pmax(d$y, 1e-6); f <- bf(y | cens(code, upper) ~ x, family = lognormal())",
    ),
    "cox": Form(
        COX | {"formula": "Surv(y, event) ~ x"},
        hazards(staggered=False),
        "f <- bf(y | cens(1 - event) ~ x, family = cox())",
        refused=NO_DRAWS,
    ),
    "cox_strata": Form(
        COX | {"formula": "Surv(entry, y, event) ~ x + strata(g)"},
        hazards(staggered=True),
        "f <- bf(y | cens(1 - event) + bhaz(gr = g) ~ x + factor(g), family = cox())",
        refused=NO_DRAWS,
    ),
}
