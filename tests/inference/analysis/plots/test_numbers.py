"""What the plots show, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayesd.inference.analysis.plots.canvas import drawing, number
from bayesd.inference.analysis.plots.catalogue import sheet_of
from bayesd.inference.analysis.plots.chains import rank_excess
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.plots.curves import bin_edges
from bayesd.inference.analysis.plots.density_grid import density_grid
from bayesd.inference.analysis.plots.regression import curves
from bayesd.inference.analysis.plots.replication import replicates
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.tables.table import Column
from bayesd.schemas.plots import PlotRequest
from tests.support.asking import fit_from, line_data, line_fit, line_posterior
from tests.support.fitting import LIMIT


def panels_of(fit, kind, **options):
    with drawing():
        return sheet_of(PlotContext(FitView(fit), PlotRequest(kind=kind, **options))).panels


def test_both_bands_of_a_line_are_the_exact_ones():
    mean, covariance = line_posterior(**line_data())
    [panel] = panels_of(line_fit(), "regression", interval="eti", prob=0.8)
    z = stats.norm.ppf(0.9)
    for band, noise in zip(panel.collections, (4, 0), strict=True):
        x, y = band.get_paths()[0].vertices.T
        design = np.column_stack([np.ones(len(x)), x])
        sd = np.sqrt(np.einsum("ij,jk,ik->i", design, covariance, design) + noise)
        error = np.sqrt(0.1 * 0.9 / 4000) / stats.norm.pdf(z)
        assert np.abs(np.abs(y - design @ mean) / sd - z).max() < LIMIT * error


def test_other_columns_are_averaged_over_and_not_held_at_their_mean():
    rng = np.random.default_rng(0)
    z, b = rng.normal(size=5000), rng.normal(1, 0.01, 100)
    data = {"x": rng.normal(size=5000), "z": z, "y": np.ones(5000)}
    fit = fit_from(["y ~ Poisson(exp(b * x + z))", "b ~ Normal(0, 1)"], data, {"b": b})
    x = np.array([-1.0, 0, 2])
    view = FitView(fit)
    found = curves(view, view.responses["y"], "x", Column(x), rng)
    assert found.means[0] == pytest.approx(np.exp(np.outer(x, b)) * np.exp(z).mean(), rel=0.02)


@pytest.mark.parametrize(
    ("model", "data", "exact"),
    [
        (["p ~ Gamma(5, 2)"], {}, stats.gamma(5, scale=0.5)),
        (["p ~ Exponential(1e6)"], {}, stats.expon(scale=1e-6)),
        (["p ~ Beta(1, 1)", "k ~ Binomial(100, p)"], {"k": 65}, stats.beta(66, 36)),
        (["p ~ Poisson(4)"], {}, stats.poisson(4)),
    ],
)
def test_the_target_is_the_normalised_density(model, data, exact):
    grid = density_grid(FitView(fit_from(model, data, {"p": exact.rvs(400, random_state=0)})))
    heights = (exact.pmf if grid.discrete else exact.pdf)(grid.points[0])
    assert grid.heights == pytest.approx(heights, rel=0.005, abs=1e-9)


def test_the_target_of_a_narrow_ridge():
    data = line_data()
    data["x"] = data["x"] + 300
    grid = density_grid(FitView(line_fit(data)))
    exact = stats.multivariate_normal(*line_posterior(**data)).pdf(np.moveaxis(grid.points, 0, -1))
    assert grid.heights == pytest.approx(exact, rel=0.001, abs=1e-9)


def test_a_mode_that_the_draws_missed_is_in_view():
    model = ["x ~ Mixture([0.3, 0.7], [Normal(0, 1), Normal(40, 1)])"]
    fit = fit_from(model, {}, {"x": np.random.default_rng(0).normal(size=400)})
    grid = density_grid(FitView(fit))
    assert grid.masses[grid.points[0] > 20].sum() == pytest.approx(0.7, abs=0.001)
    assert panels_of(fit, "density")[0].get_xlim()[1] > 41


def test_the_prior_curve_is_the_prior():
    x, y = panels_of(line_fit(), "prior_posterior")[0].lines[0].get_data()
    heights = stats.norm(0, 10).pdf(x)
    assert y == pytest.approx(heights / heights.max())


def test_each_entry_of_a_vector_gets_its_own_prior_curve():
    draws = {"b": np.random.default_rng(0).normal(size=(100, 2))}
    fit = fit_from(["b ~ Normal([0, 1], [2, 3], shape=2)"], {}, draws)
    x, y = panels_of(fit, "prior_posterior")[1].lines[0].get_data()
    heights = stats.norm(1, 3).pdf(x)
    assert y == pytest.approx(heights / heights.max())


def censored_fit(law, true, lowest, highest):
    data = {"y": np.clip(true, lowest, highest), "low": true <= lowest, "high": true >= highest}
    model = [f"y ~ Censored({law}, left=low, right=high)", "m ~ Normal(3, 1)"]
    return fit_from(model, data, {"m": np.full(400, 3.0)})


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("law", "exact"), [("Normal(m, 1)", stats.norm(3)), ("Poisson(m)", stats.poisson(3))]
)
def test_the_survival_curve_of_censored_data_is_the_true_one(law, exact, side):
    rng = np.random.default_rng(0)
    true, bounds = exact.rvs(4000, random_state=rng), rng.integers(0, 7, 4000)
    limits = (bounds, np.inf) if side == "left" else (-np.inf, bounds)
    *copies, own = panels_of(censored_fit(law, true, *limits), "ppc", lines=1)[0].lines
    for x, y in (own.get_data(), copies[0].get_data()):
        known = (x > 1.1) & (x < 4.9) & (x != np.round(x))
        share = exact.cdf(x) if side == "left" else exact.sf(x)
        # At least a quarter of the rows tell of each of these values.
        assert np.abs(y - share)[known].max() < LIMIT * 0.5 / np.sqrt(1000)


def test_the_residuals_of_censored_data_are_those_of_the_true_values():
    fit = censored_fit("Normal(m, 1)", np.random.default_rng(0).normal(3, 1, 3000), 2, 3.5)
    errors = panels_of(fit, "residuals")[0].lines[0].get_ydata()
    assert stats.kstest(errors, "norm").pvalue > 0.001


def test_a_slope_is_not_drawn_on_the_scale_of_a_far_larger_intercept():
    sizes, rng = {"a": 150, "b": 0.9, "c": 2, "d": 1e-4}, np.random.default_rng(0)
    draws = {name: rng.normal(size, size / 10, 100) for name, size in sizes.items()}
    fit = fit_from([f"{name} ~ Normal(0, 100)" for name in sizes], {}, draws)

    def rows(**options):
        panels = panels_of(fit, "forest", **options)
        return ["".join(text.get_text() for text in own.get_yticklabels()) for own in panels]

    assert rows() == ["a", "bc", "d"]
    assert rows(vars=["a,b"]) == ["ab"]


def test_rank_lines_are_each_chains_distribution_function_less_the_pooled_one():
    chains = np.random.default_rng(0).normal([[0], [0], [1]], size=(3, 500))
    levels, excess = rank_excess(chains)
    ranks = stats.rankdata(chains).reshape(chains.shape) / chains.size
    assert excess == pytest.approx((ranks[..., None] <= levels).mean(axis=1) - levels, abs=0.003)


def test_pareto_k_is_drawn_at_the_rows_of_the_request():
    data = {"y": [0.1, None, -0.3, 30, 0.2]}
    draws = {"m": np.random.default_rng(0).normal(size=400)}
    fit = fit_from(
        ["y ~ Normal(m, 1)", "m ~ Normal(0, 1)"], data, draws, fields={"missing": "drop"}
    )
    assert panels_of(fit, "pareto_k")[0].texts[0].get_text() == "3"


def test_a_reference_may_name_anything():
    model = ["`x:z` ~ Normal(0, 1)", "`f(x, 2)` ~ Normal(0, 1, shape=2)"]
    fit = fit_from(model, {}, {"x:z": np.zeros(4), "f(x, 2)": np.zeros((4, 2))})
    query = PlotRequest(kind="posterior", ref=["x:z:-1.5,f(x, 2)[1]:2e3", "0"])
    assert PlotContext(FitView(fit), query).references == {0: [-1.5, 0], 1: [0], 2: [2000, 0]}


@given(st.floats(-1e15, 1e15), st.floats(1e-12, 1e12))
def test_a_printed_number_is_within_a_twentieth_of_its_spread(value, spread):
    printed = float(number(value, spread).replace(",", ""))
    assert abs(printed - value) <= 0.0501 * spread + 1e-15 * abs(value)


@given(st.integers(-1000, 1000), st.integers(0, 10**6))
def test_bins_of_whole_numbers_cover_them_evenly(low, width):
    edges = bin_edges((low, low + width), 50, whole=True)
    assert edges[0] < low and low + width < edges[-1] and len(edges) <= 51
    assert len(set(np.diff(edges))) == 1 and edges[0] % 1 == 0.5


@pytest.mark.parametrize("levels", [[10, 20, 50], [3, 2, 1]])
def test_ratings_are_set_against_a_fit_on_their_own_scale(levels):
    y, shares = np.repeat(levels, [100, 100, 200]), [0.25, 0.25, 0.5]
    draws = {"threshold": np.tile([-np.log(3), 0], (400, 1))}
    model = {"formula": "y ~ 1", "family": "cumulative"}
    fit = fit_from(model, {"y": y}, draws, fields={"levels": {"y": levels}})
    assert panels_of(fit, "residuals")[0].lines[0].get_ydata() == pytest.approx(y - y.mean())

    [panel] = panels_of(fit, "ppc")
    assert [text.get_text() for text in panel.get_xticklabels()] == list(map(str, levels))
    assert [bar.get_center()[0] for bar in panel.patches] == pytest.approx([0, 1, 2])
    assert [bar.get_height() / 400 for bar in panel.patches] == shares
    assert panel.lines[0].get_ydata() / 400 == pytest.approx(shares, abs=LIMIT * 0.5 / 20)

    view = FitView(fit)
    observed, copies = replicates(view, view.responses["y"], 50, np.random.default_rng(0))
    assert set(copies.flat) == set(observed) == set(levels)
