"""Gaussian processes, against the exact posterior by quadrature."""

import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.numerics.frequencies import quadrature
from bayesd.schemas.errors import InputError
from tests.support.asking import ask
from tests.support.fitting import LIMIT, codes_of, draws_of, fit_of

KERNELS = {
    "exp_quad": lambda d: np.exp(-(d**2) / 2),
    "matern52": lambda d: (1 + 5**0.5 * d + 5 / 3 * d**2) * np.exp(-(5**0.5) * d),
    "matern32": lambda d: (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d),
}
x = np.linspace(0, 10, 80)
NOISE = 0.2 * np.random.default_rng(0).normal(size=80)
NEW = np.array([0.3, 5.1, 11.5])


def exact(kernel, y, middle):
    """The mean and sd of the log length scale, and of the function at NEW."""
    logs, moments = [], []
    lengths, sds = np.exp(np.linspace(-5, 4, 150)), np.exp(np.linspace(-2, 3, 31))
    for length in lengths:
        values, vectors = np.linalg.eigh(kernel(np.abs(x - x[:, None]) / 10 / length))
        across = kernel(np.abs(NEW[:, None] - x) / 10 / length) @ vectors
        for sd in sds:
            variances, own = sd**2 * values.clip(0) + 0.04, vectors.T @ y
            prior = stats.norm.logpdf(np.log(length), middle, 1) + stats.norm.logpdf(
                np.log(sd), 0, 0.5
            )
            logs.append(prior + stats.norm.logpdf(own, 0, np.sqrt(variances)).sum())
            mean = np.r_[np.log(length), sd**2 * across @ (own / variances)]
            moments.append([mean, mean**2 + np.r_[0, sd**2 - sd**4 * across**2 @ (1 / variances)]])
    mean, square = np.tensordot(special.softmax(logs), moments, 1)
    return mean, np.sqrt(square - mean**2)


@pytest.mark.parametrize(
    ("cov", "curve", "middle"),
    [
        ("exp_quad", np.sin(x), -1.5),
        ("exp_quad", np.sin(7 * x), -1.5),
        ("exp_quad", np.sin(2 * np.pi * x) + x / 2 - 2.5, -1.5),
        ("exp_quad", x / 4 - 1, -1.5),
        ("exp_quad", x / 4 - 1, 1),
        ("matern52", np.sin(2 * x), -1.5),
        ("matern32", np.sin(x), -1.5),
        ("matern32", x - 5, 1),
    ],
    ids=["usual", "short", "trend and cycle", "long", "longer", "matern52", "matern32", "line"],
)
def test_the_approximation_sizes_itself_to_the_exact_posterior(cov, curve, middle):
    priors = {"gp(x)_sigma": "LogNormal(0, 0.5)", "gp(x)_length": f"LogNormal({middle}, 1)"}
    model = {"formula": [f'y ~ 0 + gp(x, cov="{cov}")', "sigma = 0.2"], "priors": priors}
    fit = fit_of(model, {"x": x, "y": curve + NOISE})
    assert fit.converged
    assert "small_basis" not in codes_of(fit)
    rows = [row["expected"] for row in ask(fit, "predict", data={"x": NEW})["predictions"]["y"]]
    lengths = np.log(draws_of(fit, "gp(x)_length"))
    means, sds = exact(KERNELS[cov], curve + NOISE, middle)
    noise = LIMIT / np.sqrt(np.nanmin(fit.posterior.mixing.ess_bulk))
    assert (np.abs([lengths.mean(), *(row["mean"] for row in rows)] - means) < noise * sds).all()
    assert [lengths.std(), *(row["sd"] for row in rows)] == pytest.approx(sds, rel=noise)


def test_rows_beyond_its_reach_are_refused_until_c_is_raised():
    data = {"x": x, "y": np.sin(x) + NOISE}
    with pytest.raises(InputError, match=r"from -2\.5 to 12\.5.*larger c"):
        ask(fit_of({"formula": "y ~ gp(x)"}, data), "predict", data={"x": [19]})
    [far] = ask(fit_of({"formula": "y ~ gp(x, c=3)"}, data), "predict", data={"x": [19]})[
        "predictions"
    ]["y"]
    assert far["expected"]["sd"] > 0.7


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("length", [0.1, 0.5, 3])
def test_the_frequencies_add_up_to_the_kernel(dimension, length):
    frequencies, volumes = quadrature(dimension, 1.5, 6, 50, 1000)
    lags = np.random.default_rng(0).uniform(-0.7, 0.7, (200, dimension))
    density = stats.norm.pdf(frequencies, scale=1 / length).prod(axis=1)
    kernel = KERNELS["exp_quad"](np.linalg.norm(lags, axis=1) / length)
    assert np.cos(lags @ frequencies.T) @ (density * volumes) == pytest.approx(kernel, abs=2e-3)


def expected(fit, **rows):
    found = [row["expected"] for row in ask(fit, "predict", data=rows)["predictions"]["y"]]
    return (np.array([row[key] for row in found]) for key in ("mean", "sd"))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_cycle_beside_a_trend_is_found_under_the_defaults(family):
    month, rng = np.arange(120), np.random.default_rng(1)
    mean = np.exp(4 + np.sin(month * np.pi / 6) / 3 + month / 100)
    fit = fit_of({"formula": "y ~ gp(x)", "family": family}, {"x": month, "y": rng.poisson(mean)})
    means, sds = expected(fit, x=[51, 57])
    assert (fit.converged, codes_of(fit)) == (True, set())
    assert (np.abs(means - mean[[51, 57]]) < 4 * sds).all()
    assert (sds < 8).all()


def test_a_cycle_that_is_too_fine_for_any_waves_is_reported():
    day = np.arange(1100)
    y = np.sin(day * 2 * np.pi / 7) + day / 200 + np.random.default_rng(1).normal(size=1100)
    assert "small_basis" in codes_of(fit_of({"formula": "y ~ gp(x)"}, {"x": day, "y": y}))


@pytest.mark.parametrize("is_line", [False, True])
def test_far_rows_leave_the_others_their_curve(is_line):
    far = np.r_[x[:-3], x[-3:] + 10_000]
    mean = far / 1000 if is_line else np.sin(far) * (far < 20)
    fit = fit_of({"formula": "y ~ gp(x)"}, {"x": far, "y": mean + NOISE})
    means, sds = expected(fit, x=[2, 5, 5000])
    # The line leaves length scales from a cluster's width to the gap's, which no waves all serve.
    assert (fit.converged, codes_of(fit)) == (True, {"small_basis"} if is_line else set())
    assert (np.abs(means - ([0, 0, 5] if is_line else [*np.sin([2, 5]), 0])) < 4 * sds).all()
    assert sds[:2].max() < 0.1 < sds[2]
