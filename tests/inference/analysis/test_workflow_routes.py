"""Checking, updating and comparing, and each question over HTTP."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats

from tests.support.asking import LINE, line_data, line_posterior
from tests.support.fitting import LIMIT, plain

NOISE = LIMIT / np.sqrt(4000)
FLAT_LINE = ["y ~ Normal(a, 2)", "a ~ Normal(0, 10)"]
COIN = ["heads ~ Binomial(n, p)", "p ~ Beta(2, 2)"]


def post(api, path, status=200, **body):
    if "data" in body:
        body["data"] = plain(body["data"])
    reply = api.post(path, json=body)
    assert reply.status_code == status, reply.text
    return reply.json()


def compare(api, *jobs, status=200, **options):
    return post(api, "/compare", status, jobs=[job.split("/")[-1] for job in jobs], **options)


def updated(api, job, data, **options):
    return post(api, f"{job}/update", data=data, **options)["links"]["self"]


def estimate(api, job, name):
    return api.get(f"{job}/summary").json()["parameters"][name]


def assert_mean(found, exact):
    assert abs(found["mean"] - exact.mean()) < NOISE * exact.std()
    assert abs(found["sd"] / exact.std() - 1) < NOISE


@pytest.fixture(scope="module")
def line(api):
    return api.fit(LINE, line_data(60))


def test_the_examples_in_the_description_run(api):
    schemas = api.get("/openapi.json").json()["components"]["schemas"]
    [body] = schemas["FitRequest"]["examples"][:1]
    job = api.post("/fit?wait=300", json=body).json()["links"]["self"]
    assert post(api, "/check", **body)["prior_predictive"]
    for route in ("predict", "query", "effects", "update", "kfold"):
        [example] = schemas[f"{route.title()}Request"]["examples"]
        assert post(api, f"{job}/{route}", **example)["converged"], route
    assert api.get(f"{job}/sensitivity").json()["parameters"]


def test_a_worker_predicts_as_the_api_process_does(api, line):
    few, many = (
        post(api, f"{line}/predict", data={"x": [2.0] * n})["predictions"]["y"] for n in (1, 3000)
    )
    assert few[0]["expected"] == pytest.approx(many[-1]["expected"])
    assert (
        "row 2999" in post(api, f"{line}/predict", 422, data={"x": [2.0] * 2999 + [None]})["detail"]
    )


@pytest.mark.parametrize("route", ["predict", "query", "effects", "update", "kfold"])
@pytest.mark.parametrize("body", [{"data": 5}, {"data": None}, {"data": [1]}, {"dat": {}}, []])
def test_malformed_bodies_are_refused(api, line, route, body):
    assert api.post(f"{line}/{route}", json=body).status_code == 422


def test_an_uploaded_table_stands_for_data(api, line):
    dataset = api.post("/datasets", content="x,y\n1,2\n3,4\n").json()["id"]
    sent = post(api, f"{line}/predict", data={"x": [1, 3], "y": [2, 4]})
    assert post(api, f"{line}/predict", dataset=dataset) == sent
    assert post(api, f"{line}/update", dataset=dataset)["size"]["rows"] == 62
    assert post(api, "/check", model={"statements": LINE}, dataset=dataset)["rows"] == 2


def test_a_repeated_request_joins_the_same_computation(api, line):
    assert api.post(f"{line}/kfold?wait=0", json={"k": 7}).status_code == 202
    first = post(api, f"{line}/kfold", k=7)
    assert api.post(f"{line}/kfold?wait=0", json={"k": 7}).json() == first
    assert api.post(f"{line}/kfold").json()["k"] == 10


class TestCheck:
    def test_the_prior_predictive_of_a_coin(self, api):
        reply = post(api, "/check", model={"statements": COIN}, data={"heads": 6, "n": 10, "z": 1})
        assert (reply["priors"], reply["unused_columns"]) == ({"p": "Beta(2, 2)"}, ["z"])
        for found, exact in (
            (reply["prior"]["p"], stats.beta(2, 2)),
            (reply["prior_predictive"]["heads"], stats.betabinom(10, 2, 2)),
        ):
            assert abs(found["mean"] - exact.mean()) < LIMIT * exact.std() / np.sqrt(1000)
            assert abs(found["sd"] / exact.std() - 1) < LIMIT / np.sqrt(1000)
        assert "closed form" in reply["plan"] and not reply["warnings"]

    def test_levels_rows_and_a_prior_on_the_wrong_scale(self, api):
        model = {"statements": ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0, 1)"]}
        before = api.get("/jobs?limit=1").json()
        reply = post(
            api,
            "/check",
            model=model,
            data={"y": [170, None, 180], "g": list("bca")},
            missing="drop",
        )
        assert (reply["levels"], reply["rows"], reply["dropped_rows"]) == (
            {"g": ["a", "b"]},
            2,
            [1],
        )
        assert [warning["code"] for warning in reply["warnings"]] == ["prior_data_conflict"]
        assert api.get("/jobs?limit=1").json()["next"] == before["next"]

    def test_a_model_too_wide_to_simulate(self, api):
        model = {"statements": ["y ~ Normal(a, 1)", "a ~ Normal(0, 1)"]}
        reply = post(api, "/check", model=model, data={"y": [[0] * 500] * 1000})
        assert [warning["code"] for warning in reply["warnings"]] == ["no_prior_draws"]

    @pytest.mark.parametrize(
        ("statements", "code"),
        [
            (["y ~ Normal(a, 1)", "a ~ Flat()"], "no_prior_draws"),
            (["y ~ Normal(a[0], 1)", "a ~ Normal([2, 0], 1, ordered=true)"], "no_prior_draws"),
            (["y ~ Normal(0, a)", "a ~ Normal(0, 1)"], "undefined"),
            (["y ~ Normal(0, a)", "a ~ Normal(-9, 1)"], "undefined"),
        ],
    )
    def test_priors_that_cannot_be_simulated(self, api, statements, code):
        body = {"model": {"statements": statements}, "sampling": {"draws": 10}}
        reply = post(api, "/check", **body, data={"y": [0.1, -0.1]})
        assert [warning["code"] for warning in reply["warnings"]] == [code]

    def test_it_refuses_what_fit_refuses(self, api):
        body = {"model": {"statements": COIN}, "data": {"heads": 11, "n": 10}}
        assert post(api, "/check", 422, **body) == post(api, "/fit", 422, **body)


class TestUpdate:
    def test_batches_equal_one_fit_under_the_first_centring(self, api):
        data = line_data(30)
        data["x"][10:] += 5
        first, *later = ({k: v[at : at + 10] for k, v in data.items()} for at in (0, 10, 20))
        job = api.fit(["y ~ Normal(a + b * (x - mean(x)), 2)", *LINE[1:]], first)
        for batch in later:
            job = updated(api, job, batch)
        mean, covariance = line_posterior(data["x"] - first["x"].mean(), data["y"])
        for place, name in enumerate("ab"):
            assert_mean(
                estimate(api, job, name), stats.norm(mean[place], np.sqrt(covariance[place, place]))
            )

    def test_single_values_become_rows(self, api):
        job = api.fit(COIN, {"heads": 6, "n": 10})
        same = updated(api, job, {"heads": 6})
        assert same == updated(api, job, {"heads": 6}) != job
        assert_mean(estimate(api, same, "p"), stats.beta(14, 10))
        other = updated(api, same, {"heads": [1, 2], "n": [20, 30]})
        assert_mean(estimate(api, other, "p"), stats.beta(17, 57))
        assert_mean(
            estimate(api, updated(api, other, {"heads": 0, "n": 6}), "p"), stats.beta(17, 63)
        )

    def test_a_vector_of_the_prior_is_not_taken_for_rows(self, api):
        job = api.fit(["y ~ Categorical(p)", "p ~ Dirichlet(a)"], {"y": [0, 2, 2], "a": [3, 3, 3]})
        assert_mean(estimate(api, updated(api, job, {"y": [2]}), "p[2]"), stats.beta(6, 7))

    def test_one_response_of_two(self, api):
        model = ["a ~ Binomial(na, p)", "b ~ Binomial(nb, p)", "p ~ Beta(1, 1)"]
        job = api.fit(model, {"a": 1, "na": 5, "b": 2, "nb": 6})
        assert_mean(estimate(api, updated(api, job, {"b": 9, "nb": 9}), "p"), stats.beta(13, 9))

    def test_new_groups_are_added_and_missing_rows_reported(self, api):
        model = ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0, 1)"]
        fields = {"missing": "drop", "levels": {"g": [9, 7]}}
        job = api.fit(
            model, {"y": [1, None, 2], "g": [7, 7, 9], "note": list("abc")}, fields=fields
        )
        rows = [{"y": 4, "g": "007", "u": 1}, {"y": None, "g": "7"}, {"y": 2, "g": "7"}]
        assert "row 1" in post(api, f"{job}/update", 422, data=rows)["detail"]
        job = updated(api, job, rows, missing="drop", sampling={"seed": 3})
        found = api.get(f"{job}/summary").json()["parameters"]
        assert list(found) == ["u[9]", "u[7]", "u[007]"]
        assert_mean(found["u[007]"], stats.norm(2, np.sqrt(1 / 2)))
        assert_mean(found["u[7]"], stats.norm(1, np.sqrt(1 / 3)))
        assert (api.get(job).json()["dropped_rows"], api.get(job).json()["seed"]) == ([1, 4], 3)

    @pytest.mark.parametrize(
        ("data", "words"),
        [
            ({"x": [1]}, "must hold a response"),
            ({"y": [1]}, "needs the column 'x'"),
            ({"y": [1, 2], "x": [1, 2, 3]}, "2 rows"),
            ({"y": [1], "x": ["far"]}, "row 60"),
        ],
    )
    def test_bad_rows_are_refused(self, api, line, data, words):
        assert words in post(api, f"{line}/update", 422, data=data)["detail"]


class TestCompare:
    def test_it_equals_arviz(self, api, line, tmp_path):
        curve = ["y ~ Normal(a + b * sin(x), 2)", *LINE[1:]]
        jobs = [api.fit(FLAT_LINE, line_data(60)), line, api.fit(curve, line_data(60))]
        trees = {}
        for job in jobs:
            path = tmp_path / job.split("/")[-1]
            path.write_bytes(api.get(f"{job}/netcdf").content)
            trees[path.name] = xr.load_datatree(path, engine="h5netcdf")
        exact, models = az.compare(trees, round_to="none"), compare(api, *jobs)["models"]
        assert [model["job"] for model in models] == list(exact.index)
        for field in ("elpd", "se", "elpd_diff", "dse"):
            assert [model[field] for model in models] == pytest.approx(list(exact[field])), field
        assert [model["weight"] for model in models] == pytest.approx(
            list(exact["weight"]), abs=2e-3
        )

    @pytest.mark.parametrize("criterion", ["loo", "waic", "kfold"])
    def test_verdicts(self, api, line, criterion):
        falling = api.fit(["y ~ Normal(a - 2 * x, 2)", LINE[1]], line_data(60))
        twin = api.fit(LINE, line_data(60), seed=2)
        assert line.endswith(compare(api, falling, line, criterion=criterion)["best"])
        close = compare(api, twin, line, criterion=criterion)
        assert (close["verdict"], close["best"]) == ("too close to call", None)
        assert close["models"][1]["dse"] < 0.1
        three = compare(api, falling, twin, line, criterion=criterion)
        assert three["best"] is None and falling.endswith(three["models"][2]["job"])
        assert [model["out"] for model in three["models"]] == [False, False, True]

    def test_evidence_gives_bayes_factors_and_model_probabilities(self, api):
        priors = [(1, 1), (14, 6), (5, 30)]
        data = {"heads": 14, "n": 20}
        jobs = [api.fit([COIN[0], f"p ~ Beta{prior}"], data) for prior in priors]
        exact = np.array([stats.betabinom(20, *prior).pmf(14) for prior in priors])[[1, 0, 2]]
        reply = compare(api, *jobs, criterion="evidence")
        models = reply["models"]
        assert [model["elpd_diff"] for model in models] == pytest.approx(np.log(exact / exact[0]))
        assert [model["weight"] for model in models] == pytest.approx(exact / exact.sum())
        assert 1 < exact[0] / exact[1] < 3 and reply["verdict"] == "too close to call"
        assert models[2]["reading"].startswith("extreme evidence")
        assert jobs[0].endswith(compare(api, jobs[2], jobs[0], criterion="evidence")["best"])
        compare(api, *jobs, criterion="evidence", response="heads", status=422)

    def test_a_response_and_its_logarithm_are_compared_on_one_scale(self, api):
        y = np.random.default_rng(0).lognormal(5, 1, 80)
        priors = ["m ~ Normal(0, 500)", "s ~ HalfNormal(500)"]
        laws = ("log(y) ~ Normal(m, s)", "y ~ LogNormal(m, s)", "y ~ Normal(m, s)")
        jobs = [api.fit([law, *priors], {"y": y}) for law in laws]
        _, second, last = compare(api, *jobs)["models"]
        assert second["elpd_diff"] > -0.5 and jobs[2].endswith(last["job"])

    @pytest.mark.parametrize(
        ("law", "changes", "words"),
        [
            ("Poisson(m)", {"y": [0, 3, 1, 5]}, "different values"),
            ("Poisson(m)", {"y": [0, 3, 1]}, "4 and 3 rows"),
            ("Normal(m, 1)", {}, "/ppc"),
            ("Poisson(m, weights=w)", {"w": [1, 2, 1, 1]}, "weight"),
            ("Censored(Poisson(m), right=y > 2)", {}, "censored"),
        ],
    )
    def test_scores_of_different_events_are_refused(self, api, law, changes, words):
        data = {"y": [0, 3, 1, 2]}
        first = api.fit(["y ~ Poisson(m)", "m ~ Gamma(1, 1)"], data)
        second = api.fit([f"y ~ {law}", "m ~ Gamma(1, 1)"], data | changes)
        assert words in compare(api, first, second, status=422)["detail"]

    def test_different_rows_with_equal_outcomes_are_refused(self, api):
        data = {"y": [1, 1, 0], "x": [None, 1, 2], "z": [1, None, 2]}
        jobs = [
            api.fit(
                [f"y ~ Normal(b * {name}, 1)", "b ~ Normal(0, 1)"], data, fields={"missing": "drop"}
            )
            for name in "xz"
        ]
        assert "dropped different rows" in compare(api, *jobs, status=422)["detail"]

    def test_a_fit_that_has_not_converged_wins_nothing(self, api, line):
        stuck = api.fit(FLAT_LINE, line_data(60), method="metropolis", proposal_scale=1e-4)
        reply = compare(api, line, stuck)
        assert (reply["converged"], reply["best"]) == (False, None)

    def test_bad_lists_are_refused(self, api, line):
        assert "twice" in compare(api, line, line, status=422)["detail"]
        compare(api, line, status=422)
        compare(api, line, "nothing", status=404)
        assert "kfold" in compare(api, line, "other", k=5, status=422)["detail"]
