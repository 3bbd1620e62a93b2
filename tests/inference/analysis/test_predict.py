import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.analysis.prediction.single import SingleRow
from bayesd.schemas.errors import InputError
from tests.support.asking import ask, document, fit_from, line_data, line_fit, line_posterior
from tests.support.fitting import LIMIT, fit_of

DRAWS = 4000
NOISE = LIMIT / np.sqrt(DRAWS)


def predicted(fit, data, response="y", **options):
    return ask(fit, "predict", data=data, **options)["predictions"][response]


def means(fit, data, **options):
    return [row["expected"]["mean"] for row in predicted(fit, data, **options)]


def assert_band(band, exact):
    """Of equal tails at 95%, against a frozen distribution whose kurtosis is near the normal's."""
    assert abs(band["mean"] - exact.mean()) < NOISE * exact.std()
    assert abs(band["sd"] / exact.std() - 1) < NOISE
    for end, share in (("lower", 0.025), ("upper", 0.975)):
        assert abs(exact.cdf(band[end]) - share) < NOISE * np.sqrt(0.025 * 0.975)


def fixed(model, data, count=DRAWS, fields=None, **values):
    """A fit whose every draw is the same."""
    draws = {name: np.repeat([value], count, axis=0) for name, value in values.items()}
    return fit_from(model, data, draws, fields=fields)


@pytest.fixture(scope="module")
def line():
    return line_fit()


def test_both_intervals_of_a_line_equal_the_closed_form(line):
    mean, covariance = line_posterior(**line_data())
    for x, row in zip([0, 9], predicted(line, {"x": [0, 9]}, interval="eti"), strict=True):
        centre, variance = mean @ [1, x], [1, x] @ covariance @ [1, x]
        assert_band(row["expected"], stats.norm(centre, np.sqrt(variance)))
        assert_band(row["predictive"], stats.norm(centre, np.sqrt(variance + 4)))
        assert row["flags"] == (["extrapolation"] if x else [])


@pytest.mark.parametrize("rows", [1, 20, 30, 1100])
def test_predictions_are_of_the_new_rows(line, rows):
    x = np.linspace(-50, 50, rows)
    a, b = line.posterior.pooled.mean(axis=1)
    np.testing.assert_allclose(means(line, {"x": x}), a + b * x)


@pytest.mark.parametrize(("term", "flags"), [("offset(log(t))", []), ("log(t)", ["extrapolation"])])
def test_a_rate_for_one_unit_of_exposure_is_no_extrapolation(term, flags):
    t = np.arange(20.0, 60)
    data = {"t": t, "x": np.cos(t), "y": np.random.default_rng(0).poisson(t / 10)}
    fit = fit_of({"formula": f"y ~ x + {term}", "family": "poisson"}, data)
    rows = predicted(fit, {"t": 1, "x": [0, 5]})
    assert [row["flags"] for row in rows] == [flags, ["extrapolation"]]


def test_records_columns_and_single_values_agree(line):
    assert predicted(line, [{"x": 2}]) == predicted(line, {"x": [2]}) == predicted(line, {"x": 2})


@pytest.mark.parametrize("term", ["x - mean(x)", "(x - mean(x)) / sd(x)", "scale(x)", "x / max(x)"])
def test_a_row_alone_is_predicted_as_in_a_batch(term):
    model = [f"y ~ Normal(a + b * ({term}), 2)", "a ~ Normal(0, 10)", "b ~ Normal(0, 10)"]
    fit, data = line_fit(model=model), line_data()
    alone = means(fit, {"x": data["x"][3:4]})
    assert alone == pytest.approx(means(fit, {"x": [data["x"][3], 100]})[:1])
    assert alone[0] == pytest.approx(data["y"][3] - ask(fit, "ppc")["residuals"]["y"][3])


def test_quantiles_draws_and_seeds(line):
    [row] = predicted(line, {"x": [1]}, quantiles=[0.1, 0.5], draws=True)
    for band in (row["expected"], row["predictive"]):
        assert list(band["quantiles"].values()) == pytest.approx(
            np.quantile(band["draws"], [0.1, 0.5])
        )
    assert row["expected"]["draws"] == pytest.approx(line.posterior.pooled.sum(axis=0))
    assert predicted(line, {"x": [1]}) == predicted(line_fit(), {"x": [1]})
    assert predicted(line, {"x": [1]}) != predicted(line, {"x": [1]}, seed=5)


def test_totals_are_taken_within_each_draw(line):
    data = {"x": [1, 2, 3], "shop": ["n", "s", "n"], "w": [1, 5, 3]}
    for stat, scale in (("sum", 1), ("mean", 4)):
        asked = {"by": "shop", "weights": "w", "stat": stat}
        reply = ask(line, "predict", data=data, aggregate=asked, draws=DRAWS)
        north = reply["aggregate"]["y"][0]
        assert (north["by"], north["rows"]) == ({"shop": "n"}, 2)
        for kind in ("expected", "predictive"):
            draws = np.array([row[kind]["draws"] for row in reply["predictions"]["y"]])
            np.testing.assert_allclose(north[kind]["draws"], [1, 0, 3] @ draws / scale)


def test_held_out_elpd(line):
    reply = ask(line, "predict", data={"x": [0, 1, 2], "y": [3.0, None, -1.0]})
    a, b = line.posterior.pooled
    exact = np.log([stats.norm(a + b * x, 2).pdf(y).mean() for x, y in ((0, 3), (2, -1))])
    rows = reply["predictions"]["y"]
    assert [rows[0]["elpd"], rows[2]["elpd"]] == pytest.approx(exact)
    assert "elpd" not in rows[1]
    assert reply["elpd"]["y"] == pytest.approx(
        {"elpd": exact.sum(), "se": np.ptp(exact), "rows": 2}
    )


EXPOSED = ["y ~ Poisson(exp(a + log(days)))", "a ~ Normal(0, 1)"]


def test_twice_the_exposure_is_twice_the_mean():
    fit = fixed(EXPOSED, {"y": [1, 4], "days": [1, 2]}, a=0.5)
    assert means(fit, {"days": [3, 6]}) == pytest.approx(np.exp(0.5) * np.array([3, 6]))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"day": [1]}, "needs the column 'days'.*'day'"),
        ({"days": [1, None]}, "'days' in row 1"),
        ({"days": [1] * 600 + [-1]}, "column 'days' is nan in row 600"),
        ({"days": ["2,5"]}, "without quotes"),
        ({"days": [[1, 2]]}, "one value in each row"),
        ({"days": []}, "no values"),
        ({"days": [1, 2], "y": [1, 2, 3]}, "2 rows, but 'y' has 3"),
        ({"days": [1, 2], "y": [None, 2.5]}, "2.5 in row 1"),
    ],
)
def test_bad_rows_are_refused(data, words):
    with pytest.raises(InputError, match=words):
        predicted(fixed(EXPOSED, {"y": [1, 4], "days": [1, 2]}, a=0.5), data)


def test_a_single_value_of_the_fit_can_change_unless_a_prior_uses_it():
    fit = fit_of(["y ~ Binomial(n, p)", "p ~ Beta(k, k)"], {"y": 61, "n": 100, "k": 2})
    p = fit.posterior.values["p"].mean()
    assert means(fit, {}) == pytest.approx([100 * p])
    assert means(fit, {"n": [10, 100], "k": 2}) == pytest.approx([10 * p, 100 * p])
    [row] = predicted(fit, {"n": 20})
    assert abs(row["predictive"]["sd"] / stats.betabinom(20, 63, 41).std() - 1) < NOISE
    with pytest.raises(InputError, match="cannot change it"):
        predicted(fit, {"k": 3})
    with pytest.raises(InputError, match=r"whole number.*row 1"):
        predicted(fit, {"n": [3, 2.5]})


@pytest.mark.parametrize(
    ("scale", "inverse"),
    [
        ("log", np.exp),
        ("log10", lambda z: 10**z),
        ("log1p", np.expm1),
        ("sqrt", np.square),
        ("logit", special.expit),
    ],
)
@pytest.mark.parametrize(
    ("law", "exact"),
    [("Normal", stats.norm), ("Laplace", stats.laplace), ("Logistic", stats.logistic)],
)
def test_the_mean_of_a_transformed_response(scale, inverse, law, exact):
    fit = fixed([f"{scale}(y) ~ {law}(a, 0.3)", "a ~ Normal(0, 1)"], {"y": [0.5]}, 4, a=0.7)
    assert means(fit, {}) == pytest.approx([exact(0.7, 0.3).expect(inverse, lb=-30, ub=30)], 2e-3)


def test_a_mean_that_does_not_exist_is_null():
    fit = fixed(["log(y) ~ StudentT(4, a, 1)", "a ~ Normal(0, 1)"], {"y": [0.5]}, a=0.7)
    reply = ask(fit, "predict", data={})
    [row] = reply["predictions"]["y"]
    assert row["expected"]["mean"] is None and row["predictive"]["lower"] > 0
    assert [warning["code"] for warning in reply["warnings"]] == ["undefined"]


def test_a_censored_response_is_predicted_uncensored():
    model = ["y ~ Censored(Exponential(rate), right=not died)", "rate ~ Gamma(1, 1)"]
    fit = fixed(model, {"y": [1, 2], "died": [1, 0]}, rate=0.25)
    assert means(fit, {}) == [4]
    assert ask(fit, "predict", data={"y": [8], "died": [0]})["elpd"]["y"]["elpd"] == pytest.approx(
        -2
    )


def test_a_response_of_labels():
    model = ["y ~ Categorical(logit_p=[0, b * x, -b * x])", "b ~ Normal(0, 1)"]
    fit = fixed(model, {"y": ["tram", "bus", "car"], "x": [0, 1, 2]}, b=1)
    reply = ask(fit, "predict", data={"x": [2, -1], "y": ["car", "car"]}, aggregate={})
    first, second = reply["predictions"]["y"]
    assert reply["labels"]["y"] == list(first["probabilities"]) == ["bus", "car", "tram"]
    exact = special.softmax([[0, 2, -2], [0, -1, 1]], axis=1)
    assert [band["mean"] for band in first["probabilities"].values()] == pytest.approx(exact[0])
    assert (first["label"], second["label"]) == ("car", "tram")
    assert second["elpd"] == pytest.approx(np.log(exact[1, 1]))
    assert reply["aggregate"]["y"][0]["probabilities"]["car"]["mean"] == pytest.approx(
        exact[:, 1].mean()
    )


def test_vectors_in_each_row():
    model = ["y ~ Multinomial(n, softmax(X @ B))", "B ~ Normal(0, 1, shape=[2, 3])"]
    B = np.arange(6).reshape(2, 3) / 5
    fit = fixed(model, {"y": [[1, 0, 1]] * 4, "n": [2] * 4, "X": np.eye(4, 2)}, B=B)
    found = means(fit, {"X": [[1, 2], [0, -1]], "n": 10})
    np.testing.assert_allclose(found, 10 * special.softmax([[1, 2], [0, -1]] @ B, axis=1))


def test_responses_of_different_lengths():
    model = ["y ~ Normal(a * x, 1)", "z ~ Normal(a * w, 1)", "a ~ Normal(0, 1)"]
    fit = fixed(model, {"y": [1, 2], "x": [1, 2], "z": [1, 2, 3], "w": [1, 2, 3]}, a=2)
    found = ask(fit, "predict", data={"x": [1], "w": [5, 6]})["predictions"]
    assert [[row["expected"]["mean"] for row in found[name]] for name in "yz"] == [[2], [10, 12]]
    assert list(ask(fit, "predict", data={"x": [1]}, response="y")["predictions"]) == ["y"]


@pytest.mark.parametrize(
    ("mean", "data", "words"),
    [
        ("b[i]", {"i": [0, 2]}, "index 2 in row 1"),
        ("b[i]", {"i": [-1]}, "index -1 in row 0"),
        ("b", {}, "by position"),
        ('b[0] * (arm == "drug")', {"arm": ["none", "Drug"]}, "'Drug' in row 1.*mean 'drug'"),
    ],
)
def test_rows_that_the_model_has_no_value_for_are_refused(mean, data, words):
    fitted = {"y": [1, 2], "i": [0, 1], "arm": ["drug", "none"]}
    fit = fixed([f"y ~ Normal({mean}, 1)", "b ~ Normal(0, 1, shape=2)"], fitted, 4, b=[1, 2])
    with pytest.raises(InputError, match=words):
        predicted(fit, data)


def test_memory_does_not_grow_with_rows_times_draws(line):
    rows = 5000
    tracemalloc.start()
    document(line, "predict", data={"x": np.linspace(0, 1, rows)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * rows


class TestGroups:
    DATA = {"y": [3.0, 2.5, -1.0, 0.5], "g": ["007", "7", "NA", "NA"], "x": [0, 0, 1, 1]}
    HYPER = ("m ~ Normal(0, 1)", "tau ~ HalfNormal(1)")
    EFFECTS = np.array([3.0, 2.0, 0.0])
    STANDARD = (EFFECTS + 10) / 2
    FORMS = {
        "centred": (["y ~ Normal(u[g], 1)", "u[g] ~ Normal(m, tau)"], EFFECTS),
        "in the mean": (["y ~ Normal(m + tau * u[g], 1)", "u[g] ~ Normal(0, 1)"], STANDARD),
        "as a vector": (
            ["y ~ Normal(v[g], 1)", "v = m + tau * u", "u[g] ~ Normal(0, 1)"],
            STANDARD,
        ),
        "by level": (
            ["y ~ Normal(v[g], 1)", "v[g] = m + tau * u[g]", "u[g] ~ Normal(0, 1)"],
            STANDARD,
        ),
        "correlated": (
            [
                "y ~ Normal(m + v[g], 1)",
                "v = u[:, 1]",
                "u[g] ~ MvNormal(0, chol=tau * [[1, 0], [0.6, 0.8]])",
            ],
            np.column_stack([EFFECTS, EFFECTS + 10]),
        ),
        "factored": (
            [
                "y ~ Normal(m + v[g][0], 1)",
                "v = u @ (tau * [[0.6, 0], [0.8, 1]])",
                "u[g] ~ Normal(0, 1, shape=2)",
            ],
            np.outer(STANDARD, [0.6, 0.8]),
        ),
    }

    @pytest.fixture(params=FORMS)
    def fit(self, request):
        statements, u = self.FORMS[request.param]
        return fixed([*statements, *self.HYPER], self.DATA, u=u, m=-10, tau=2)

    def test_known_levels_are_matched_by_label_and_come_from_the_posterior(self, fit):
        assert means(fit, {"g": ["NA", "007", "7"]}) == pytest.approx([0, 3, 2], abs=1e-9)
        assert means(fit, {"g": [7]}) == pytest.approx([2])

    def test_rows_of_a_new_level_share_one_draw_from_the_population(self, fit):
        rows = predicted(fit, {"g": ["p", "7", "q", "p"]}, draws=DRAWS, interval="eti")
        assert [row["flags"] for row in rows] == [["new_level"], [], ["new_level"], ["new_level"]]
        assert_band(rows[0]["expected"], stats.norm(-10, 2))
        assert_band(rows[0]["predictive"], stats.norm(-10, np.sqrt(5)))
        p, known, q, again = (row["expected"]["draws"] for row in rows)
        assert p == again and known == pytest.approx([2] * DRAWS)
        assert abs(np.corrcoef(p, q)[0, 1]) < NOISE

    def test_a_measurement_of_a_new_level_gives_its_conditional_posterior(self, fit):
        data = {"g": ["p", "p", "p", "q"], "y": [-5.0, -6.0, None, None]}
        reply = ask(fit, "predict", data=data, given="y", interval="eti")
        *_, unmeasured, other = reply["predictions"]["y"]
        assert_band(unmeasured["expected"], stats.norm((-10 / 4 - 11) / 2.25, 1 / 1.5))
        assert_band(other["expected"], stats.norm(-10, 2))
        assert not reply["elpd"]

    def test_a_new_level_is_the_same_in_any_batch(self):
        fit = fixed([*self.FORMS["centred"][0], *self.HYPER], self.DATA, u=self.EFFECTS, m=0, tau=2)
        many = means(fit, {"g": ["p", *["7"] * 600, "a", "p"]})
        assert many[0] == many[-1] == means(fit, {"g": "p"})[0]

    @pytest.mark.parametrize("index", ["g", "C(g)"])
    def test_a_new_level_of_a_fixed_effect_is_refused(self, index):
        model = ["y ~ Normal(u[g] * x + m, 1)", f"u[{index}] ~ Normal(0, 10)", "m ~ Normal(0, 1)"]
        with pytest.raises(InputError, match="'g' holds 'p' in row 1"):
            predicted(fixed(model, self.DATA, u=self.EFFECTS, m=0), {"g": ["7", "p"], "x": 1})

    def test_effects_that_sum_to_zero_keep_their_centre(self):
        model = ["y ~ Normal(v[g], 1)", "v = tau * (u - mean(u))", "u[g] ~ Normal(0, 1)"]
        fit = fixed([*model, self.HYPER[1]], self.DATA, u=[0, 1, 2], tau=2)
        known, new = predicted(fit, {"g": ["NA", "p"]}, interval="eti")
        assert known["expected"]["mean"] == 2
        assert_band(new["expected"], stats.norm(-2, 2))

    def test_nested_levels_and_predictors_of_groups(self):
        model = [
            "y ~ Normal(u[g], 1)",
            "u[g] ~ Normal(v[lab] + 3 * x, 1)",
            "v[lab] ~ Normal(m, 2)",
            self.HYPER[0],
        ]
        fit = fixed(model, self.DATA | {"lab": list("AABB")}, u=self.EFFECTS, v=[5, 6], m=-1)
        assert means(fit, {"g": ["7"]}) == [2]
        data = {"g": ["p", "q", "r"], "lab": ["B", "C", "C"], "x": [1, 0, 0]}
        p, q, r = (row["expected"] for row in predicted(fit, data, draws=DRAWS, interval="eti"))
        assert_band(p, stats.norm(9, 1))
        assert_band(q, stats.norm(-1, np.sqrt(5)))
        assert abs(np.corrcoef(q["draws"], r["draws"])[0, 1] - 0.8) < NOISE * (1 - 0.8**2)
        # What is measured of q tells of its laboratory, and so of r.
        *_, r = predicted(fit, data | {"y": [None, 5, None]}, given="y", interval="eti")
        assert_band(r["expected"], stats.norm(-1 + 6 * 4 / 6, np.sqrt(5 - 16 / 6)))
        with pytest.raises(InputError, match="needs the column 'lab'"):
            predicted(fit, {"g": "p", "x": 1}, groups="fitted")
        with pytest.raises(InputError, match="constant within each level"):
            predicted(fit, {"g": "p", "lab": ["A", "B"], "x": 1})

    def test_a_new_team_is_the_same_at_home_and_away(self):
        model = ["y ~ Normal(u[home] - u[away], 1)", "u[team] ~ Normal(0, tau)", self.HYPER[1]]
        fit = fixed(model, {"y": [1, 2], "home": ["A", "B"], "away": ["B", "A"]}, u=[1, 0], tau=2)
        there, back = means(fit, {"home": ["Z", "A"], "away": ["A", "Z"]})
        assert there == pytest.approx(-back) and abs(back - 1) < 2 * NOISE

    @pytest.mark.parametrize("se", [1, 1e-3])
    def test_a_precise_measurement_far_in_the_tail(self, se):
        model = ["y ~ Normal(u[g], se)", "u[g] ~ Normal(m, 1)", self.HYPER[0]]
        m = np.random.default_rng(0).normal(size=DRAWS)
        fit = fit_from(model, self.DATA | {"se": [1] * 4}, {"m": m, "u": np.zeros((DRAWS, 3))})
        [row] = predicted(fit, {"g": "p", "y": 9, "se": se}, given="y", draws=DRAWS)
        precision = 1 + se**-2
        z = (row["expected"]["draws"] - (m + 9 / se**2) / precision) * np.sqrt(precision)
        assert abs(z.mean()) < NOISE and abs(z.std() - 1) < NOISE

    def test_a_measured_rate_and_a_measured_class(self):
        model = ["y ~ Binomial(10, u[g])", "u[g] ~ Beta(a, 3)", "a ~ Gamma(2, 1)"]
        fit = fixed(model, {"y": [1], "g": ["A"]}, u=[0.1], a=2)
        [row] = predicted(fit, {"g": "p", "y": 9}, given="y", interval="eti")
        assert_band(row["expected"], stats.beta(11, 4, scale=10))
        model = ["y ~ Bernoulli(0.05 + 0.9 * u[g])", "u[g] ~ Bernoulli(a)", "a ~ Beta(1, 1)"]
        fit = fixed(model, {"y": [1], "g": ["A"]}, u=[1], a=0.1)
        [mean] = means(fit, {"g": "p", "y": 1}, given="y")
        assert abs((mean - 0.05) / 0.9 - 0.095 / 0.14) < NOISE / 2


@pytest.mark.parametrize(
    ("law", "y"),
    [
        ('Normal(X @ b + u[g] * log(x) + (g == "p"), x)', [1.0, 2, 3]),
        ("NegativeBinomial(x * exp(u[g] - mean(u)), 2)", [1, 2, 3]),
        ("Mixture([0.3, 0.7], [Normal(u[g], 1), Normal(x, 2)])", [1.0, 2, 3]),
        ("OrderedLogistic(u[g] * x, [-1, 1])", [0, 1, 2]),
        ("Categorical(logit_p=[0, b[0] * x, u[g]])", ["bus", "car", "foot"]),
        ("MvNormal(b * x, [[1, 0.5], [0.5, 1]])", [[1, 2], [3, 4], [5, 6]]),
    ],
)
def test_a_single_row_is_predicted_the_same_either_way(law, y, monkeypatch):
    rng = np.random.default_rng(0)
    data = {"X": rng.normal(size=(3, 2)), "x": [1, 2, 3], "g": list("pqr"), "y": y}
    model = [f"y ~ {law}", "b ~ Normal(0, 1, shape=2)", "u[g] ~ Normal(0, 1)"]
    draws = {"b": rng.normal(size=(40, 2)), "u": rng.normal(size=(40, 3))}
    row = {"X": [[0.5, -1]], "x": [2.5], "g": ["q"]}
    prepared = ask(fit_from(model, data, draws), "predict", data=row, draws=True)
    monkeypatch.setattr(SingleRow, "of", lambda *_: None)
    assert prepared == ask(fit_from(model, data, draws), "predict", data=row, draws=True)
