import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats

from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.kfold import kfold
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.criticism import KfoldRequest
from bayesd.schemas.errors import InputError
from tests.support.asking import ask, downloaded, fit_from, line_data, line_fit, line_posterior
from tests.support.fitting import LIMIT, fit_of


def test_asking_for_few_replicates_does_not_coarsen_the_p_values():
    fit = line_fit()
    few, usual = ask(fit, "ppc", draws=2), ask(fit, "ppc")
    assert (few["statistics"], few["coverage"]) == (usual["statistics"], usual["coverage"])
    assert few["draws"]["y"] == usual["draws"]["y"][25::50]


def test_statistics_and_coverage_follow_from_the_replicates():
    reply = ask(line_fit(line_data(400)), "ppc", draws=200)
    observed, draws = np.array(reply["observed"]["y"]), np.array(reply["draws"]["y"])
    named = {
        "mean": np.mean,
        "sd": stats.tstd,
        "min": np.min,
        "max": np.max,
        "skewness": stats.skew,
    }
    for name, statistic in named.items():
        found, own = reply["statistics"]["y"][name], statistic(draws, axis=1)
        assert found["observed"] == pytest.approx(statistic(observed))
        assert found["p_value"] == (own > statistic(observed)).mean()
    for text, share in reply["coverage"]["y"].items():
        p = float(text)
        assert abs(share - p) < LIMIT * np.sqrt(p * (1 - p) / 400)


def test_a_check_rejects_a_normal_for_counts_and_accepts_a_poisson():
    data = {"y": np.random.default_rng(0).poisson(0.8, 300)}
    normal = ask(fit_of(["y ~ Normal(m, s)", "m ~ Normal(0, 5)", "s ~ HalfNormal(5)"], data), "ppc")
    poisson = ask(fit_of(["y ~ Poisson(m)", "m ~ Gamma(1, 1)"], data), "ppc")
    assert normal["statistics"]["y"]["zeros"]["p_value"] == 0
    assert 0.01 < poisson["statistics"]["y"]["zeros"]["p_value"] < 0.99
    assert stats.kstest(normal["loo_pit"]["y"], "uniform").pvalue < 1e-4
    assert stats.kstest(poisson["loo_pit"]["y"], "uniform").pvalue > 1e-3


def left_out(data, kept, x):
    mean, covariance = line_posterior(data["x"][kept], data["y"][kept])
    design = np.column_stack([np.ones_like(x), x])
    return stats.norm(design @ mean, np.sqrt(4 + np.vecdot(design @ covariance, design)))


def test_loo_pit_and_r_squared_of_a_line(tmp_path):
    data = line_data(12)
    fit = line_fit(data)
    reply = ask(fit, "ppc")
    for row, found in enumerate(reply["loo_pit"]["y"]):
        [exact] = left_out(data, np.arange(12) != row, data["x"][[row]]).cdf(data["y"][row])
        # The weights leave about half of the draws' worth.
        assert abs(found - exact) < LIMIT * np.sqrt(exact * (1 - exact) / 2000)
    tree = downloaded(fit, tmp_path)
    tree.posterior["mu"] = tree.posterior["a"] + tree.posterior["b"] * xr.DataArray(
        data["x"], dims="row"
    )
    exact = az.residual_r2(tree, pred_mean="mu", obs_name="y", summary=False)
    assert (reply["r2"]["y"]["mean"], reply["r2"]["y"]["sd"]) == pytest.approx(
        (exact.mean(), exact.std())
    )


class TestShrinkage:
    DATA = {"g": list("ABBCCCC"), "y": [4, 1, 3, 0, 2, 5, 1], "n": [5, 5, 9, 2, 4, 8, 6]}
    ROWS = np.array([1, 2, 4])

    def table(self, model, **draws):
        [table] = ask(fit_from(model, self.DATA, draws), "summary")["shrinkage"]
        assert (table["by"], list(table["groups"])) == (["g"], list("ABC"))
        return {key: [row[key] for row in table["groups"].values()] for key in table["groups"]["A"]}

    @pytest.mark.parametrize(
        ("mean", "prior", "scale"),
        [("u[g]", "Normal(0, tau)", 1), ("tau * u[g]", "Normal(0, 1)", 3)],
    )
    def test_normal_means(self, mean, prior, scale):
        u = np.random.default_rng(0).normal(size=(400, 3))
        model = [f"y ~ Normal({mean}, 2)", f"u[g] ~ {prior}", "tau ~ HalfNormal(1)"]
        found = self.table(model, u=u, tau=np.full(400, 3))
        assert (found["rows"], found["raw"]) == ([1, 2, 4], [4, 2, 2])
        assert found["pooled"] == pytest.approx(scale * u.mean(axis=0))
        assert found["shrinkage"] == pytest.approx(4 / self.ROWS / (4 / self.ROWS + 9))

    def test_rates_and_counts(self):
        u, a = np.random.default_rng(0).uniform(0.1, 0.9, (400, 3)), np.full(400, 0.5)
        found = self.table(
            ["y ~ Binomial(n, u[g])", "u[g] ~ Beta(a, 2)", "a ~ Gamma(1, 1)"], u=u, a=a
        )
        trials = np.array([5, 14, 20])
        assert found["raw"] == pytest.approx([4, 4, 8] / trials)
        assert found["pooled"] == pytest.approx(u.mean(axis=0))
        assert found["shrinkage"] == pytest.approx(2.5 / (2.5 + trials))
        found = self.table(["y ~ Poisson(u[g])", "u[g] ~ Gamma(a, 2)", "a ~ Gamma(1, 1)"], u=u, a=a)
        assert found["shrinkage"] == pytest.approx(2 / (2 + self.ROWS))

    def test_fixed_effects_have_no_table(self):
        fit = fit_from(
            ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0, 9)"], self.DATA, {"u": np.ones((8, 3))}
        )
        assert ask(fit, "summary")["shrinkage"] == []


@pytest.mark.parametrize(
    ("centre", "spread", "diagnosis"),
    [(0, 50, "ok"), (-3, 0.5, "prior_data_conflict"), (2, 0.02, "prior_dominates")],
)
def test_sensitivity_equals_arviz_and_the_closed_form(centre, spread, diagnosis, tmp_path):
    y = np.array([1.0, 2.0, 2.5, 2.5])
    fit = fit_of(["y ~ Normal(m, 1)", f"m ~ Normal({centre}, {spread})", "c = 2"], {"y": y})
    reply = ask(fit, "sensitivity")
    found, tree = reply["parameters"]["m"], downloaded(fit, tmp_path)
    m = tree.posterior["m"]
    tree["log_prior"] = xr.Dataset({"m": m.copy(data=stats.norm(centre, spread).logpdf(m))})
    for group in ("prior", "likelihood"):
        exact = az.psense(tree, var_names="m", group=group)["m"].item()
        # The two smooth the largest weights differently.
        assert found[group] == pytest.approx(exact, rel=0.03, abs=1e-3)
    precision = 4 + spread**-2
    mean = (y.sum() + centre / spread**2) / precision
    shift = (centre - mean) / spread**2 / np.sqrt(precision) * np.log(2)
    assert abs(found["prior_shift"] - shift) < LIMIT * (np.sqrt(2) * abs(shift) + 1) / np.sqrt(4000)
    assert found["diagnosis"] == diagnosis
    assert [w["code"] for w in reply["warnings"]] == [diagnosis] * (diagnosis != "ok")
    assert reply["parameters"]["c"]["prior"] is None


def test_a_scale_that_the_groups_decide_is_not_said_to_rest_on_its_prior():
    y = 10 * stats.norm.ppf(np.linspace(0.05, 0.95, 12))
    model = ["y ~ Normal(u[g], 0.1)", "u[g] ~ Normal(0, tau)", "tau ~ HalfNormal(7)"]
    reply = ask(fit_of(model, {"y": y, "g": np.arange(12)}), "sensitivity")
    assert (reply["priors"], reply["warnings"]) == (["tau"], [])
    assert reply["parameters"]["tau"]["diagnosis"] == "prior_matters"


def test_kfold_equals_the_closed_form():
    data = line_data()
    reply = ask(line_fit(), "kfold", k=4, pointwise=True)
    folds, found = np.array(reply["folds"]), np.array(reply["pointwise"]["elpd"])
    assert sorted(np.bincount(folds)) == [7, 7, 8, 8]
    for fold in range(4):
        out = folds == fold
        exact = left_out(data, ~out, data["x"][out]).logpdf(data["y"][out])
        # A row's likelihood varies over the draws by less than its mean.
        assert np.abs(found[out] - exact).max() < LIMIT / np.sqrt(4000)
    assert reply["elpd"] == pytest.approx(found.sum()) and 0 < reply["p"] < 5


def test_groups_that_are_left_out_are_drawn_from_the_population():
    data = {"y": np.array([1.0, 1.5, -1.0, 0.0, 0.5, 2.0]), "g": list("AABBBC")}
    model = [
        "y ~ Normal(u[g], 1)",
        "u[g] ~ Normal(m, 1)",
        "m ~ Normal(0, 1)",
        'gap = u["A"] - u["B"]',
    ]
    reply = ask(fit_of(model, data), "kfold", group="g", pointwise=True)
    same = np.equal.outer(data["g"], data["g"])
    assert np.array_equal(np.equal.outer(reply["folds"], reply["folds"]), same)
    covariance = 1 + same + np.eye(6)
    for row, found in enumerate(reply["pointwise"]["elpd"]):
        kept = ~same[row]
        gain = np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[kept, row])
        exact = stats.norm(gain @ data["y"][kept], np.sqrt(3 - gain.sum())).logpdf(data["y"][row])
        assert abs(found - exact) < LIMIT * 1.5 / np.sqrt(4000)


@pytest.mark.parametrize(
    ("options", "words"), [({"k": 31}, "has 30"), ({"group": "g"}, "no column 'g'")]
)
def test_impossible_folds_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        ask(line_fit(), "kfold", **options)


def test_refits_report_their_progress_and_can_be_stopped():
    class Stopping:
        def report(self, stage, fraction):
            if stage.startswith("fold 2 of 10"):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kfold(FitView(line_fit()), KfoldRequest(), QuestionContext(monitor=Stopping()))
