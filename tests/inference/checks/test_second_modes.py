"""A second mode in one entry is found among any number of others, and binds every route."""

import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.attempt import Attempt
from bayesd.inference.checks import second_modes
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.parallel import array_work
from bayesd.inference.routes.planner import proposal_routes, routes
from bayesd.inference.run import Run
from bayesd.inference.structure.conjugacy import find_conjugacy
from bayesd.schemas.fit import Sampling
from tests.inference.model.examples import MODELS, example, points_in
from tests.support.fitting import LIMIT, fit_of, model_of, routes_of

ROBUST = ["y ~ StudentT(3, u[g], 0.3)", "u[g] ~ Normal(0, tau)", "tau ~ HalfNormal(5)"]
SPLIT = [-2, -2.1, -1.9, 2, 2.1, 1.9]


def groups(count, last=SPLIT):
    """Every group but the last has a gross outlier, and so fits worse than the last."""
    rng = np.random.default_rng(0)
    y = rng.normal(0, 1, (count, 1)) + rng.normal(0, 0.3, (count, 6))
    y[:, 0] += 500
    y[-1] = last
    return {"y": y.ravel(), "g": np.repeat(np.arange(count), 6)}


def attempt_on(model, seed=0):
    return Attempt(Run(model, Sampling(), np.random.default_rng(seed)), find_conjugacy(model))


def exact_draws(data, within=(-9, 9)):
    """Of each effect with tau at 3, by a grid; those of the last only within an interval."""
    grid, rng = np.linspace(-9, 9, 1801), np.random.default_rng(1)
    heights = stats.t.logpdf(data["y"].reshape(-1, 6, 1), 3, grid, 0.3).sum(axis=1) - grid**2 / 18
    heights[-1, (grid < within[0]) | (grid > within[1])] = -np.inf
    return np.array([rng.choice(grid, 4000, p=p) for p in special.softmax(heights, axis=1)]).T


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [60, 700])
def test_the_normal_approximation_gives_way_however_badly_other_groups_fit(count, seed):
    model = model_of(ROBUST, groups(count))
    with array_work(), pytest.raises(Declined, match="several modes"):
        next(proposal_routes(model)).search(attempt_on(model, seed))


@pytest.mark.parametrize("route", ["laplace", "hamiltonian"])
def test_outliers_alone_are_no_second_mode(route):
    fit = fit_of(ROBUST, groups(60, last=[0, 0.1, -0.2, 0.3, 0.1, 9]), route=route)
    assert fit.converged
    assert not fit.verdict.warnings
    assert routes_of(fit) == [route]


@pytest.mark.parametrize(
    ("last", "within", "missed"),
    [
        (SPLIT, (-9, 9), False),
        (SPLIT, (0, 9), True),
        (SPLIT, (-9, 0), True),
        ([-2, -2.2, -1.8, 2, 2, 2], (-9, 9), False),
        ([-2, -2.2, -1.8, 2, 2, 2], (0, 9), True),
        ([-2, -2, 2, 2, 2, 2], (0, 9), False),  # The other mode holds next to nothing.
    ],
)
@pytest.mark.parametrize(
    ("statements", "name"),
    [
        (["y ~ StudentT(3, u[g], 0.3)", "u[g] ~ Normal(0, 3)"], "u"),
        (["y ~ StudentT(3, 3 * z[g], 0.3)", "z[g] ~ Normal(0, 1)"], "z"),
    ],
)
def test_draws_that_miss_one_groups_second_mode_are_a_fault(statements, name, last, within, missed):
    data = groups(100, last)
    model, draws = model_of(statements, data), exact_draws(data, within)
    posterior = Posterior.from_values(model, {name: draws / (3 if name == "z" else 1)}, 4)
    faults = second_modes.check(model, posterior, singly=False)
    assert [fault.parameters for fault in faults] == [[f"{name}[99]"]] * missed


def test_a_second_mode_is_seen_through_an_intercept_that_blurs_it():
    data = groups(30)
    model = model_of(
        ["y ~ StudentT(3, a + u[g], 0.3)", "u[g] ~ Normal(-a, 3)", "a ~ Normal(0, 5)"], data
    )
    a = np.random.default_rng(2).normal(0, 5, 4000)
    values = {"a": a, "u": exact_draws(data, (0, 9)) - a[:, None]}
    [fault] = second_modes.check(model, Posterior.from_values(model, values, 4), singly=False)
    assert fault.parameters == ["u[29]"]


def test_entries_that_share_rows_are_scanned_one_by_one():
    data = groups(50)
    data["X"] = np.eye(50)[data["g"]] + 1e-6
    model = model_of(["y ~ StudentT(3, X @ b, 0.3)", "b ~ Normal(0, 3, shape=50)"], data)
    posterior = Posterior.from_values(model, {"b": exact_draws(data, (0, 9))}, 4)
    assert [fault.parameters for fault in second_modes.check(model, posterior, singly=True)] == [
        ["b[49]"]
    ]


@pytest.mark.parametrize("shift", [0, 0.4])
def test_the_modes_of_a_split_group_are_weighed_rightly(shift):
    data = groups(60, last=np.add(SPLIT, shift))
    u, tau = np.linspace(-9, 9, 1800), np.linspace(0.5, 2, 150)
    rows = stats.t.logpdf(data["y"].reshape(-1, 6, 1), 3, u, 0.3).sum(axis=1)
    likelihoods, priors = special.softmax(rows, axis=1), stats.norm.pdf(u[:, None], 0, tau)
    marginals = likelihoods @ priors
    of_tau = special.softmax(np.log(marginals).sum(axis=0) - tau**2 / 50)
    above = (likelihoods[-1] * (u > 0)) @ priors / marginals[-1] @ of_tau

    fit = fit_of(ROBUST, data)
    assert fit.converged
    error = np.sqrt(above * (1 - above) / fit.posterior.mixing.ess_bulk.min())
    assert abs(np.mean(fit.posterior.values["u"][..., 59] > 0) - above) < LIMIT * error


def test_far_modes_are_weighed_rightly_or_named_and_the_remedy_works():
    sides = np.concatenate([side + np.linspace(-0.1, 0.1, 9) for side in (-6, 6)])
    data = groups(59, last=np.zeros(6))
    data = {"y": np.append(data["y"], sides), "g": np.append(data["g"], [59] * 18)}
    fit = fit_of(ROBUST, data)
    if fit.converged:  # The data are symmetric, and a converged fit has 400 effective draws.
        assert np.mean(fit.posterior.values["u"][..., 59] > 0) == pytest.approx(0.5, abs=0.1)
    else:
        first = fit.verdict.warnings[0]
        assert (first.code, first.parameters) == ("multimodal", ["u[59]"])
    data["g"][-9:] = 60
    assert fit_of(ROBUST, data).converged


@pytest.mark.parametrize(("centres", "passes"), [([-5], False), ([5], False), ([-5, 5], True)])
def test_modes_that_one_route_found_bind_those_after_it(centres, passes):
    model = model_of(["y ~ Normal(a^2, 1)", "a ~ Normal(0, 9)"], {"y": [25]})
    attempt, rng = attempt_on(model), np.random.default_rng(0)
    with array_work():
        attempt.search(Target(model))
        attempt.give_way("any", Declined("it has several modes"))
        # A later search that sees one mode does not undo the finding.
        attempt.search(Target(model_of(["a ~ Normal(5, 0.1)"])))
        trace = attempt.trace("any", {"a": rng.normal(rng.choice(centres, 4000), 0.1)})
        assert attempt.passes(trace) == passes
    assert [fault.code for fault in trace.failures] == ([] if passes else ["multimodal"])


def test_a_mode_that_a_climb_in_the_latent_entries_found_binds_later_routes():
    y = np.tile([-3, 5], 30) + np.repeat(np.linspace(-0.1, 0.1, 30), 2)
    model = model_of(
        ["y ~ Cauchy(a + b * x, 0.5)", "a ~ Normal(0, 5)", "b ~ Normal(0, 0.001)"],
        {"y": y, "x": y * 0 + 1},
    )
    route = next(routes(model, ["laplace"]))
    attempts = [attempt_on(model, seed) for seed in range(6)]
    for attempt in attempts:
        with array_work(), pytest.raises(Declined, match="several modes"):
            route.search(attempt)
    finding = next(attempt.findings[0] for attempt in attempts if attempt.findings)
    for signs, codes in [([1, 1], ["multimodal"]), ([-1, -1], ["multimodal"]), ([1, -1], [])]:
        values = {"a": 1 + 4.0 * np.repeat(signs, 10), "b": np.zeros(20)}
        faults = finding.faults(Posterior.from_values(model, values, 2), mixed=True)
        assert [fault.code for fault in faults] == codes


@pytest.mark.parametrize("name", MODELS)
def test_a_scan_in_one_pass_agrees_with_the_whole_density(name):
    model = example(name)
    space = Space(model.variables.values(), model.table)
    draws = space.constrain(points_in(space, 20))
    draw, distances = {n: value[:1] for n, value in draws.items()}, np.array([0, 0.1, -0.2])
    joint = Program([model.log_joint], model.table)
    with array_work():
        for scan in second_modes.Scanner(model, draws).scans(model.variables.values(), singly=True):
            found = scan.log_densities(draw, np.tile(distances, (len(scan.places), 1)))
            for place, own in zip(scan.places, found, strict=True):
                moves = np.outer(distances, np.arange(scan.coordinates.variable.node.size) == place)
                values, log_slopes = scan.coordinates.moved(draw, moves)
                whole = joint({n: np.broadcast_to(v, (3, *v.shape[1:])) for n, v in values.items()})
                expected = whole[0][0] + log_slopes[:, place]
                np.testing.assert_allclose(own - own[0], expected - expected[0], atol=1e-8)
