"""The general sampler, against closed forms."""

from collections import defaultdict

import numpy as np
import pytest
from scipy import stats

from bayesd.inference import costs, engine, parallel
from bayesd.inference.samplers.hamiltonian import sampler
from bayesd.inference.samplers.hamiltonian.warm_up import WarmUp
from tests.support.exact import Schools
from tests.support.fitting import LIMIT, assert_posterior, codes_of, draws_of, fit_of, prepared

SCHOOLS = Schools()
# With its prior in a potential, `x` cannot be non-centred.
FUNNEL = ["v ~ Normal(0, 3)", "x ~ Flat(shape=4)", "target += -sum(x^2) * exp(-v) / 2 - 2 * v"]


def sampled(model=SCHOOLS.statements, data=SCHOOLS.data, **sampling):
    return fit_of(model, data, route="hamiltonian", **sampling)


def figures_of(fit):
    return fit.verdict.steps[-1].figures


def assert_mean(values, exact):
    """For (chains, draws). The error comes from the means of long batches, not from the fit."""
    batches = values.reshape(32, -1).mean(axis=1)
    assert abs(batches.mean() - exact) < LIMIT * batches.std(ddof=1) / np.sqrt(len(batches))


def test_a_correlated_and_badly_scaled_normal_is_sampled_in_few_steps():
    sds, means = np.logspace(-3, 3, 6), np.array([5, -3, 0, 40, 1e3, -2e4])
    statements, before = [], "0"
    for k, (mean, sd) in enumerate(zip(means, sds, strict=True)):
        z, share = f"(x{k} - {mean}) / {sd}", 1 - 0.99**2 * bool(k)
        statements += [f"x{k} ~ Flat()", f"target += -({z} - 0.99 * {before})^2 / {2 * share}"]
        before = z
    fit = sampled(statements, {})
    assert fit.converged
    for k in range(6):
        assert_posterior(fit, f"x{k}", stats.norm(means[k], sds[k]))
    z = (np.array([draws_of(fit, f"x{k}") for k in range(6)]).T - means) / sds
    assert_mean(np.square(z[:, 1] - z[:, 0]), 2 * (1 - 0.99))
    assert figures_of(fit)["leapfrog_steps"] < 8


@pytest.mark.parametrize("seed", range(2))
def test_the_neck_of_a_funnel_gets_its_share(seed):
    fit = sampled(FUNNEL, {}, draws=40_000, seed=seed)
    assert figures_of(fit)["refined_share"] > 0.01
    for p in (0.01, 0.05, 0.5):
        assert_mean(draws_of(fit, "v") < stats.norm.ppf(p, 0, 3), p)


def test_a_funnel_has_one_mode():
    assert "multimodal" not in codes_of(sampled(FUNNEL, {}))


@pytest.mark.parametrize(
    ("prior", "exact"),
    [
        ("Beta(0.5, 0.3)", stats.beta(0.5, 0.3)),
        ("Gamma(0.2, 3)", stats.gamma(0.2, scale=1 / 3)),
        ("TruncatedNormal(0, 1, lower=6, upper=7)", stats.truncnorm(6, 7)),
        ("Laplace(2, 1)", stats.laplace(2)),
        ("StudentT(3, 1, 2)", stats.t(3, 1, 2)),
    ],
)
def test_bounded_and_heavy_tailed_targets(prior, exact):
    fit = sampled([f"x ~ {prior}"], {})
    assert fit.converged
    assert_posterior(fit, "x", exact)


def test_both_tails_of_a_cauchy_are_reached():
    fit = sampled(["x ~ Cauchy(0, 1)"], {}, draws=10_000)
    assert fit.converged
    for p in (0.02, 0.25, 0.75, 0.98):
        assert_mean(draws_of(fit, "x") < stats.cauchy.ppf(p), p)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("wall", "data", "exact"),
    [
        (["target += log(x > 0.5)"], {}, stats.truncnorm(0.5, np.inf)),
        (["target += 0 * sqrt(x - 0.5)"], {}, stats.truncnorm(0.5, np.inf)),
        (["y ~ Uniform(x - 1, x + 1)"], {"y": [1, 1.5]}, stats.truncnorm(0.5, 2)),
    ],
)
def test_a_hard_wall_is_sampled_rightly_or_flagged(wall, data, exact, seed):
    fit = sampled(["x ~ Normal(0, 1)", *wall], data, seed=seed)
    if fit.converged:
        assert_posterior(fit, "x", exact)
    else:
        assert codes_of(fit) & {"divergences", "undefined_density"}


def test_the_draws_do_not_depend_on_the_number_of_cores(monkeypatch):
    monkeypatch.setattr(costs, "WORTH_A_THREAD", 0)
    found = []
    for cores, seed in [(1, 1), (2, 1), (2, 2)]:
        monkeypatch.setattr(parallel, "cores", lambda cores=cores: cores)
        found.append(sampled(seed=seed).posterior.matrix)
    assert np.array_equal(found[0], found[1])
    assert not np.array_equal(found[1], found[2])


class Canceled(Exception):
    pass


class Watcher:
    """Records each report, and cancels once a stage is under way."""

    def __init__(self, last_stage=None):
        self.fractions, self.last_stage, self.is_long = defaultdict(list), last_stage, False

    def report(self, stage, fraction):
        self.fractions[stage].append(fraction)
        if stage == self.last_stage and fraction > 0:
            raise Canceled

    def expect_long(self):
        self.is_long = True

    def watch(self, **sampling):
        task, _ = prepared(SCHOOLS.statements, SCHOOLS.data, sampling={"seed": 1, **sampling})
        return engine.fit(task, self, ["hamiltonian"])


def test_progress_goes_through_the_stages_in_order(monkeypatch):
    monkeypatch.setattr(costs, "HAMILTONIAN_STRETCH", 1e5)
    watcher = Watcher()
    watcher.watch()
    assert list(watcher.fractions) == ["compiling", "tuning", "sampling", "checking"]
    for stage in ("tuning", "sampling"):
        own = watcher.fractions[stage]
        assert own == sorted(own) and own[0] == 0 and 0.7 < own[-1] <= 1
    assert not watcher.is_long


@pytest.mark.parametrize("stage", ["tuning", "sampling"])
def test_a_canceled_fit_stops_at_once(monkeypatch, stage):
    monkeypatch.setattr(costs, "HAMILTONIAN_STRETCH", 1e5)
    watcher = Watcher(stage)
    with pytest.raises(Canceled):
        watcher.watch()
    assert list(watcher.fractions)[-1] == stage
    assert watcher.fractions[stage][-1] < 0.5


def test_a_long_warm_up_asks_for_the_long_queue_before_it_starts():
    class Brief(Watcher):
        def expect_long(self):
            raise Canceled

    watcher = Brief()
    with pytest.raises(Canceled):
        watcher.watch(tune=10**7)
    assert "tuning" not in watcher.fractions


def test_the_chains_start_from_init(monkeypatch):
    starts = []

    def noted(centring, points, *rest):
        starts.append(centring.space.constrain(points))
        return WarmUp(centring, points, *rest)

    monkeypatch.setattr(sampler, "WarmUp", noted)
    fit = sampled(init={"mu": -20, "tau": 0.01})
    assert starts[0]["mu"] == pytest.approx(-20, abs=1)
    assert np.log(starts[0]["tau"]) == pytest.approx(np.log(0.01), abs=1)
    assert fit.converged
    assert_posterior(fit, "tau", SCHOOLS.tau)


@pytest.mark.parametrize("tune", [40, 1000])
def test_tune_is_the_length_of_the_warm_up(monkeypatch, tune):
    counts, window = [], WarmUp.window

    def counted(warm_up, count, report):
        counts.append(count)
        window(warm_up, count, report)

    monkeypatch.setattr(WarmUp, "window", counted)
    assert_posterior(sampled(tune=tune), "tau", SCHOOLS.tau)
    assert sum(counts) == pytest.approx(tune, abs=2)


def test_target_accept_sets_the_step_size():
    bold, careful = (sampled(target_accept=rate) for rate in (0.6, 0.97))
    # The last step size comes from some 200 transitions, whose acceptances have an sd of 0.4.
    assert figures_of(bold)["acceptance_rate"] == pytest.approx(0.6, abs=LIMIT * 0.4 / 200**0.5)
    assert figures_of(careful)["acceptance_rate"] == pytest.approx(0.97, abs=0.02)
    assert figures_of(careful)["step_size"] < figures_of(bold)["step_size"] / 2
    assert_posterior(bold, "tau", SCHOOLS.tau)


@pytest.mark.parametrize(("chains", "draws"), [(1, 99), (3, 777), (5, 1001), (7, 1313), (16, 50)])
def test_any_number_of_chains_and_draws_is_given(chains, draws):
    fit = sampled(chains=chains, draws=draws)
    assert fit.converged
    assert fit.posterior.values["tau"].size == chains * draws
    assert {own.shape for own in fit.sample_stats.values()} == {(chains, draws)}
    assert_posterior(fit, "tau", SCHOOLS.tau)


def test_a_wall_is_no_divergence_and_biases_nothing():
    """The greater of two standard normals is skew normal."""
    model = ["z ~ Normal(0, 1, shape=45)", "target += where(z[0] > z[1], 0, -inf)"]
    fit = fit_of(model, route="hamiltonian", draws=4000)
    assert fit.converged
    assert_posterior(fit, "z[0]", stats.skewnorm(1))


def test_a_jump_in_the_density_is_no_divergence_and_biases_nothing():
    model = ["z ~ Normal(0, 1, shape=45)", "target += where(z[0] > 2.5, 5, 0)"]
    fit = fit_of(model, route="hamiltonian", draws=4000)
    beyond = np.exp(5) * stats.norm.sf(2.5)
    assert "divergences" not in codes_of(fit)
    assert np.mean(draws_of(fit, "z[0]") > 2.5) == pytest.approx(
        beyond / (beyond + stats.norm.cdf(2.5)),
        abs=LIMIT * 0.5 / fit.posterior.mixing.ess_bulk[0] ** 0.5,
    )


def test_a_step_among_many_rows_is_found():
    x, rng = np.linspace(0, 10, 200), np.random.default_rng(0)
    y = rng.normal(1.0 * (x > 6))
    fit = sampled(["y ~ Normal(x > c, 1)", "c ~ Uniform(0, 10)"], {"x": x, "y": y})
    grid = (x[1:] + x[:-1]) / 2
    weights = np.exp(stats.norm.logpdf(y, x > grid[:, None]).sum(axis=1) + 250)
    assert_mean(draws_of(fit, "c"), np.average(grid, weights=weights))
