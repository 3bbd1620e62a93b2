import numpy as np
import pytest
from scipy import special, stats

from bayesd.schemas.errors import InputError
from tests.support.asking import ask, fit_from, line_data, line_fit
from tests.support.fitting import LIMIT, fit_of

CENTRED = [
    "y ~ Normal(mu, 2)",
    "mu = a + b * (x - mean(x))",
    "a ~ Normal(mean(y), 10)",
    "b ~ Normal(0, 10)",
]


def answered(fit, data=None, **expressions):
    options = {} if data is None else {"data": data}
    results = ask(fit, "query", expressions=expressions, **options)["results"]
    return {name: estimate["mean"] for name, estimate in results.items()}


@pytest.fixture(scope="module")
def line():
    return line_fit(model=CENTRED)


def test_the_chance_that_one_rate_beats_another():
    model = ["y ~ Binomial(n, rate[arm])", "rate[arm] ~ Beta(1, 1)"]
    fit = fit_of(model, {"y": [12, 17], "n": [100, 100], "arm": ["A", "B"]})
    exact = stats.beta(18, 84).expect(stats.beta(13, 89).cdf)
    found = answered(fit, wins='rate["B"] > rate["A"]', odds="rate / (1 - rate)", one="1")
    assert abs(found["wins"] - exact) < LIMIT * np.sqrt(exact * (1 - exact) / 4000)
    assert list(found) == ["wins", "odds[A]", "odds[B]", "one"]
    assert (
        ask(fit, "query", expressions={"rate": "rate"})["results"]
        == ask(fit, "summary")["parameters"]
    )


def test_without_data_the_rows_are_the_fitted_ones(line):
    data, (a, b) = line_data(), line.posterior.pooled.mean(axis=1)
    found = answered(line, centre="mean(expected(y))", misfit="y - mu")
    assert found["centre"] == pytest.approx(a)
    assert found["misfit[4]"] == pytest.approx(
        data["y"][4] - a - b * (data["x"][4] - data["x"].mean())
    )


def test_an_extreme_over_many_rows_is_found_within_each_draw():
    data = line_data(1000)
    fit = line_fit(data, CENTRED)
    (a, b), x = fit.posterior.pooled, data["x"] - data["x"].mean()
    assert answered(fit, top="max(mu)")["top"] == pytest.approx((a + np.outer(x, b)).max(0).mean())


def chosen_among(labels):
    model = ["y ~ Categorical(p)", "p ~ Dirichlet([1, 1, 1])"]
    draws = {"p": np.tile([0.2, 0.3, 0.5], (4000, 1))}
    return fit_from(model, {"y": labels}, draws, fields={"levels": {"y": labels}})


def test_categories_that_are_numbers_keep_their_values():
    fit, rows, error = chosen_among([10, 20, 50]), {"id": [1]}, LIMIT * np.sqrt(0.25 / 4000)
    found = answered(fit, rows, high="y >= 20", top='y == "50"', mean="expected(y)")
    assert found == pytest.approx({"high[0]": 0.8, "top[0]": 0.5, "mean[0]": 33}, abs=error)
    [row] = ask(fit, "predict", data=rows, draws=True)["predictions"]["y"]
    assert row["expected"]["mean"] == pytest.approx(33)
    assert set(row["predictive"]["draws"]) == {10, 20, 50}


def test_a_predictive_draw_is_compared_with_its_labels():
    fit, rows = chosen_among(["low", "mid", "high"]), {"id": [1]}
    found = answered(fit, rows, mid='y == "mid"', over='"low" < y')
    assert found == pytest.approx({"mid[0]": 0.3, "over[0]": 0.8}, abs=LIMIT * np.sqrt(0.25 / 4000))
    with pytest.raises(InputError, match="Did you mean 'high'"):
        answered(fit, rows, top='y == "hihg"')


def test_a_short_query_cannot_ask_for_hours():
    fit = fit_from(["b ~ Normal(0, 1, shape=1000)"], {}, {"b": np.ones((4, 1000))})
    with pytest.raises(InputError, match="in each draw"):
        answered(fit, q="sum(diag(b))")


def test_with_data_a_response_is_its_predictive_draw(line):
    a, b = line.posterior.pooled
    mu = a + b * (np.array([[0], [3]]) - line_data()["x"].mean())
    found = answered(
        line,
        {"x": [0, 3], "stock": [1, 2]},
        short="y > stock",
        mean="expected(y)",
        by_hand="a + b * (x - mean(x)) - mu",
        same="sum(y) - y[0] - y[1]",
        average="mean(y) - sum(y) / 2",
    )
    for row, stock in enumerate([1, 2]):
        assert abs(
            found[f"short[{row}]"] - stats.norm(mu[row], 2).sf(stock).mean()
        ) < LIMIT / 2 / np.sqrt(4000)
        assert found[f"mean[{row}]"] == pytest.approx(mu[row].mean())
    assert [found[name] for name in ("by_hand[1]", "same", "average")] == pytest.approx(
        [0] * 3, abs=1e-9
    )
    assert answered(line, {"x": 3}, mean="expected(y)") == {"mean": pytest.approx(mu[1].mean())}


@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        ("bb > 0", None, "'bb' is not a column"),
        ("a +", None, "position 3"),
        ("__import__('os')", None, "no function"),
        ("expected(x)", None, "name of a response: y"),
        ("y > 1", {"z": [1]}, "needs the column 'x'"),
        ("y > s", {"x": [1, 2], "s": [1, None]}, "'s' in row 1"),
        ("y > s", {"x": [1, 2], "s": [1, 2, 3]}, "2 and 3 rows"),
        ("sum(y)", {"x": [1] * 6000}, "limit"),
    ],
)
def test_bad_queries_are_refused(line, text, data, words):
    with pytest.raises(InputError, match=words):
        answered(line, data, q=text)


class TestEffects:
    RNG = np.random.default_rng(0)
    DATA = {
        "y": RNG.integers(2, size=60),
        "x": RNG.normal(size=60).round(1),
        "arm": RNG.choice(["drug", "none"], 60),
        "site": RNG.choice(["n", "s"], 60),
        "w": RNG.random(60),
    }
    A, B = RNG.normal(1, 0.3, (2, 400))

    @pytest.fixture
    def fit(self):
        model = [
            'y ~ Bernoulli(logit_p=a * (arm == "drug") + b * x)',
            "a ~ Normal(0, 1)",
            "b ~ Normal(0, 1)",
        ]
        return fit_from(model, self.DATA, {"a": self.A, "b": self.B})

    def chance(self, treated, x):
        return special.expit(
            np.outer(treated + 0 * self.DATA["x"], self.A)
            + np.outer(x + 0 * self.DATA["x"], self.B)
        )

    def test_a_contrast_averages_over_the_rows_of_each_group(self, fit):
        reply = ask(fit, "effects", variable="arm", values=["none", "drug"], by="site", weights="w")
        gain = self.chance(1, self.DATA["x"]) - self.chance(0, self.DATA["x"])
        for contrast in reply["contrasts"]:
            own = self.DATA["w"] * (self.DATA["site"] == contrast["by"]["site"])
            exact = own @ gain / own.sum()
            assert (contrast["mean"], contrast["sd"]) == pytest.approx(
                (exact.mean(), exact.std(ddof=1))
            )
            assert contrast["p_positive"] == (exact > 0).mean()
        assert [len(reply[key]) for key in ("predictions", "contrasts", "slopes")] == [4, 2, 0]

    def test_slopes_are_derivatives_on_the_scale_of_the_response(self, fit):
        reply = ask(fit, "effects", variable="x", values=[0, 1.5])
        found = [*reply["slopes"], *reply["average_slopes"]]
        for slope, x in zip(found, (0, 1.5, self.DATA["x"]), strict=True):
            p = self.chance(self.DATA["arm"] == "drug", x)
            assert slope["mean"] == pytest.approx((self.B * p * (1 - p)).mean(), 1e-6)

    def test_default_values_and_other_rows(self, fit):
        assert [e["value"] for e in ask(fit, "effects", variable="arm")["predictions"]] == [
            "drug",
            "none",
        ]
        reply = ask(fit, "effects", variable="x", data={"arm": "none"})
        for effect in reply["predictions"]:
            assert effect["mean"] == pytest.approx(special.expit(self.B * effect["value"]).mean())
        assert len(reply["predictions"]) == 5

    @pytest.mark.parametrize("mean", ["b[x]", "b[1] * (x > 0) + b[0]"])
    def test_a_variable_with_steps_has_contrasts_but_no_slopes(self, mean):
        model = [f"y ~ Normal({mean}, 1)", "b ~ Normal(0, 1, shape=3)"]
        fit = fit_from(model, {"y": [0, 1, 2], "x": [0, 1, 2]}, {"b": [[0, 5, 5]] * 8})
        reply = ask(fit, "effects", variable="x")
        assert [contrast["mean"] for contrast in reply["contrasts"]] == pytest.approx([5, 5])
        assert not reply["slopes"] and not reply["average_slopes"]

    def test_categories_have_an_effect_each(self):
        model = ["y ~ OrderedLogistic(b * x, [-1, 1])", "b ~ Normal(0, 1)"]
        fit = fit_from(model, {"y": [0, 1, 2], "x": [0, 1, 1]}, {"b": np.ones(8)})
        found = ask(fit, "effects", variable="x")["contrasts"]
        exact = np.diff([0, *(special.expit([-2, 0]) - special.expit([-1, 1])), 0])
        assert {e["category"]: e["mean"] for e in found} == pytest.approx(
            dict(zip("012", exact, strict=True))
        )

    @pytest.mark.parametrize(
        ("options", "words"),
        [
            ({"variable": "site"}, "not among the predictors"),
            ({"variable": "arm", "values": ["drgu"]}, "Did you mean 'drug'"),
            ({"variable": "x", "values": ["high"]}, "used as a number"),
            ({"variable": "x", "by": "sight"}, "'sight'"),
        ],
    )
    def test_bad_requests_are_refused(self, fit, options, words):
        with pytest.raises(InputError, match=words):
            ask(fit, "effects", **options)


def test_effects_over_many_rows_equal_a_plain_average():
    rng = np.random.default_rng(0)
    (x, z), X, g = rng.normal(size=(2, 900)), rng.normal(size=(900, 2)), np.arange(900) % 4
    model = [
        "y ~ Normal(twice + twice - z * (X @ b + x * u[g]) + exp(a * x) / 2 - -z, 1)",
        "twice = a + x * (b[0] - u[g])",
        *("a ~ Normal(0, 1)", "b ~ Normal(0, 1, shape=2)", "u[g] ~ Normal(0, 1)"),
    ]
    a, b, u = rng.normal(0, 0.4, 400), rng.normal(size=(400, 2)), rng.normal(size=(400, 4))
    data = {"x": x, "z": z, "X": X, "g": g, "y": z, "h": np.arange(900) % 3, "w": x**2}
    fit = fit_from(model, data, {"a": a, "b": b, "u": u})
    reply = ask(fit, "effects", variable="x", values=[2], by="h", weights="w")
    a, own = a[:, None], b[:, :1] - u[:, g]
    means = 2 * (a + 2 * own) - z * (b @ X.T + 2 * u[:, g]) + np.exp(2 * a) / 2 + z
    slopes = 2 * own - z * u[:, g] + a * np.exp(a * x) / 2
    for field, by_row in (("predictions", means), ("average_slopes", slopes)):
        for h, found in enumerate(reply[field]):
            exact = np.average(by_row[:, h::3], axis=1, weights=x[h::3] ** 2)
            assert (found["mean"], found["sd"]) == pytest.approx((exact.mean(), exact.std(ddof=1)))


def test_an_effect_on_two_labels_says_which_it_means():
    model = ["y ~ Bernoulli(logit_p=b * x)", "b ~ Normal(0, 1)"]
    data, levels = {"x": [0, 1, 2], "y": ["won", "lost", "won"]}, {"y": ["won", "lost"]}
    fit = fit_from(model, data, {"b": np.ones(8)}, fields={"levels": levels})
    [found] = ask(fit, "effects", variable="x", values=[1])["predictions"]
    assert (found["category"], found["mean"]) == ("lost", pytest.approx(special.expit(1)))


@pytest.mark.parametrize(
    ("statements", "draws", "warned"),
    [
        (["y ~ Normal(b * x + m, 1)", "m ~ Normal(b * x, 1)"], {}, True),
        (["y ~ Normal(b * x + u[g], 1)", "u[g] ~ Normal(b * x, 1)"], {"u": np.ones((8, 2))}, True),
        (["y ~ Normal(b * x + m, 1)", "m ~ Normal(b, 1)"], {}, False),
    ],
)
def test_an_effect_that_holds_another_path_fixed_says_so(statements, draws, warned):
    data = {name: [0, 1] for name in "xmgy"}
    fit = fit_from([*statements, "b ~ Normal(0, 1)"], data, {"b": np.ones(8), **draws})
    reply = ask(fit, "effects", variable="x", response="y")
    assert [warning["code"] for warning in reply["warnings"]] == ["direct_effect"] * warned


def test_numbers_in_quotes_have_the_effects_of_numbers():
    x = [10, 2, 35, 7, 100, 4, 61]
    model = ["y ~ Normal(b * x^2, 1)", "b ~ Normal(0, 1)"]
    plain, quoted = (
        ask(fit_from(model, {"x": cells, "y": x}, {"b": np.arange(8)}), "effects", variable="x")
        for cells in (x, list(map(str, x)))
    )
    assert plain == quoted


@pytest.fixture(scope="module")
def sloped_groups():
    rng = np.random.default_rng(0)
    data = {"g": list("ABCD") * 5, "x": rng.normal(size=20), "y": rng.normal(size=20)}
    constants = {"Intercept": 1, "x": 2, "1|g_sigma": 3, "x|g_sigma": 0.5, "sigma": 1}
    draws = {name: np.full(4000, value) for name, value in constants.items()}
    draws["g_corr"] = np.tile([[1, 0.6], [0.6, 1]], (4000, 1, 1))
    draws["g_effects"] = rng.normal(size=(4000, 4, 2))
    return fit_from({"formula": "y ~ x + (1 + x|g)"}, data, draws)


@pytest.mark.parametrize("slope", ["`x|g`[g]", "g_effects[g, 1]", "g_effects[data.g][1]"])
def test_a_new_groups_effect_is_the_one_in_its_predictions(sloped_groups, slope):
    asked = {
        "slope": slope,
        "both": f"`1|g`[g] * {slope}",
        "gap": f"abs(expected(y) - Intercept - `1|g`[g] - (x + {slope}) * data.x)",
        "fitted": '`x|g`["B"]',
    }
    rows = {"g": ["B", "new", "other"], "x": [1, 2, 3]}
    found = ask(sloped_groups, "query", expressions=asked, data=rows)["results"]
    assert found["slope[0]"]["mean"] == found["fitted"]["mean"]
    assert abs(found["slope[1]"]["sd"] / 0.5 - 1) < LIMIT / np.sqrt(2 * 4000)
    assert abs(found["both[2]"]["mean"] - 0.6 * 3 * 0.5) < LIMIT * found["both[2]"]["mcse_mean"]
    assert max(found[f"gap[{row}]"]["mean"] for row in range(3)) < 1e-12
    alone = answered(sloped_groups, {"g": "new"}, slope=slope)
    assert alone["slope"] == found["slope[1]"]["mean"]


def test_a_new_level_of_a_fixed_effect_is_named():
    model = ["y ~ Binomial(10, rate[arm])", "rate[arm] ~ Beta(1, 1)"]
    fit = fit_from(model, {"y": [2, 7], "arm": ["A", "B"]}, {"rate": np.full((40, 2), 0.5)})
    with pytest.raises(InputError, match=r"'C' in row 1.*fixed effect"):
        answered(fit, {"arm": ["A", "C"]}, own="rate[arm]")


@pytest.mark.parametrize(
    ("law", "link"), [("OrderedLogistic", special.expit), ("OrderedProbit", special.ndtr)]
)
def test_ordered_responses_that_count_from_zero_have_probabilities(law, link):
    model = [f"y ~ {law}(b * x, [-1, 1])", "b ~ Normal(0, 1)"]
    fit = fit_from(model, {"y": [0, 1, 2], "x": [0, 1, 2]}, {"b": np.ones(40)})
    exact = np.diff([0, link(-3), link(-1), 1])
    [row] = ask(fit, "predict", data={"x": 2})["predictions"]["y"]
    assert [band["mean"] for band in row["probabilities"].values()] == pytest.approx(exact)
    averages = ask(fit, "effects", variable="x", values=[2])["predictions"]
    assert [each["mean"] for each in averages] == pytest.approx(exact)
