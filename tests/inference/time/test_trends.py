"""The broken line of `trend`, within the fitted times and after them."""

import numpy as np
import pytest

from bayesd.inference.graph.nodes import constant
from bayesd.inference.model.coordinates import NonCentring, Space
from bayesd.inference.routes import planner
from tests.inference.model.reading import refusal
from tests.support.asking import ask, fit_from
from tests.support.fitting import LIMIT, fit_of, model_of

T = np.arange(61.0)
DATA = {"t": T, "y": np.sin(T)}
DRAWS = 8000


def statements(change=0.1, swing=2):
    """The changes lie at 10, 30 and 50, and the swings at 0, 10, ..., 60."""
    return [
        "y ~ Normal(trend(t, c, slope=0.5, swings=s), 1)",
        f"c ~ Laplace(0, {change}, shape=3)",
        f"s ~ Normal(0, {swing}, shape=7)",
    ]


def expected(model, changes, swings, times, draws=DRAWS):
    values = {"c": np.tile(changes, (draws, 1)), "s": np.tile(swings, (draws, 1))}
    rows = ask(fit_from(model, DATA, values), "predict", data={"t": times})["predictions"]["y"]
    return [np.array([row["expected"][key] for row in rows]) for key in ("mean", "sd")]


def test_the_slope_is_that_of_the_whole_broken_line():
    rng = np.random.default_rng(1)
    changes, swings = rng.normal(size=3), rng.normal(size=7)
    line = np.maximum(T[:, None] - [10, 30, 50], 0) @ changes + np.interp(T, T[::10], swings)
    line += 0.5 * (T - 30) - np.polyval(np.polyfit(T, line, 1), T)
    assert expected(statements(), changes, swings, T, draws=8)[0] == pytest.approx(line, abs=1e-8)


def test_new_changes_add_up_and_new_swings_pass():
    later, none = np.array([65, 70, 75, 100.0]), (np.zeros(3), np.zeros(7))
    close = {"rel": LIMIT * np.sqrt(2 / DRAWS)}  # As for the sd of draws with a kurtosis of 9.
    swings = expected(statements(change=1e-9), *none, later)[1]
    assert swings == pytest.approx(2 * np.sqrt([0.25, 1, 0.5, 1]), **close)
    # Changes of variance 2 b^2, at one in 20 steps, give a level the variance 2 b^2 h^3 / 60.
    changes = expected(statements(swing=1e-9), *none, [80, 100, 180])[1]
    assert changes == pytest.approx(np.sqrt(0.02 * np.array([20, 40, 120]) ** 3 / 60), **close)


def test_the_coordinates_of_swings_leave_their_sum_with_the_changes_alone():
    model = model_of(statements(), DATA)
    space = Space(model.variables.values(), model.table, {"s": NonCentring(constant(0))})
    points = np.tile(np.random.default_rng(1).normal(size=10), (2, 1))
    points[1, space.slices["c"]] += [1, -2, 3]
    values = space.constrain(points)
    assert space.unconstrain(values) == pytest.approx(points)
    lines = [expected(statements(), values["c"][k], values["s"][k], T, 8)[0] for k in (0, 1)]
    assert lines[0] == pytest.approx(lines[1], abs=1e-8)


def test_a_slow_wave_is_not_carried_on_as_a_new_slope():
    rng, t = np.random.default_rng(1), np.arange(300)
    heights = np.r_[rng.normal(size=18), -1.5, 1.5]  # It ends on a steep rise.
    y = np.interp(t, np.linspace(0, 299, 20), heights) + rng.normal(0, 0.3, 300)
    fit = fit_of({"formula": "y ~ trend(t) + ar(t)"}, {"t": t, "y": y})
    [later] = ask(fit, "predict", data={"t": [360]})["predictions"]["y"]
    assert fit.verdict.converged
    assert abs(later["predictive"]["median"]) < 1.5 and later["predictive"]["sd"] < 3


@pytest.mark.parametrize("swings", ["1", "c[0]", "one"])
def test_swings_are_a_vector_parameter(swings):
    model = [f"y ~ Normal(trend(t, c, swings={swings}) + one[0], 1)", statements()[1]]
    model.append("one ~ Normal(0, 1, shape=1)")
    assert "swings=" in refusal(model, {"t": [1, 2, 3], "y": [1, 3, 2]}).message


def test_a_draw_of_a_collapsed_trend_costs_the_same_at_any_length():
    def cost(rows):
        data = {"t": np.arange(rows), "y": np.sin(np.arange(rows))}
        route = next(planner.routes(model_of({"formula": "y ~ trend(t)"}, data), ["collapsed"]))
        return route.formulation.latent_model.decomposition.cost

    assert cost(20_000) < 1.5 * cost(2000)
