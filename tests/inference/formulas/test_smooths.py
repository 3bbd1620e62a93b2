"""Smooths: their bases against mgcv's, their fits against the truth, and what they report."""

import numpy as np
import pytest

from bayesd.inference.analysis.plots.canvas import drawing
from bayesd.inference.analysis.plots.catalogue import sheet_of
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.numerics import smooths
from bayesd.inference.preparation import prepare_again
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.schemas.plots import PlotRequest
from tests.inference.model.reading import refusal
from tests.support.asking import ask, document
from tests.support.fitting import codes_of, fit_of, plain, prepared

_turns = np.arange(1, 81)
POINTS = np.c_[10 * (_turns * 0.618034 % 1) ** 2, 5 * (_turns * 0.414214 % 1)]
_rng = np.random.default_rng(0)
x, z, noise = *_rng.uniform(0, 1, (2, 400)), _rng.normal(size=400)
arm = np.array(["a", "b"])[np.arange(400) % 2]
GRID = np.linspace(0.05, 0.95, 10)


def fitted(formula, y, family="gaussian", **columns):
    return fit_of(
        {"formula": formula, "family": family}, {"y": y, "x": x, "z": z, "arm": arm} | columns
    )


def assert_follows(fit, truth, **rows):
    found = [row["expected"] for row in ask(fit, "predict", data=rows)["predictions"]["y"]]
    means, sds = (np.array([row[key] for row in found]) for key in ("mean", "sd"))
    assert fit.converged
    assert (np.abs(means - truth) < 4 * sds).all()
    assert sds.max() < np.ptp(truth) / 6


def spectrum_of_bends(columns, kind, k):
    basis = smooths.learn(POINTS[:, :columns], [kind] * len(k), k, centred=True)
    cuts = np.cumsum(basis["widths"])
    trends, bends, *_ = np.hsplit(smooths.evaluate(basis, POINTS[:, :columns]), cuts)
    free = np.linalg.qr(np.c_[np.ones(80), trends]).Q
    return np.linalg.svd(bends - free @ free.T @ bends)[1][[0, 1, -1]]


# From mgcv's smooth2random, as brms calls it: singular values of the first penalised block.
@pytest.mark.parametrize(
    ("kind", "k", "expected"),
    [
        ("tp", 10, [1.6498, 0.58377, 0.048811]),
        ("tp", 20, [2.0037, 0.70901, 0.012017]),
        ("cr", 10, [231.57, 81.794, 1.6695]),
        ("cc", 10, [44.022, 37.395, 1.0309]),
    ],
)
def test_a_curves_prior_is_mgcvs(kind, k, expected):
    assert spectrum_of_bends(1, kind, [k]) == pytest.approx(expected, rel=1e-4)


def test_a_surfaces_prior_is_mgcvs_up_to_its_scale():
    ratios = spectrum_of_bends(2, "tp", [30]) / [3.3769, 2.3416, 0.20772]
    assert ratios == pytest.approx(ratios.mean(), rel=0.01)
    assert spectrum_of_bends(2, "cr", [5, 5]) == pytest.approx(
        [0.90397, 0.34374, 0.015657], rel=0.01
    )


@pytest.mark.parametrize(
    ("columns", "kind", "k"), [(1, "tp", [10]), (1, "cc", [6]), (2, "tp", [30]), (2, "cr", [4, 5])]
)
def test_a_basis_owes_nothing_to_units_or_the_order_of_rows(columns, kind, k):
    def covariance(learnt_from, at):
        design = smooths.evaluate(smooths.learn(learnt_from, [kind] * len(k), k, centred=True), at)
        return design @ design.T

    own = POINTS[:, :columns]
    assert covariance(1e6 + 300 * own[::-1], 1e6 + 300 * own) == pytest.approx(
        covariance(own, own), abs=1e-5
    )


def test_a_curve_is_found_and_goes_on_as_a_line():
    fit = fitted("y ~ s(x)", np.sin(6 * x) + 0.3 * noise)
    assert_follows(fit, np.sin(6 * GRID), x=GRID)
    assert codes_of(fit) == set()
    beyond = ask(fit, "predict", data={"x": [1.5, 2, 2.5]})["predictions"]["y"]
    assert np.diff([row["expected"]["mean"] for row in beyond], 2) == pytest.approx(0, abs=1e-8)
    assert beyond[0]["flags"] == ["extrapolation"]


@pytest.mark.parametrize("term", ["s(x, by=arm)", "gp(x, by=arm)"])
def test_each_level_has_its_own_curve(term):
    fit = fitted(f"y ~ arm + {term}", np.where(arm == "a", np.sin(6 * x), 2 * x**2) + 0.2 * noise)
    assert_follows(fit, np.sin(6 * GRID), x=GRID, arm="a")
    assert_follows(fit, 2 * GRID**2, x=GRID, arm="b")
    assert f"{term.partition('(')[0]}(x):arm_sigma[b]" in fit.posterior.names
    with drawing():
        [panel] = sheet_of(PlotContext(FitView(fit), PlotRequest(kind="smooths"))).panels
        lines = {line.get_label(): line.get_xydata().T for line in panel.lines}
    assert np.std(lines["a"][1] - np.sin(6 * lines["a"][0])) < 0.08
    assert np.std(lines["b"][1] - 2 * lines["b"][0] ** 2) < 0.08


def test_a_slope_that_varies_keeps_its_level():
    fit = fitted("y ~ s(x, by=z)", 1 + z * (3 + np.sin(6 * x)) + 0.1 * noise)
    assert_follows(fit, 1 + 0.8 * (3 + np.sin(6 * GRID)), x=GRID, z=0.8)


@pytest.mark.parametrize("terms", ["s(x) + s(x, by=year)", "gp(x, by=year)"])
def test_a_slope_that_varies_may_be_of_a_number_far_from_zero(terms):
    def mean(x, year):
        wave = np.sin(6 * x)
        return (year - 2010) / 10 + wave if "gp" in terms else (year - 2010) / 10 * wave

    year = 2000 + np.arange(400) % 21
    fit = fitted(f"y ~ {terms}", mean(x, year) + 0.3 * noise, year=year)
    for own in (2001, 2019):
        assert_follows(fit, mean(GRID, own), x=GRID, year=own)


@pytest.mark.parametrize(
    ("terms", "curves"),
    [
        ("s(x, by=factor(z > 0.5))", 2),
        ("s(x, by=I(z > 0.5))", 2),
        ("s(x, by=interaction(high, arm))", 4),
        ("s(x) + s(x, by=ordered(high))", 2),
    ],
)
def test_any_kind_of_category_gives_each_level_a_curve(terms, curves):
    y = np.where(z > 0.5, np.sin(6 * x), 3 * x - 1.5) + 0.2 * noise
    fit = fitted(f"y ~ high + {terms}", y, high=1 * (z > 0.5))
    assert_follows(fit, 3 * GRID - 1.5, x=GRID, z=0.2, high=0, arm="a")
    assert_follows(fit, np.sin(6 * GRID), x=GRID, z=0.8, high=1, arm="b")
    with drawing():
        panels = sheet_of(PlotContext(FitView(fit), PlotRequest(kind="smooths"))).panels
        assert sum(line.get_linewidth() == 1.8 for own in panels for line in own.lines) == curves


def test_each_margin_of_a_surface_has_its_own_basis():
    fit = fitted('y ~ t2(x, z, bs=c("cc", "cr"))', np.sin(2 * np.pi * x) + z + 0.2 * noise)
    rows = {"x": [0.3, 0.3 + np.ptp(x), 0.3], "z": [0.2, 0.2, 0.2 + np.ptp(z)]}
    found = [row["expected"]["mean"] for row in ask(fit, "predict", data=rows)["predictions"]["y"]]
    assert found[1] == pytest.approx(found[0])
    assert found[2] > found[0] + 0.5


def test_the_advice_for_curves_by_group_predicts_a_new_group():
    data = {"y": noise + x, "x": x, "group": np.arange(400) % 8}
    advice = refusal({"formula": 'y ~ s(x, group, bs="fs")'}, data).message.partition("write ")[2]
    fit = fit_of({"formula": f"y ~ {advice.removesuffix('.')}"}, data)
    old, new = ask(fit, "predict", data={"x": 0.5, "group": [0, 9]})["predictions"]["y"]
    assert new["expected"]["sd"] > old["expected"]["sd"]


def test_a_cycle_closes_at_its_knots():
    month = np.arange(400) % 12 + 1
    y = np.cos(month * np.pi / 6 + 1) + 0.2 * noise
    fit = fitted('y ~ s(month, bs="cc", knots=[0.5, 12.5])', y, month=month)
    assert_follows(fit, np.cos(np.arange(1, 15) * np.pi / 6 + 1), month=np.arange(1, 15))


def test_december_is_not_january_by_default():
    month = np.arange(400) % 12 + 1
    fit = fitted('y ~ s(month, bs="cc")', np.sin(month * np.pi / 6) + 0.2 * noise, month=month)
    assert_follows(fit, np.sin(np.arange(1, 15) * np.pi / 6), month=np.arange(1, 15))


@pytest.mark.parametrize("kinds", [["cc"], ["cc", "cr"]])
@pytest.mark.parametrize(
    ("values", "length"),
    [
        (np.arange(1, 8), 7),
        (np.array([1, 2, 3, 5, 8, 11, 12]), 12),
        (np.arange(24), 24),
        (np.arange(25), 24),
        (np.arange(0, 24, 0.5), 24),
        (np.arange(0, 360, 10), 360),
        (np.linspace(-np.pi, np.pi, 20), 2 * np.pi),
        (np.linspace(-np.pi, np.pi, 20, endpoint=False), 2 * np.pi),
    ],
)
def test_a_cycle_has_its_length_whether_or_not_both_ends_are_recorded(values, length, kinds):
    points = np.c_[np.resize(values, 400), z][:, : len(kinds)]
    basis = smooths.learn(points, kinds, [5] * len(kinds), centred=True)
    later = points + [length, 0][: len(kinds)]
    assert smooths.evaluate(basis, later) == pytest.approx(smooths.evaluate(basis, points))


@pytest.mark.parametrize("term", ["s(x, z)", "t2(x, z)", "gp(x, z)"])
def test_a_surface_is_found_and_reported(term):
    fit = fitted(f"y ~ {term}", np.sin(4 * x) * z * 3 + 0.2 * noise)
    assert_follows(fit, np.sin(4 * GRID) * GRID[::-1] * 3, x=GRID, z=GRID[::-1])
    assert codes_of(fit) == set()
    assert term.encode() in document(fit, "plots", kind="smooths", format="svg")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_basis_that_is_too_small_is_reported(family):
    eta = 2 + np.sin(40 * x) / 2
    y = np.random.default_rng(1).poisson(np.exp(eta)) if family == "poisson" else eta + 0.5 * noise
    assert "small_basis" in codes_of(fitted("y ~ s(x)", y, family))
    assert "small_basis" not in codes_of(fitted("y ~ s(x, k=30)", y, family))


def test_few_distinct_values_lower_the_default_size_and_further_rows_keep_it():
    task, _ = prepared({"formula": "y ~ s(x)"}, {"x": np.arange(400) % 6, "y": noise})
    assert "smooth(data.x, k=6)" in task.recipe.statements[1]
    more = read_json(plain({"x": np.arange(400) % 20, "y": noise}), Limits())
    assert prepare_again(task.recipe, more, Limits())[1].frozen["smooth(data.x, k=6)"]["range"] == [
        [0],
        [19],
    ]


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        ("s(arm)", "by=category"),
        ("s(x, k=2)", "at least 3"),
        ("s(x, k=500)", "distinct values"),
        ("s(x, k=350)", "limit of 300"),
        ('s(arm, bs="re")', "(1|group)"),
        ('s(x, bs="ps")', "one of tp, cr, cc"),
        ('s(x, z, bs="cr")', "t2(x, z"),
        ("s(x, x)", "along a line"),
        ("s(x):z", "can only be added"),
        ("s(x, fx=TRUE)", "no argument 'fx'"),
        ("s(I(x > 0.5))", "too few to smooth"),
        ("te(x, z)", "t2("),
        ("gp(x, I(1000 * z))", "gp(scale(x), "),
        ("s(x, by=arm:z)", "interaction(g, h)"),
        ("gp(x, z, noise)", "1 to 2 columns"),
        ('gp(x, cov="periodic")', "one of exp_quad"),
    ],
)
def test_a_smooth_that_cannot_be_made_is_explained(term, advice):
    data = {"y": noise + x, "x": x, "z": z, "arm": arm, "noise": noise}
    assert advice in refusal({"formula": f"y ~ {term}"}, data).message


def test_a_new_grade_in_an_update_is_refused_with_advice():
    task, _ = prepared({"formula": "y ~ mo(m)"}, {"m": np.arange(400) % 4, "y": noise})
    more = read_json(plain({"m": np.arange(400) % 5, "y": noise}), Limits())
    with pytest.raises(InputError, match=r"holds '4'.*send all the rows to /fit"):
        prepare_again(task.recipe, more, Limits())
