"""The replies equal ArviZ's on the downloaded file."""

import csv
import io

import arviz as az
import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.analysis.ranking import Entrant, by_prediction
from bayesd.schemas.errors import InputError
from bayesd.schemas.results import Waic
from tests.support.asking import ask, document, downloaded, fit_from, line_data, line_fit
from tests.support.fitting import fit_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning:arviz_stats")

GROUPED = [
    "y ~ Normal(level[g] + b * x, sigma)",
    "level[g] ~ Normal(0, 10)",
    "b ~ Normal(0, 10)",
    "sigma ~ HalfNormal(5)",
    'gap = level["p"] - level["q"]',
]


@pytest.fixture(scope="module")
def fit():
    data = line_data(40) | {"g": ["p", "q"] * 20}
    data["y"][7] += 25
    return fit_of(GROUPED, data, method="metropolis", draws=1501)


@pytest.fixture(scope="module")
def tree(fit, tmp_path_factory):
    return downloaded(fit, tmp_path_factory.mktemp("download"))


@pytest.mark.parametrize(("kind", "prob"), [("hdi", 0.95), ("eti", 0.8)])
def test_summary(fit, tree, kind, prob):
    found = ask(fit, "summary", interval=kind, prob=prob)["parameters"]
    table = az.summary(tree, ci_kind=kind, ci_prob=prob, round_to="none")
    assert list(found) == list(table.index)
    names = dict(zip(("lower", "upper"), table.columns[2:4], strict=True))
    for field in ("mean", "sd", "lower", "upper", "ess_bulk", "r_hat", "mcse_mean"):
        ours = [estimate[field] for estimate in found.values()]
        np.testing.assert_allclose(ours, table[names.get(field, field)], 1e-8, err_msg=field)
    assert found["b"]["ess_tail"] == pytest.approx(
        az.ess(tree, method="tail", prob=0.05)["b"].item()
    )
    for p, point in found["b"]["quantiles"].items():
        assert point == pytest.approx(np.quantile(tree.posterior["b"], float(p)))


def test_loo(fit, tree):
    found, expected = ask(fit, "loo", pointwise=True), az.loo(tree, pointwise=True)
    for field in ("elpd", "se", "p"):
        assert found[field] == pytest.approx(getattr(expected, field), rel=1e-7), field
    np.testing.assert_allclose(found["pointwise"]["elpd"], expected.elpd_i, 1e-7)
    np.testing.assert_allclose(found["pointwise"]["pareto_k"], expected.pareto_k, 1e-5)
    assert found["pareto_k"]["rows"] == np.flatnonzero(expected.pareto_k > expected.good_k).tolist()
    assert found["pareto_k"]["rows"] == [7]
    assert [warning["code"] for warning in found["warnings"]] == [
        *(w.code for w in fit.verdict.warnings),
        "pareto_k",
    ]


def test_waic(fit, tree):
    terms = tree.log_likelihood["y"].values.reshape(-1, 40)
    penalty = terms.var(axis=0, ddof=1)
    elpd = special.logsumexp(terms, axis=0) - np.log(len(terms)) - penalty
    found = ask(fit, "waic", pointwise=True)
    np.testing.assert_allclose(found["pointwise"]["elpd"], elpd)
    assert (found["p"], found["deviance"]) == pytest.approx((penalty.sum(), -2 * elpd.sum()))


def test_diagnostics(fit, tree):
    found = ask(fit, "diagnostics", vars=["b,sigma", "gap"])
    b = tree.posterior["b"]
    expected = b.azstats.autocorr(dim="draw").mean("chain")[:21]
    np.testing.assert_allclose(found["parameters"]["b"]["autocorrelation"], expected, atol=1e-10)
    flat = [tree.posterior[name].values.ravel() for name in ("b", "sigma", "gap")]
    np.testing.assert_allclose(found["correlation_matrix"]["matrix"], np.corrcoef(flat))
    assert found["acceptance_rates"]["all"] == pytest.approx(
        tree.sample_stats["accepted"].mean("draw").values
    )
    assert found["divergences"] is found["e_bfmi"] is None


def test_hamiltonian_diagnostics(tmp_path):
    rng = np.random.default_rng(0)
    depth = rng.integers(1, 11, (4, 100))
    sampler = {
        "energy": rng.normal(size=(4, 100)).cumsum(axis=1),
        "diverging": depth == 1,
        "tree_depth": depth,
        "reached_max_treedepth": depth == 10,
    }
    fit = fit_from(["a ~ Normal(0, 1)"], {}, {"a": rng.normal(size=400)}, stats=sampler)
    found, tree = ask(fit, "diagnostics"), downloaded(fit, tmp_path)
    np.testing.assert_allclose(found["e_bfmi"], az.bfmi(tree)["energy"])
    assert tree.sample_stats["diverging"].dtype == bool
    assert found["divergences"] == (depth == 1).sum()
    assert found["tree_depth"] == {
        "mean": depth.mean(),
        "max": 10,
        "saturated": (depth == 10).sum(),
    }


@pytest.mark.parametrize(
    "plot", ["plot_ppc_dist", "plot_ppc_pit", "plot_loo_pit", "plot_ppc_tstat"]
)
def test_arviz_plots_the_download_as_it_is(tree, plot):
    assert getattr(az, plot)(tree, backend="none").viz.children


def test_draws_as_json_and_csv(fit, tree):
    found = ask(fit, "draws", vars=["level[q]", "b"])["draws"]
    assert found["level[q]"] == tree.posterior["level"].sel(g="q").values.tolist()
    rows = list(csv.DictReader(io.StringIO(document(fit, "draws", format="csv").decode())))
    assert [float(row["b"]) for row in rows] == np.ravel(found["b"]).tolist()
    assert (rows[1501]["chain"], rows[1501]["draw"]) == ("1", "0")


def test_summary_as_csv(fit):
    rows = list(csv.DictReader(io.StringIO(document(fit, "summary", format="csv").decode())))
    for row, (name, estimate) in zip(rows, ask(fit, "summary")["parameters"].items(), strict=True):
        assert row["parameter"] == name
        assert float(row["upper"]) == estimate["upper"]
        assert float(row["q0.05"]) == estimate["quantiles"]["0.05"]


def test_a_name_cannot_become_a_spreadsheet_formula():
    fit = fit_from(["`=1+1` ~ Normal(0, 1)"], {}, {"=1+1": -np.arange(8)})
    assert document(fit, "summary", format="csv").decode().splitlines()[1].startswith("'=1+1,-3.5,")


@pytest.mark.parametrize(
    ("route", "options", "words"),
    [
        ("summary", {"vars": ["sigm"]}, "Did you mean 'sigma'"),
        ("draws", {"vars": ["level[z]"]}, "no parameter 'level.z.'"),
        ("loo", {"response": "x"}, "It observes y"),
        ("netcdf", {"groups": ["posterio"]}, "Did you mean 'posterior'"),
    ],
)
def test_unknown_names_are_refused(fit, route, options, words):
    with pytest.raises(InputError, match=words):
        document(fit, route, **options)


def test_groups_can_be_chosen(fit, tmp_path):
    tree = downloaded(fit, tmp_path, groups=["posterior,log_likelihood"])
    assert set(tree.children) == {"posterior", "log_likelihood"}


@pytest.mark.parametrize("value", ["0.1", "0.1 + 0 * a", "(a + 0.1) - a"])
def test_a_constant_has_no_r_hat(value):
    model = ["a ~ Normal(0, 1)", f"c = {value}"]
    fit = fit_of(model, method="metropolis", draws=4000)
    found = ask(fit, "summary")
    assert found["converged"]
    assert found["parameters"]["c"]["mean"] == pytest.approx(0.1)
    if value != "(a + 0.1) - a":
        assert found["parameters"]["c"]["r_hat"] is None
        assert (found["parameters"]["c"]["mean"], found["parameters"]["c"]["sd"]) == (0.1, 0)
        assert set(ask(fit, "diagnostics")["parameters"]["c"]["autocorrelation"]) == {None}


@pytest.mark.parametrize("route", ["summary", "diagnostics", "draws", "ppc"])
@pytest.mark.parametrize("count", [1, 3, 40])
def test_few_and_undefined_draws_still_give_a_reply(route, count):
    model = ["y ~ Normal(a, 1)", "a ~ Normal(0, 1)", "root = sqrt(a)", "huge = exp(1e4 * a)"]
    fit = fit_from(model, {"y": 1.5}, {"a": np.linspace(-1, 1, count)}, chains=1)
    assert ask(fit, route)["converged"]


def test_several_responses(tmp_path):
    model = ["u ~ Normal(a, 1)", "v ~ Poisson(exp(a))", "w ~ Normal(a, 3)", "a ~ Normal(0, 1)"]
    data = {"u": [0.1, -0.4, 0.9], "v": [0, 2, 1], "w": [1.0, 2.0]}
    fit = fit_from(model, data, {"a": np.random.default_rng(0).normal(0, 0.3, 2000)})
    tree = downloaded(fit, tmp_path)
    for name in data:
        assert ask(fit, "loo", response=name)["elpd"] == pytest.approx(
            az.loo(tree, var_name=name).elpd
        )
    terms = tree.log_likelihood
    tree.log_likelihood["both"] = terms["u"] + terms["v"].rename(v_dim_0="u_dim_0")
    expected = [az.loo(tree, var_name=name, pointwise=True).elpd_i for name in ("both", "w")]
    np.testing.assert_allclose(
        ask(fit, "loo", pointwise=True)["pointwise"]["elpd"], np.concatenate(expected)
    )
    assert tree.posterior_predictive["v"].dtype == np.int64
    assert {n: np.shape(d) for n, d in ask(fit, "ppc", draws=7)["draws"].items()} == {
        "u": (7, 3),
        "v": (7, 3),
        "w": (7, 2),
    }


def test_a_transformed_response_is_judged_on_its_own_scale(tmp_path):
    y = np.array([0.5, 2, 3, 11])
    a = np.random.default_rng(0).normal(1, 0.2, 400)
    fit = fit_from(["log(y) ~ Normal(a, 0.9)", "a ~ Normal(0, 1)"], {"y": y}, {"a": a})
    tree = downloaded(fit, tmp_path)
    exact = stats.lognorm(0.9, scale=np.exp(a[:, None])).logpdf(y)
    np.testing.assert_allclose(tree.log_likelihood["y"].values.reshape(-1, 4), exact)
    assert tree.observed_data["y"].values.tolist() == ask(fit, "ppc")["observed"]["y"] == y.tolist()
    assert tree.posterior_predictive["y"].min() > 0
    np.testing.assert_allclose(ask(fit, "ppc")["residuals"]["y"], y - np.exp(a + 0.405).mean())


def test_rows_are_numbered_as_in_the_request():
    data = {"y": [None, 0.1, None, -0.2, 40.0]}
    draws = {"a": np.random.default_rng(0).normal(size=1000)}
    fit = fit_from(
        ["y ~ Normal(a, 2)", "a ~ Normal(0, 1)"], data, draws, fields={"missing": "drop"}
    )
    assert ask(fit, "loo")["pareto_k"]["rows"] == [4]


def test_residuals_do_not_depend_on_the_replicates():
    data = line_data(3000)
    fit = line_fit(data)
    a, b = fit.posterior.pooled.mean(axis=1)
    found = ask(fit, "ppc", draws=2)["residuals"]["y"]
    np.testing.assert_allclose(found, data["y"] - a - b * data["x"], atol=1e-9)


@pytest.mark.parametrize("far", [0, 30, 1e4])
def test_waic_of_unlikely_rows(far):
    y, a = np.array([0.3, far]), np.random.default_rng(0).normal(0, 0.01, 400)
    fit = fit_from(["y ~ Normal(a, 1)", "a ~ Normal(0, 1)"], {"y": y}, {"a": a})
    terms = stats.norm(a[:, None]).logpdf(y)
    found = ask(fit, "waic", pointwise=True)["pointwise"]
    np.testing.assert_allclose(found["p"], terms.var(axis=0, ddof=1), 1e-6)
    exact = special.logsumexp(terms, axis=0, b=1 / 400) - terms.var(axis=0, ddof=1)
    np.testing.assert_allclose(found["elpd"], exact)


def scores(models, data, means):
    draws = np.random.default_rng(0).normal(0, 0.1, 400)
    fits = [
        fit_from(own, data, {"a": mean + draws}) for own, mean in zip(models, means, strict=True)
    ]
    return [Waic.model_validate(ask(fit, "loo", pointwise=True)) for fit in fits]


def test_one_row_has_no_standard_error():
    near, far = scores([["y ~ Normal(a, 1)", "a ~ Normal(0, 9)"]] * 2, {"y": 0}, [0, 5])
    reply = by_prediction([Entrant("near", None, near), Entrant("far", None, far)], "loo")
    assert near.se is reply.models[1].dse is reply.best is None


def test_models_are_compared_row_by_row_however_their_statements_are_ordered():
    model = ["u ~ Normal(a, 1)", "w ~ Normal(a, 3)", "a ~ Normal(0, 1)"]
    first, second = scores([model, model[::-1]], {"u": [0.1, -3, 0.9], "w": [1, 2]}, [0, 0])
    assert first.pointwise == second.pointwise


def test_an_undefined_draw_is_an_empty_cell():
    fit = fit_from(["a ~ Normal(0, 1)", "null = sqrt(a)"], {}, {"a": [-1, 4]}, chains=1)
    lines = document(fit, "draws", format="csv").decode().split("\r\n")
    assert lines == ["chain,draw,a,null", "0,0,-1.0,", "0,1,4.0,2.0", ""]
