"""Smooths, processes, maps, non-linear formulas and several responses."""

import numpy as np

from bayesd.inference.numerics import smooths
from tests.statistical.forms.form import Form

NOISE = {"Intercept": "Normal(0, 1)", "sigma": "LogNormal(-1, 0.3)"}


def noisy(rng, truth, mean, **columns):
    level, sigma = rng.normal(), rng.lognormal(-1, 0.3)
    data = {"y": rng.normal(level + mean, sigma), **columns}
    return truth | {"Intercept": level, "sigma": sigma}, data


def smooth(term, name, kind, k, brms=None):
    """The basis is held to mgcv's elsewhere. Here it is only a matrix."""

    def simulate(rng, rows):
        x = rng.uniform(0, 1, (rows, 1 + ("z" in term)))
        basis = smooths.learn(x, [kind] * len(k), k, centred=True)
        free, *widths = basis["widths"]
        trend, sds = rng.normal(size=free), rng.lognormal(1, 0.5, len(widths))
        curve = smooths.evaluate(basis, x) @ np.r_[trend, rng.normal(0, np.repeat(sds, widths))]
        truth = {f"{name}_sigma{'[0]' * (len(widths) > 1)}": sds[0]}
        return noisy(rng, truth, curve, **dict(zip("xz", x.T, strict=False)))

    priors = NOISE | {f"{name}_sigma": "LogNormal(1, 0.5)"}
    priors |= {} if kind == "cc" else {f"{name}_linear": "Normal(0, 1)"}
    return Form(
        {"formula": f"y ~ {term}", "priors": priors}, simulate, f"f <- bf(y ~ {brms or term})"
    )


def process(cov, kernel):
    def simulate(rng, rows):
        places = np.linspace(0, 1, min(rows, 200))
        sd, length = rng.lognormal(-0.5, 0.3), rng.lognormal(-1.5, 0.3)
        exact = sd**2 * kernel(np.abs(places - places[:, None]) / length)
        values = rng.multivariate_normal(0 * places, exact, method="eigh", check_valid="ignore")
        truth = {"gp(x)_sigma": sd, "gp(x)_length": length}
        return noisy(rng, truth, np.resize(values, rows), x=np.resize(7 * places, rows))

    priors = NOISE | {"gp(x)_sigma": "LogNormal(-0.5, 0.3)", "gp(x)_length": "LogNormal(-1.5, 0.3)"}
    model = {"formula": f'y ~ gp(x, cov="{cov}")', "priors": priors}
    return Form(model, simulate, f'f <- bf(y ~ gp(x, cov = "{cov}", k = 30))')


def side_of(rows):
    return min(int((rows / 2) ** 0.5), 30)


def lattice(side):
    cells = np.arange(side**2).reshape(side, side)
    return np.r_[cells[:, :-1].ravel(), cells[:-1].ravel()], np.r_[
        cells[:, 1:].ravel(), cells[1:].ravel()
    ]


def areal(kind):
    def simulate(rng, rows):
        count = side_of(rows) ** 2
        near = np.zeros((count, count))
        near[lattice(side_of(rows))] = 1
        degrees, near = np.diag((near + near.T).sum(axis=0)), near + near.T
        a, b, sd, rho = *rng.normal([2, 0], 0.3), rng.lognormal(-0.7, 0.3), rng.beta(2, 2)
        covariance = np.linalg.pinv(
            degrees - (rho if kind == "escar" else 1) * near, hermitian=True
        )
        if kind == "bym2":
            covariance *= rho / np.exp(np.log(covariance.diagonal()).mean())
            covariance += (1 - rho) * np.eye(count)
        effects = sd * rng.multivariate_normal(np.zeros(count), covariance, method="eigh")
        area, x = np.arange(rows) % count, rng.normal(size=rows)
        truth = {"car(W)_sigma": sd, "Intercept": a, "x": b, "car(W)[0]": effects[0]}
        truth |= {} if kind == "icar" else {"car(W)_rho": rho}
        return truth, {"y": rng.poisson(np.exp(a + b * x + effects[area])), "x": x, "area": area}

    def fields(rows):
        return {
            "tables": {"W": dict(zip("ab", np.array(lattice(side_of(rows))).tolist(), strict=True))}
        }

    priors = {
        "Intercept": "Normal(2, 0.3)",
        "x": "Normal(0, 0.3)",
        "car(W)_sigma": "LogNormal(-0.7, 0.3)",
    }
    priors |= {} if kind == "icar" else {"car(W)_rho": "Beta(2, 2)"}
    term = f'car(W, gr=area, type="{kind}")'
    brms = (
        "n <- max(d$area) + 1; place <- expand.grid(1:sqrt(n), 1:sqrt(n));"
        "W <- 1 * (as.matrix(dist(place)) == 1); dimnames(W) <- list(1:n - 1, 1:n - 1);"
        f"data2 <- list(W = W); f <- bf(y ~ x + {term}, family = poisson())"
    )
    return Form(
        {"formula": f"y ~ x + {term}", "family": "poisson", "priors": priors},
        simulate,
        brms,
        fields,
    )


def growth(rng, rows):
    x, g = rng.uniform(0, 6, rows), np.arange(rows) % 8
    top, rate, sd, sigma = rng.normal(5, 1), *rng.lognormal([0, -1, -1], 0.3)
    y = rng.normal(rng.normal(top, sd, 8)[g] * (1 - np.exp(-rate * x)), sigma)
    truth = {"rate_Intercept": rate, "top_Intercept": top, "top_1|g_sigma": sd, "sigma": sigma}
    return truth, {"y": y, "x": x, "g": g}


def mediated(rng, rows):
    x, (a, b, c, d, e), (s, t) = rng.normal(size=rows), rng.normal(size=5), rng.lognormal(0, 0.3, 2)
    m = rng.normal(a + b * x, s)
    truth = {"y_m": e, "m_x": b, "y_x": d, "m_sigma": s, "y_sigma": t}
    return truth, {"x": x, "m": m, "y": rng.normal(c + d * x + e * m, t)}


FORMS = {
    "s": smooth("s(x)", "s(x)", "tp", [10]),
    "s_cr": smooth('s(x, bs="cr")', "s(x)", "cr", [10]),
    "s_cc": smooth('s(x, bs="cc")', "s(x)", "cc", [10]),
    "s_surface": smooth("s(x, z)", "s(x, z)", "tp", [30]),
    "t2": smooth("t2(x, z)", "t2(x, z)", "cr", [5, 5]),
    "gp": process("exp_quad", lambda d: np.exp(-(d**2) / 2)),
    "gp_matern": process("matern32", lambda d: (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d)),
    **{kind: areal(kind) for kind in ("icar", "bym2", "escar")},
    "non_linear": Form(
        {
            "formula": ["y ~ top * (1 - exp(-rate * x))", "top ~ (1|g)", "rate ~ 1"],
            "nl": True,
            "priors": {
                "top_Intercept": "Normal(5, 1)",
                "rate_Intercept": "LogNormal(0, 0.3)",
                **dict.fromkeys(["top_1|g_sigma", "sigma"], "LogNormal(-1, 0.3)"),
            },
        },
        growth,
        "f <- bf(y ~ top * (1 - exp(-rate * x)), top ~ (1|g), rate ~ 1, nl = TRUE); priors <- "
        "prior(normal(5, 1), nlpar = top) + prior(lognormal(0, 0.3), nlpar = rate, lb = 0)",
    ),
    "two_responses": Form(
        {
            "formula": ["m ~ x", "y ~ x + m"],
            "priors": dict.fromkeys(
                ["m_Intercept", "m_x", "y_Intercept", "y_x", "y_m"], "Normal(0, 1)"
            )
            | dict.fromkeys(["m_sigma", "y_sigma"], "LogNormal(0, 0.3)"),
        },
        mediated,
        "f <- bf(m ~ x) + bf(y ~ x + m) + set_rescor(FALSE)",
    ),
}
