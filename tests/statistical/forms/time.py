"""Terms in time. An `ar` or an `ma` keeps its default prior, which does not depend on the data."""

import numpy as np
from scipy import signal

from tests.statistical.forms.form import Form

LINE = {"Intercept": "Normal(0, 1)", "x": "Normal(0, 0.5)"}
NOISE = {"sigma": "LogNormal(0, 0.3)"}
SMALL = "LogNormal(-1.5, 0.3)"
NOT_IN_BRMS = 'stop("brms has no such term")'
# The update of `test_forms.py` repeats the first times, and one step takes one row.
SERIAL = ("kfold", "update")
SERIES_LENGTH = 20


def line(rng, rows):
    a, b, x = rng.normal(), rng.normal(0, 0.5), rng.normal(size=rows)
    return {"x": b, "Intercept": a}, {"t": np.arange(rows), "x": x}, a + b * x


def observed(rng, truth, data, mean):
    sigma = rng.lognormal(0, 0.3)
    return truth | {"sigma": sigma}, data | {"y": rng.normal(mean, sigma)}


def stationary(rng, length, phi, theta=0):
    """With innovations of sd 1. The autoregression starts from its stationary law."""
    shocks = rng.normal(size=length + 1)
    shocks[0] /= np.sqrt(1 - phi**2)
    own = signal.lfilter([1], [1, -phi], shocks)
    return own[1:] + theta * own[:-1]


def arma(p, q):
    def simulate(rng, rows):
        (truth, data, mean), sigma = line(rng, rows), rng.lognormal(0, 0.3)
        phi, theta = rng.uniform(-1, 1, 2) * [p, q]
        own = {"ar[1]": phi} if p else {}
        own |= {"ma[1]": theta} if q else {}
        y = mean + sigma * stationary(rng, rows, phi, theta)
        return own | truth | {"sigma": sigma}, data | {"y": y}

    return simulate


def panel(rng, rows):
    (truth, data, mean), (sigma, tau) = line(rng, rows), rng.lognormal(0, 0.3, 2)
    phi, (g, t) = rng.uniform(-1, 1), np.divmod(data["t"], SERIES_LENGTH)
    errors = np.concatenate([stationary(rng, SERIES_LENGTH, phi) for _ in range(g[-1] + 1)])
    y = mean + rng.normal(0, tau, g[-1] + 1)[g] + sigma * errors[:rows]
    own = {"ar[1]": phi, "sigma": sigma, "1|g_sigma": tau}
    return own | truth, data | {"t": t, "g": g, "y": y}


def counts_ar(rng, rows):
    (truth, data, mean), phi = line(rng, rows), rng.uniform(-0.9, 0.9)
    sd = rng.lognormal(-1.5, 0.3)
    y = rng.poisson(np.exp(mean + sd * stationary(rng, rows, phi)))
    return {"ar[1]": phi, "sderr": sd} | truth, data | {"y": y}


def walk(rng, rows):
    (truth, data, mean), sd = line(rng, rows), rng.lognormal(-1.5, 0.3)
    return {"rw(t)_sigma": sd} | truth, data, mean + rng.normal(0, sd, rows).cumsum()


def counts_walk(rng, rows):
    """Many rows share 60 steps, over which the rate stays within bounds."""
    (truth, data, mean), sd = line(rng, rows), rng.lognormal(-1.5, 0.3)
    t = data["t"] % 60
    y = rng.poisson(np.exp(mean + rng.normal(0, sd, 60).cumsum()[t]))
    return {"rw(t)_sigma": sd} | truth, data | {"t": t, "y": y}


def smooth_walk(rng, rows):
    """The first slope's prior is wide, and follows the data. These parameters hardly feel it."""
    (truth, data, mean), sd = line(rng, rows), rng.lognormal(-1.5, 0.3)
    level = (rng.normal() + rng.normal(0, sd, rows).cumsum()).cumsum()
    return observed(rng, {"rw(t)_sigma": sd, "x": truth["x"]}, data, mean + level)


def trend(rng, rows):
    (truth, data, mean), slope, scale = line(rng, rows), rng.normal(), rng.lognormal(0, 0.3)
    t = 10 * data["t"] / rows
    bends = np.maximum(t[:, None] - t.max() * (np.arange(4) + 0.5) / 4, 0) @ rng.laplace(
        0, scale, 4
    )
    bends -= np.polyval(np.polyfit(t, bends, 1), t)
    own = {"trend(t)": slope, "trend(t)_sigma": scale}
    return observed(rng, own | truth, data | {"t": t}, mean + slope * (t - t.mean()) + bends)


def season(rng, rows):
    (truth, data, mean), (cosine, sine) = line(rng, rows), rng.normal(size=2)
    angles, name = 2 * np.pi * data["t"] / 7, "season(t, period=7, k=1)"
    mean += cosine * np.cos(angles) + sine * np.sin(angles)
    return observed(rng, {f"{name}[0]": cosine, f"{name}[1]": sine} | truth, data, mean)


def lagged(rng, rows):
    (truth, data, mean), rho, sigma = line(rng, rows), rng.uniform(-0.9, 0.9), rng.lognormal(0, 0.3)
    inputs = np.r_[rng.normal(), rng.normal(mean[1:], sigma)]
    y = signal.lfilter([1], [1, -rho], inputs)
    return {"lag(y)": rho, "sigma": sigma} | truth, data | {"y": y}


def adstock(saturates):
    def simulate(rng, rows):
        (truth, data, mean), slope, decay = line(rng, rows), rng.normal(2, 1), rng.uniform()
        stock = signal.lfilter([1], [1, -decay], spend := rng.gamma(1, 1, rows))
        own = {"adstock(s)": slope, "adstock(s)_decay": decay}
        if saturates:
            half = own["adstock(s)_half"] = rng.lognormal(0.5, 0.5)
            stock = stock / (half + stock)
        return observed(rng, own | truth, data | {"s": spend}, mean + slope * stock)

    return simulate


def form(term, simulate, brms, priors, family="gaussian", **more):
    priors = LINE | (NOISE if family == "gaussian" else {}) | priors
    model = {"formula": f"y ~ x + {term}", "family": family, "priors": priors}
    brms = f"f <- bf(y ~ x + {brms}, family = {family})" if brms else NOT_IN_BRMS
    return Form(model, simulate, brms, **{"refused": SERIAL} | more)


def timed(rows):
    return {"time": "t"}


STOCK = {"adstock(s)": "Normal(2, 1)", "adstock(s)_decay": "Beta(1, 1)"}
FORMS = {
    "ar": form("ar(t)", arma(1, 0), "ar(t)", {}),
    "ma": form("ma(t)", arma(0, 1), "ma(t)", {}),
    "arma": form("arma(t)", arma(1, 1), "arma(t)", {}),
    "ar_by_series": form(
        "(1|g) + ar(t, gr=g)", panel, "(1|g) + ar(t, gr = g)", {"1|g_sigma": NOISE["sigma"]}
    ),
    "ar_counts": form(
        "ar(t)",
        counts_ar,
        "ar(t)",
        {"ar": "Uniform(-0.9, 0.9)", "sderr": SMALL},
        "poisson",
        refused=("kfold",),
    ),
    "rw": form(
        "rw(t)", lambda rng, rows: observed(rng, *walk(rng, rows)), "", {"rw(t)_sigma": SMALL}
    ),
    "rw_smooth": form("rw(t, order=2)", smooth_walk, "", {"rw(t)_sigma": SMALL}),
    "rw_counts": form(
        "rw(t)", counts_walk, "", {"rw(t)_sigma": SMALL}, "poisson", refused=("kfold",)
    ),
    "trend": form(
        "trend(t, k=4)",
        trend,
        "",
        {"trend(t)": "Normal(0, 1)", "trend(t)_sigma": NOISE["sigma"]},
        refused=(),
    ),
    "season": form(
        "season(t, period=7, k=1)",
        season,
        "cos(2 * 3.14159265 * t / 7) + sin(2 * 3.14159265 * t / 7)",
        {"season(t, period=7, k=1)": "Normal(0, 1)"},
        refused=(),
    ),
    "lag": form("lag(y)", lagged, "", {"lag(y)": "Uniform(-0.9, 0.9)"}, fields=timed),
    "adstock": form("adstock(s)", adstock(False), "", STOCK, fields=timed),
    "adstock_saturating": form(
        "adstock(s, saturation=true)",
        adstock(True),
        "",
        STOCK | {"adstock(s)_half": "LogNormal(0.5, 0.5)"},
        fields=timed,
    ),
}
