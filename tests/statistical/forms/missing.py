"""Missing and mismeasured values."""

import numpy as np

from tests.statistical.forms.form import Form


def priors(coefficients, scales):
    return dict.fromkeys(coefficients, "Normal(0, 1)") | dict.fromkeys(scales, "LogNormal(0, 0.3)")


def with_gaps(values, gaps):
    return np.where(gaps, None, values)


def imputed(rng, rows):
    z, (a, b, c, d, e), (s, t) = rng.normal(size=rows), rng.normal(size=5), rng.lognormal(0, 0.3, 2)
    x = rng.normal(a + b * z, s)
    y, row = rng.normal(c + d * z + e * x, t), np.arange(rows)
    truth = {"y_mi(x)": e, "x_z": b, "y_z": d, "x_sigma": s, "y_sigma": t, "mi(x)[1]": x[1]}
    return truth, {"z": z, "x": with_gaps(x, row % 4 == 1), "y": with_gaps(y, row % 7 == 2)}


def mismeasured(rng, rows):
    (a, b, mean), (sigma, sd) = rng.normal(size=3), rng.lognormal(0, 0.3, 2)
    x, sx = rng.normal(mean, sd, rows), rng.uniform(0.2, 0.8, rows)
    truth = {"me(x, sx)": b, "sigma": sigma, "meanme_x": mean, "sdme_x": sd, "mi(x)[0]": x[0]}
    return truth, {"x": rng.normal(x, sx), "sx": sx, "y": rng.normal(a + b * x, sigma)}


def noisy_response(rng, rows):
    (a, b), sigma = rng.normal(size=2), rng.lognormal(0, 0.3)
    x, sdy = rng.normal(size=rows), rng.uniform(0.2, 1.5, rows)
    y = rng.normal(rng.normal(a + b * x, sigma), sdy)
    return {"Intercept": a, "x": b, "sigma": sigma}, {"x": x, "sdy": sdy, "y": y}


FORMS = {
    "mi": Form(
        {
            "formula": ["y | mi() ~ z + mi(x)", "x | mi() ~ z"],
            "priors": priors(
                ["x_Intercept", "x_z", "y_Intercept", "y_z", "y_mi(x)"], ["x_sigma", "y_sigma"]
            ),
        },
        imputed,
        "f <- bf(y | mi() ~ z + mi(x)) + bf(x | mi() ~ z) + set_rescor(FALSE)",
    ),
    "me": Form(
        {
            "formula": "y ~ me(x, sx)",
            "priors": priors(["Intercept", "me(x, sx)", "meanme"], ["sigma", "sdme"]),
        },
        mismeasured,
        "f <- bf(y ~ me(x, sx))",
    ),
    "mi_sdy": Form(
        {"formula": "y | mi(sdy) ~ x", "priors": priors(["Intercept", "x"], ["sigma"])},
        noisy_response,
        "f <- bf(y | mi(sdy) ~ x)",
    ),
}
