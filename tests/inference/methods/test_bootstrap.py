"""`bootstrap`, against closed forms, sandwich errors and a plain loop of refits."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from bayesd.inference import engine
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.run import Unwatched
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import UpdateRequest
from tests.support.asking import ask
from tests.support.fitting import LIMIT, codes_of, draws_of, fit_of, plain

LINE = ["Intercept", "x"]


def resampled(model, data, family="gaussian", **options):
    model = {"formula": model, "family": family} if isinstance(model, str) else model
    return fit_of(model, data, method="bootstrap", **{"draws": 500} | options)


def estimates(fit, names, field="estimate"):
    return np.array([getattr(fit.verdict.details.estimates[name], field) for name in names])


def assert_errors(fit, names, expected, slack=0.0):
    """`slack` allows for a reference that holds only in large samples."""
    assert fit.converged
    noise = LIMIT / np.sqrt(2 * fit.posterior.draws)
    assert estimates(fit, names, "se") == pytest.approx(expected, rel=noise + slack)


def sandwich(scores, information):
    bread = np.linalg.inv(information)
    return np.sqrt(np.diag(bread @ scores.T @ scores @ bread))


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    g = np.arange(600) % 60
    x = rng.normal(size=600) + rng.normal(size=60)[g]
    y = 1 + x + rng.normal(size=60)[g] + rng.normal(size=600) * (0.3 + np.abs(x))
    columns = {"x": x, "y": y, "g": g, "w": rng.lognormal(0, 0.6, 600)}
    return columns | {"yes": 1 * (y > 1), "n": rng.integers(1, 6, 600), "day": np.arange(600)}


def test_the_error_of_a_mean_is_unbiased_in_a_small_sample():
    y = np.array([1.0, 2, 4, 7, 12, 13])
    fit = resampled(["y ~ Normal(m, 1)", "m ~ Normal(0, 0.1)"], {"y": y}, draws=4000)
    assert estimates(fit, ["m"]) == pytest.approx(y.mean())
    assert_errors(fit, ["m"], stats.sem(y))
    assert "few_units" in codes_of(fit)


@pytest.mark.parametrize("cluster", [None, "g"])
def test_a_line_has_the_sandwich_errors(table, cluster):
    kind = {"cov_type": "cluster", "cov_kwds": {"groups": table["g"]}} if cluster else {}
    peer = sm.OLS(table["y"], sm.add_constant(table["x"])).fit(**{"cov_type": "HC1"} | kind)
    fit = resampled("y ~ x", table, cluster=cluster)
    assert estimates(fit, LINE) == pytest.approx(peer.params, rel=1e-5)
    assert_errors(fit, LINE, peer.bse, 0.03)
    assert codes_of(fit) == {"approximation"}
    shown = ask(fit, "summary")["parameters"]["x"]
    assert [shown["mean"], shown["sd"]] == pytest.approx([peer.params[1], draws_of(fit, "x").std()])


@pytest.mark.parametrize(
    ("scale", "times"), [("true", 1), ("false", 1), ("false", 1e5), ("false", 1e-3)]
)
def test_survey_errors_do_not_depend_on_the_scale_of_the_weights(table, scale, times):
    X, y, w = sm.add_constant(table["x"]), table["yes"], table["w"]
    peer = sm.GLM(y, X, sm.families.Binomial(), var_weights=w).fit()
    p = expit(X @ peer.params)
    expected = sandwich(X * (w * (y - p))[:, None], X.T * (w * p * (1 - p)) @ X)
    fit = resampled(f"yes | weights(w, scale={scale}) ~ x", table | {"w": w * times}, "bernoulli")
    assert estimates(fit, LINE) == pytest.approx(peer.params, abs=1e-4)
    assert_errors(fit, LINE, expected, 0.03)


@pytest.mark.parametrize("is_whole", [False, True])
def test_intervals_cover_under_informative_weights(is_whole):
    """High values are sampled more often, and weigh less."""
    rng, studies, rows = np.random.default_rng(1), 40, 300
    covered = 0
    for seed in range(studies):
        y = rng.normal(size=8 * rows)
        chance = np.where(y > 0, 1 / 5, 1 / 20)
        taken = rng.random(len(y)) < chance
        data = {"y": y[taken], "w": 1 / chance[taken] / (1 if is_whole else 7)}
        fit = resampled("y | weights(w) ~ 1", data, draws=100, seed=seed)
        assert ("whole_weights" in codes_of(fit)) == is_whole
        covered += stats.percentileofscore(draws_of(fit, "Intercept"), 0) // 5 not in (0, 19, 20)
    assert stats.binomtest(covered, studies, 0.9).pvalue > 1e-3


def test_cases_are_the_rows_written_out():
    counted = {"x": np.array([0, 0, 1, 1]), "y": np.array([0, 1, 0, 1]), "n": [120, 80, 50, 150]}
    written = {name: np.repeat(counted[name], counted["n"]) for name in "xy"}
    # Woolf's errors of a log odds, and of a log odds ratio.
    expected = np.sqrt(np.cumsum(1 / np.array(counted["n"]))[[1, 3]])
    fit = resampled("y | weights(n) ~ x", counted, "bernoulli", resample="cases")
    assert_errors(fit, LINE, expected, 0.02)
    assert codes_of(fit) == {"approximation"}
    assert_errors(resampled("y ~ x", written, "bernoulli", resample="cases"), LINE, expected, 0.02)
    assert ask(fit, "kfold", k=2)["converged"]
    with pytest.raises(InputError, match='"resample": "cases"'):
        resampled("y | weights(n) ~ x", counted, "bernoulli")


def test_censored_rows_match_a_loop_of_refits():
    rng = np.random.default_rng(2)
    t = rng.lognormal(size=80)
    t, c = np.minimum(t, 2), 1 * (t > 2)
    model = ["t ~ Censored(Exponential(rate), code=c)", "rate ~ Exponential(1)"]
    picks = rng.integers(80, size=(40_000, 79))
    rates = (1 - c)[picks].sum(axis=1) / t[picks].sum(axis=1)
    fit = resampled(model, {"t": t, "c": c})
    assert stats.ks_2samp(draws_of(fit, "rate"), rates).pvalue > 1e-4


def test_a_kinked_likelihood_matches_a_loop_of_refits():
    rng = np.random.default_rng(3)
    X = sm.add_constant(rng.normal(size=50))
    y = X.sum(axis=1) + rng.normal(size=50)

    def median_slope(rows):
        """By the dual of the linear program of least absolute deviations."""
        dual = optimize.linprog(-y[rows], A_eq=X[rows].T, b_eq=[0, 0], bounds=(-1, 1))
        return -dual.eqlin.marginals[1]

    slopes = [median_slope(rows) for rows in rng.integers(50, size=(400, 49))]
    fit = resampled(["y ~ Laplace(X @ b, 1)", "b ~ Flat(shape=2)"], {"X": X, "y": y}, draws=200)
    assert fit.converged
    # Both have atoms, which rounding would otherwise split.
    ours, theirs = (a + rng.normal(0, 0.003, len(a)) for a in (draws_of(fit, "b[1]"), slopes))
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-4


def test_ordered_and_unordered_categories_have_the_sandwich_errors(table):
    x, grade = table["x"], np.digitize(table["y"], [0, 2])
    data = {"x": x, "grade": grade + 1, "kind": np.array(list("abc"))[grade]}
    ordered = OrderedModel(grade, x[:, None], distr="logit")
    peak = ordered.fit(method="newton", disp=False).params
    expected = sandwich(ordered.score_obs(peak), -ordered.hessian(peak))
    assert_errors(resampled("grade ~ x", data, "cumulative"), ["x"], expected[:1], 0.03)
    unordered = sm.MNLogit(grade, sm.add_constant(x))
    peak = unordered.fit(disp=False).params.ravel("F")
    expected = sandwich(unordered.score_obs(peak), -unordered.hessian(peak))
    fit = resampled("kind ~ x", data, "categorical")
    assert_errors(fit, ["Intercept[b]", "x[b]", "Intercept[c]", "x[c]"], expected, 0.05)


def test_a_row_is_resampled_with_all_its_trials():
    rng = np.random.default_rng(4)
    n = rng.integers(10, 40, 200)
    k = rng.binomial(n, rng.beta(2, 3, 200))
    p = k.sum() / n.sum()
    fit = resampled("k | trials(n) ~ 1", {"k": k, "n": n}, "binomial")
    assert_errors(fit, ["Intercept"], np.linalg.norm(k - n * p) / (n.sum() * p * (1 - p)), 0.01)


@pytest.mark.parametrize("family", ["gaussian", "asym_laplace"])
@pytest.mark.parametrize("label", ["a", "z"], ids=["reference", "other"])
def test_a_rare_level_does_not_converge_however_few_draws_are_stored(table, label, family):
    data = {"y": table["y"][:61], "kind": [label] * 3 + ["m"] * 58}
    fit = resampled("y ~ kind", data, family, draws=1, chains=1)
    assert not fit.converged
    assert "no_optimum" in codes_of(fit)


def test_resamples_that_separate_are_counted():
    """All are separated that lack one of the two rows which overlap."""
    data = {"x": np.arange(40.0), "y": [0] * 19 + [1, 0] + [1] * 19}
    fit = resampled("y ~ x", data, "bernoulli")
    [fault] = [own for own in fit.verdict.warnings if own.code == "no_optimum"]
    share = 2 * (39 / 40) ** 39 - (38 / 40) ** 39
    assert not fit.converged
    assert float(fault.message[3:5]) / 100 == pytest.approx(share, abs=LIMIT * 0.5 / 2000**0.5)


@pytest.mark.parametrize(
    ("formula", "family", "cluster"),
    [("yes ~ y", "bernoulli", None), ("y ~ C(n)", "gaussian", "n")],
)
def test_with_no_refit_there_is_no_standard_error(table, formula, family, cluster):
    fit = resampled(formula, table, family, cluster=cluster)
    assert not fit.converged
    assert {own.se for own in fit.verdict.details.estimates.values()} == {None}


@pytest.mark.parametrize("y", [[1.0] * 40, [0.0] * 20 + [1] * 81 + [2] * 20])
def test_refits_that_never_differ_do_not_converge(y):
    law = "Laplace" if np.ptp(y) else "Normal"
    fit = resampled([f"y ~ {law}(m, 1)", "m ~ Flat()"], {"y": y})
    assert not fit.converged
    assert codes_of(fit) - {"approximation"} in ({"poor_approximation"}, {"no_optimum"})
    assert fit.verdict.details.estimates["m"].se is None


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + ar()", {"fields": {"time": "day"}}, "depends on others"),
        ("y ~ lag(x)", {"fields": {"time": "day"}}, "depends on others"),
        ("w | cens(yes) ~ x", {"family": "cox"}, "depends on others"),
        ("y ~ x + (1|g)", {}, "ignores the priors"),
        ("y ~ x", {"cluster": "yes"}, r"there are 2.*\(1\|yes\)"),
        ("y ~ x", {"cluster": "gg"}, "no column 'gg'"),
        ("y | weights(w) ~ x", {"resample": "cases"}, "whole"),
        ("y | weights(n) ~ x", {"resample": "cases", "cluster": "g"}, "Leave 'resample' out"),
    ],
)
def test_what_cannot_be_resampled_is_refused(table, formula, options, message):
    with pytest.raises(InputError, match=message):
        resampled(formula, table, **options)


def test_a_row_with_no_cluster_is_missing(table):
    data = table | {"g": [None, *table["g"][1:].tolist()]}
    with pytest.raises(InputError, match="'g' in row 0"):
        resampled("y ~ x", data, cluster="g")
    fit = resampled("y ~ x", data, cluster="g", fields={"missing": "drop"}, draws=100)
    assert fit.task.recipe.dropped_rows == [0]


def test_an_update_resamples_the_clusters_of_all_rows(table):
    old, new = ({name: table[name][at] for name in "xyg"} for at in (slice(300), slice(300, None)))
    view = FitView(resampled("y ~ x", old, cluster="g"))
    task, _ = updated(view, UpdateRequest(), read_json(plain(new), Limits()), Limits())
    peer = sm.OLS(table["y"], sm.add_constant(table["x"])).fit(
        cov_type="cluster", cov_kwds={"groups": table["g"]}
    )
    assert_errors(engine.fit(task, Unwatched()), LINE, peer.bse, 0.03)


def test_results_keep_the_clusters_or_refuse(table):
    fit = resampled("y ~ x", table, cluster="g", draws=250)
    [[row]] = ask(fit, "predict", data={"x": [0]})["predictions"].values()
    assert row["expected"]["sd"] == pytest.approx(*estimates(fit, ["Intercept"], "se"), rel=0.01)
    assert ask(fit, "kfold", k=2, group="g")["converged"]
    for route, options in (("evidence", {}), ("bayes-factor", {"parameter": "x"})):
        with pytest.raises(InputError, match="independent"):
            ask(fit, route, **options)


def test_weights_that_add_up_to_a_population_need_no_option(table):
    fits = [resampled("y | weights(w) ~ x", table | {"w": k * table["w"]}) for k in (1, 300)]
    assert estimates(fits[1], LINE) == pytest.approx(estimates(fits[0], LINE), rel=1e-4)
    assert_errors(fits[1], LINE, estimates(fits[0], LINE, "se"))
    assert "scale_weights=true" in fits[1].task.recipe.statements[0]
