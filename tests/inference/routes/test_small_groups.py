"""Many small groups, against Gauss-Hermite quadrature on a grid."""

import numpy as np
import pytest
from scipy import special, stats

from tests.support.exact import on_grid
from tests.support.fitting import LIMIT, assert_posterior, draws_of, fit_of

RNG, GROUPS = np.random.default_rng(0), 120
G = np.arange(2 * GROUPS) // 2
Y = RNG.binomial(1, special.expit(RNG.normal(-0.5, 2, GROUPS)[G]))
PRIORS = ["a ~ Normal(0, 2)", "t ~ HalfNormal(2)"]
A, T = np.linspace(-3, 2, 250), np.linspace(0.01, 6, 300)
NODES, WEIGHTS = special.roots_hermitenorm(80)
LOGITS = A[:, None, None] + T[:, None] * NODES


def pair(successes):
    return special.expit(LOGITS) ** successes * special.expit(-LOGITS) ** (2 - successes) * WEIGHTS


@pytest.mark.parametrize(
    "spelling",
    [
        ["y ~ Bernoulli(logit_p=e[g])", "e[g] ~ Normal(a, t)"],
        ["y ~ Bernoulli(logit_p=e[g])", "e = a + t * z", "z[g] ~ Normal(0, 1)"],
    ],
)
def test_pairs_of_binary_outcomes_have_their_exact_posterior(spelling):
    fit = fit_of(spelling + PRIORS, {"y": Y, "g": G}, route="hamiltonian")
    successes = Y.reshape(-1, 2).sum(axis=1)
    log = sum(count * np.log(pair(k).sum(axis=2)) for k, count in enumerate(np.bincount(successes)))
    log -= (A[:, None] ** 2 + T**2) / 8
    mass = special.softmax(log)
    assert fit.converged
    assert_posterior(fit, "a", on_grid(A, special.logsumexp(log, axis=1)))
    assert_posterior(fit, "t", on_grid(T, special.logsumexp(log, axis=0)))
    for k in range(3):
        shares = mass[..., None] * pair(k) / pair(k).sum(axis=2, keepdims=True)
        mean = (shares * LOGITS).sum()
        sd = np.sqrt((shares * (LOGITS - mean) ** 2).sum())
        name = f"e[{np.flatnonzero(successes == k)[0]}]"
        noise = sd / np.sqrt(fit.posterior.mixing.ess_bulk[fit.posterior.names.index(name)])
        assert abs(draws_of(fit, name).mean() - mean) < LIMIT * noise
        assert abs(draws_of(fit, name).std() - sd) < LIMIT * noise


def test_effects_that_are_the_only_parameters_have_their_exact_posterior():
    fit = fit_of(
        ["y ~ Bernoulli(logit_p=e[g])", "e[g] ~ Normal(0, 3)"],
        {"y": Y, "g": G},
        route="hamiltonian",
    )
    logits = np.linspace(-15, 15, 600)
    mass = stats.norm.pdf(logits, 0, 3) * stats.binom.pmf(Y[:2].sum(), 2, special.expit(logits))
    assert fit.converged
    assert_posterior(fit, "e[0]", on_grid(logits, np.log(mass)))
