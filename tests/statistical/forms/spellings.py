"""Monotonic effects and sum contrasts."""

import numpy as np

from tests.statistical.forms.curves import NOISE, noisy
from tests.statistical.forms.form import Form


def rise(rng, grades):
    """A mean step, a simplex, and what they add to each row."""
    step, shares = rng.normal(), rng.dirichlet(np.ones(3))
    return step, shares, 3 * step * np.r_[0, np.cumsum(shares)][grades]


def monotonic(rng, rows):
    x = np.arange(rows) % 4
    step, shares, mean = rise(rng, x)
    return noisy(rng, {"mo(x)": step, "mo(x)_simplex[2]": shares[1]}, mean, x=x)


def monotonic_by_group(rng, rows):
    x, g = np.arange(rows) % 4, np.arange(rows) // 4 % 2
    (_, _, first), (step, shares, second) = rise(rng, x), rise(rng, x)
    truth = {"mo(x):g[b]": step, "mo(x):g_simplex[b,1]": shares[0]}
    return noisy(rng, truth, np.where(g, second, first), x=x, g=np.array(["a", "b"])[g])


def contrasts(rng, rows):
    x, g = rng.normal(size=rows), np.arange(rows) % 3
    slope, (levels, slopes) = rng.normal(), rng.normal(size=(2, 2))
    mean = np.r_[levels, -levels.sum()][g] + (slope + np.r_[slopes, -slopes.sum()][g]) * x
    truth = {"x": slope, "C(g, sum)[0]": levels[0], "x:C(g, sum)[1]": slopes[1]}
    return noisy(rng, truth, mean, x=x, g=g)


def standard(*names):
    return NOISE | dict.fromkeys(names, "Normal(0, 1)")


FORMS = {
    "mo": Form(
        {"formula": "y ~ mo(x)", "priors": standard("mo(x)")}, monotonic, "f <- bf(y ~ mo(x))"
    ),
    "mo_by_group": Form(
        {"formula": "y ~ mo(x):g", "priors": standard("mo(x):g")},
        monotonic_by_group,
        "f <- bf(y ~ mo(x):g)",
    ),
    "sum_contrasts": Form(
        {"formula": "y ~ x * C(g, sum)", "priors": standard("*")},
        contrasts,
        "d$g <- factor(d$g); contrasts(d$g) <- contr.sum(3); f <- bf(y ~ x * g)",
    ),
}
