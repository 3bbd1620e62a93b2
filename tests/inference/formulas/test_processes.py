"""Gaussian processes, against the exact posterior by quadrature."""

import numpy as np
import pytest
from scipy import special, stats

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


def exact(kernel, y):
    """The mean and sd of the log length scale, and of the function at NEW."""
    logs, moments = [], []
    lengths, sds = np.exp(np.linspace(-5, 2, 70)), np.exp(np.linspace(-2, 2, 25))
    for length in lengths:
        values, vectors = np.linalg.eigh(kernel(np.abs(x - x[:, None]) / 10 / length))
        across = kernel(np.abs(NEW[:, None] - x) / 10 / length) @ vectors
        for sd in sds:
            variances, own = sd**2 * values + 0.04, vectors.T @ y
            prior = stats.norm.logpdf(np.log(length), -1.5, 1) + stats.norm.logpdf(
                np.log(sd), 0, 0.5
            )
            logs.append(prior + stats.norm.logpdf(own, 0, np.sqrt(variances)).sum())
            mean = np.r_[np.log(length), sd**2 * across @ (own / variances)]
            moments.append([mean, mean**2 + np.r_[0, sd**2 - sd**4 * across**2 @ (1 / variances)]])
    mean, square = np.tensordot(special.softmax(logs), moments, 1)
    return mean, np.sqrt(square - mean**2)


@pytest.mark.parametrize(
    ("cov", "curve"),
    [
        ("exp_quad", np.sin(x)),
        ("exp_quad", np.sin(7 * x)),
        ("exp_quad", x / 4 - 1),
        ("matern52", np.sin(2 * x)),
        ("matern32", np.sin(x)),
    ],
    ids=["usual", "short", "long", "matern52", "matern32"],
)
def test_the_approximation_sizes_itself_to_the_exact_posterior(cov, curve):
    priors = {"gp(x)_sigma": "LogNormal(0, 0.5)", "gp(x)_length": "LogNormal(-1.5, 1)"}
    model = {"formula": [f'y ~ 0 + gp(x, cov="{cov}")', "sigma = 0.2"], "priors": priors}
    fit = fit_of(model, {"x": x, "y": curve + NOISE})
    assert fit.converged
    assert "small_basis" not in codes_of(fit)
    rows = [row["expected"] for row in ask(fit, "predict", data={"x": NEW})["predictions"]["y"]]
    lengths = np.log(draws_of(fit, "gp(x)_length"))
    means, sds = exact(KERNELS[cov], curve + NOISE)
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
