"""Typical and new groups. Each answer is worked out again from the draws, by other means."""

import numpy as np
import pytest
from scipy import special, stats

from bayesd.schemas.errors import InputError
from tests.support.asking import ask, fit_from
from tests.support.fitting import LIMIT, model_of

ROWS, DRAWS = 48, 40
_rng = np.random.default_rng(0)
_g = np.arange(ROWS) % 8
DATA = {
    "g": _g,
    "h": np.arange(ROWS) % 3,
    "other": np.where(np.arange(ROWS) % 4 == 0, _g, (_g + 1) % 8),
    "kind": np.array(["a", "b"])[_g % 2],
    "u": _g / 4,
    "x": _rng.normal(size=ROWS).round(2),
    "w": np.arange(ROWS) % 3 + 1,
    "y": _rng.integers(2, size=ROWS),
    "z": _rng.integers(3, size=ROWS),
}
RELATIONS = 1.5 * np.eye(8) + 0.5
TABLES = {"tables": {"A": {str(k): RELATIONS[k].tolist() for k in range(8)}}}
# Equal shares of a distribution, for a mean over it.
SHARES = (np.arange(2000) + 0.5) / 2000


def made_up(model, data=DATA, fields=None, draws=DRAWS, **given):
    """A fit whose draws are any valid numbers, and those draws."""
    rng, values = np.random.default_rng(1), {}
    for name, variable in model_of(model, data, **(fields or {})).variables.items():
        shape = (draws, *variable.node.shape)
        if "corr" in name:
            values[name] = np.eye(shape[-1]) + (1 - np.eye(shape[-1])) * rng.uniform(
                0.1, 0.7, (*shape[:-2], 1, 1)
            )
        elif variable.prior.support.lower is not None:
            values[name] = rng.uniform(0.5, 0.99, shape) + 4 * name.endswith("nu")
        else:
            values[name] = rng.normal(0, 0.5, shape)
            values[name] = np.sort(values[name]) if variable.ordered else values[name]
        if name in given:
            values[name] = np.broadcast_to(given[name], shape)
    fit = fit_from(model, data, values, fields=fields)
    return fit, fit.posterior.values


def formula(text, family="bernoulli"):
    return {"formula": text, "family": family}


def over_normal(function, centre, variance):
    scores = np.linspace(-9, 9, 361)
    weights = stats.norm.pdf(scores) / stats.norm.pdf(scores).sum()
    return function(np.asarray(centre)[..., None] + np.sqrt(variance)[..., None] * scores) @ weights


def assert_draws(effect, draws, tolerance=0.03):
    found = [effect[key] for key in ("mean", "sd", "median")]
    wanted = [draws.mean(), draws.std(ddof=1), np.median(draws)]
    assert found == pytest.approx(wanted, abs=tolerance * draws.std() + 1e-12)


def at(fit, x=2, **options):
    return ask(fit, "effects", **{"variable": "x", "values": [x], "groups": "new"} | options)


def sloped(d, x=2, stratum=()):
    first, second = (d[f"{term}|g_sigma"][:, *stratum] for term in "1x")
    return first**2 + (x * second) ** 2 + 2 * x * first * second * d["g_corr"][:, *stratum, 0, 1]


VARIANCES = {
    "(1|g)": lambda d: d["1|g_sigma"] ** 2,
    "(1|g) + (1|h)": lambda d: d["1|g_sigma"] ** 2 + d["1|h_sigma"] ** 2,
    "(1|h/g)": lambda d: d["1|h_sigma"] ** 2 + d["1|h:g_sigma"] ** 2,
    "(x|g) + (1|h)": lambda d: sloped(d) + d["1|h_sigma"] ** 2,
    "(x||g)": lambda d: d["1|g_sigma"] ** 2 + 4 * d["x|g_sigma"] ** 2,
    "(1|gr(g, cov=A))": lambda d: 2 * d["1|g_sigma"] ** 2,
    "(x|gr(g, cov=A))": lambda d: 2 * sloped(d),
}


@pytest.mark.parametrize("terms", VARIANCES)
@pytest.mark.parametrize(
    ("family", "inverse"),
    [("bernoulli", special.expit), ("poisson", np.exp), ("gaussian", lambda eta: eta)],
)
def test_group_terms_add_their_variances(terms, family, inverse):
    fields = TABLES if "cov" in terms else None
    fit, d = made_up(formula(f"y ~ x + {terms}", family), fields=fields)
    centre, variance = d["Intercept"] + 2 * d["x"], VARIANCES[terms](d)
    reply = at(fit)
    if family != "poisson":  # Those means are too skewed for so few draws.
        assert_draws(reply["predictions"][0], over_normal(inverse, centre, variance))
    median = np.median(over_normal(inverse, centre, variance))
    assert reply["predictions"][0]["median"] == pytest.approx(median, rel=0.01)
    assert (reply["groups"], {*reply["groupings"].values()}) == ("new", {"new"})
    typical = at(fit, groups="typical")["predictions"][0]["median"]
    [row] = ask(fit, "predict", data={"x": 2}, groups="typical")["predictions"]["y"]
    assert [typical, row["expected"]["median"]] == pytest.approx([np.median(inverse(centre))] * 2)


@pytest.mark.parametrize("terms", VARIANCES)
def test_a_new_group_is_drawn_with_that_variance(terms):
    fields = TABLES if "cov" in terms else None
    model = formula(f"y ~ x + {terms}", "gaussian")
    fit, d = made_up(model, fields=fields, draws=2000, Intercept=0, x=0)
    for rows in ({"x": 2}, {"x": 2, "g": 1, "h": 1}):
        [row] = ask(fit, "predict", data=rows, groups="new", draws=True)["predictions"]["y"]
        scores = row["expected"]["draws"] / np.sqrt(VARIANCES[terms](d))
        assert stats.kstest(scores, "norm").pvalue > 1e-4


def test_the_probit_has_its_closed_form_and_slope():
    model = formula("y ~ x + (1|g)") | {"link": "probit"}
    fit, d = made_up(model, **{"1|g_sigma": np.linspace(0.1, 5, DRAWS)})
    root = np.sqrt(1 + d["1|g_sigma"] ** 2)
    score, reply = (d["Intercept"] + 2 * d["x"]) / root, at(fit)
    assert_draws(reply["predictions"][0], stats.norm.cdf(score))
    assert_draws(reply["slopes"][0], stats.norm.pdf(score) * d["x"] / root, 0.1)


def test_a_row_that_is_twice_a_member_of_one_group_has_one_effect():
    fit, d = made_up(formula("y ~ x + (1|mm(g, other))"))
    centre, variance = d["Intercept"] + 2 * d["x"], d["1|mm(g, other)_sigma"] ** 2
    one, two = (over_normal(special.expit, centre, variance / k) for k in (1, 2))
    assert_draws(at(fit)["predictions"][0], 0.25 * one + 0.75 * two)
    assert_draws(at(fit, data={"x": 0}, groups=None)["predictions"][0], two)
    fit, d = made_up(formula("y ~ 0 + (1|mm(g, other))", "gaussian"), draws=2000)
    for rows, members in (({"x": 0}, 2), ({"g": 1, "other": 1}, 1)):
        [row] = ask(fit, "predict", data=rows, groups="new", draws=True)["predictions"]["y"]
        scores = row["expected"]["draws"] / d["1|mm(g, other)_sigma"] * np.sqrt(members)
        assert stats.kstest(scores, "norm").pvalue > 1e-4


def test_each_stratum_has_its_own_population_and_rows_their_weights():
    fit, d = made_up(formula("y | weights(w) ~ x + u + (x|gr(g, by=kind))"))
    reply = at(fit, by="kind")
    for stratum, effect in enumerate(reply["predictions"]):
        own = DATA["kind"] == effect["by"]["kind"]
        centres = d["Intercept"] + 2 * d["x"] + DATA["u"][own, None] * d["u"]
        means = over_normal(special.expit, centres, sloped(d, stratum=[stratum]))
        assert_draws(effect, np.average(means, axis=0, weights=DATA["w"][own]))
    rows = {"x": 2, "u": 0, "kind": ["a", "b"]}
    assert len(ask(fit, "predict", data=rows)["predictions"]["y"]) == 2


@pytest.mark.parametrize("terms", ["1", "x"])
def test_student_effects_keep_their_tails(terms):
    model = formula(f'y ~ x + ({terms}|gr(g, dist="student"))')
    fit, d = made_up(model, g_nu=np.linspace(1.5, 9, DRAWS))
    scale = np.sqrt(sloped(d)) if terms == "x" else d["1|g_sigma"]
    centre, effects = d["Intercept"] + 2 * d["x"], scale * stats.t.ppf(SHARES[:, None], d["g_nu"])
    assert_draws(at(fit)["predictions"][0], special.expit(centre + effects).mean(axis=0))
    assert_draws(at(fit, groups="typical")["predictions"][0], special.expit(centre), 1e-9)


def test_a_mean_that_is_infinite_is_refused():
    fit, _ = made_up(formula('y ~ x + (1|gr(g, dist="student"))', "poisson"))
    with pytest.raises(InputError, match="may be infinite"):
        at(fit)


def test_categories_are_averaged_over_all_their_effects():
    fit, d = made_up(formula("z ~ x + (1|g) + (1|h)", "categorical"))
    centres = d["Intercept"] + 2 * d["x"]
    sds = np.hypot(d["1|g_sigma"], d["1|h_sigma"])
    scores = stats.norm.ppf(stats.qmc.Sobol(2, seed=1).random(2048))[:, None]
    chances = special.softmax(np.pad(centres + sds * scores, [(0, 0), (0, 0), (1, 0)]), axis=2)
    for effect, draws in zip(at(fit)["predictions"], chances.mean(axis=0).T, strict=True):
        assert_draws(effect, draws)


def test_many_categories_take_a_lattice():
    data = DATA | {"z": np.arange(ROWS) % 5}
    fit, d = made_up(formula("z ~ x + (1|g)", "categorical"), data)
    scores = stats.norm.ppf(stats.qmc.Sobol(4, seed=1).random(4096))[:, None]
    etas = d["Intercept"] + 2 * d["x"] + d["1|g_sigma"] * scores
    chances = special.softmax(np.pad(etas, [(0, 0), (0, 0), (1, 0)]), axis=2).mean(axis=0)
    for effect, draws in zip(at(fit)["predictions"], chances.T, strict=True):
        assert_draws(effect, draws)


def test_ordered_categories():
    fit, d = made_up(formula("z ~ x + (x|g)", "cumulative"))
    lowest = over_normal(special.expit, d["threshold"][:, 0] - 2 * d["x"], sloped(d))
    assert_draws(at(fit)["predictions"][0], lowest)


def test_effects_that_are_correlated_between_a_response_s_parameters():
    model = formula(["z ~ x + (1|p|g)", "psi ~ (1|p|g)"], "zero_inflated_poisson")
    fit, d = made_up(model)
    first, second, r = d["1|g_sigma"], d["psi_1|g_sigma"], d["g_corr"][:, 0, 1]
    # Under the tilt by exp(u), the other effect is moved by their covariance.
    kept = over_normal(special.expit, d["psi_Intercept"] + r * first * second, second**2)
    means = np.exp(d["Intercept"] + 0.5 * d["x"] + first**2 / 2) * kept
    assert_draws(at(fit, 0.5)["predictions"][0], means)


def test_several_responses_have_their_own_populations():
    fit, d = made_up(formula(["y ~ x + (1|p|g)", "z ~ x + (1|p|g)"], ["bernoulli", "poisson"]))
    y, z = sorted(at(fit, 0)["predictions"], key=lambda effect: effect["response"])
    assert_draws(y, over_normal(special.expit, d["y_Intercept"], d["y_1|g_sigma"] ** 2))
    assert_draws(z, np.exp(d["z_Intercept"] + d["z_1|g_sigma"] ** 2 / 2), 1e-9)


PRIORS = ["a ~ Normal(0, 1)", "b ~ Normal(0, 1)", "s ~ HalfNormal(1)", "t ~ HalfNormal(1)"]
STATEMENTS = {
    "centred": ["eta = e[g]", "e[g] ~ Normal(a, sqrt(s^2 + t^2))"],
    "scaled": ["eta = e[g]", "e = a + sqrt(s^2 + t^2) * raw", "raw[g] ~ Normal(0, 1)"],
    "nested": ["eta = e[g]", "e[g] ~ Normal(top[kind], s)", "top[kind] ~ Normal(a, t)"],
    "derived by level": [
        *("eta = e[g]", "e[g] = top[kind] + s * raw[g]"),
        *("raw[g] ~ Normal(0, 1)", "top[kind] ~ Normal(a, t)"),
    ],
    "vector": ["eta = e[g] @ [1, 1]", "e[g] ~ MvNormal([a, 0], chol=diag([s, t]))"],
    "two levels in a row": [
        *("eta = a + e[g] - f[other]", "e[g] ~ Normal(0, s)", "f[g] ~ Normal(0, t)"),
    ],
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements_of_one_population_agree(name):
    model = ["y ~ Bernoulli(invlogit(eta + b * x))", *STATEMENTS[name], *PRIORS]
    fit, d = made_up(model, draws=400)
    centre, variance = d["a"] + 2 * d["b"], d["s"] ** 2 + d["t"] ** 2
    assert_draws(at(fit)["predictions"][0], over_normal(special.expit, centre, variance))
    asked = {"expressions": {"p": "expected(y)", "eta": "eta"}, "data": {"x": 2}}
    assert_draws(
        ask(fit, "query", **asked, groups="typical")["results"]["p"], special.expit(centre)
    )
    eta, sd = ask(fit, "query", **asked)["results"]["eta"], np.sqrt(variance.mean() + d["a"].var())
    assert eta["sd"] == pytest.approx(sd, rel=LIMIT / np.sqrt(800))


def test_a_predictor_of_groups_acts_through_their_population():
    model = ["y ~ Normal(e[g], t)", "e[g] ~ Normal(a + b * u, s)", *PRIORS]
    fit, d = made_up(model)
    reply = ask(fit, "effects", variable="u", values=[0, 1], groups="new")
    assert_draws(reply["contrasts"][0], d["b"], 1e-9)
    assert reply["warnings"] == []


def test_populations_that_are_not_normal():
    model = ["z ~ Poisson(e[g] * exp(b * x))", "e[g] ~ Gamma(s, t)", *PRIORS[1:]]
    fit, d = made_up(model)
    for groups in ("new", "typical"):
        assert_draws(at(fit, 0, groups=groups)["predictions"][0], d["s"] / d["t"], 1e-9)
    fit, d = made_up(["y ~ Bernoulli(1 - exp(-e[g] * exp(b * x)))", *model[1:]])
    assert_draws(at(fit)["predictions"][0], 1 - (1 + np.exp(2 * d["b"]) / d["t"]) ** -d["s"])


def test_only_the_groupings_that_the_rows_lack_are_new():
    fit, d = made_up(formula("y ~ x + (1|h/g)"))
    reply = at(fit, groups=None, data={"h": 1, "G": 1})
    centre = d["Intercept"] + 2 * d["x"] + d["1|h"][:, 1]
    assert_draws(reply["predictions"][0], over_normal(special.expit, centre, d["1|h:g_sigma"] ** 2))
    for each in (reply, ask(fit, "predict", data={"h": 1, "G": 1, "x": 0})):
        assert (each["groups"], each["groupings"]) == ("new", {"h": "fitted", "h:g": "new"})
        warning = each["warnings"][-1]
        assert (warning["code"], "meant by 'G'" in warning["message"]) == ("new_level", True)
    with pytest.raises(InputError, match="needs the column 'g'"):
        ask(fit, "predict", data={"h": 1, "x": 0}, groups="fitted")
    assert ask(fit, "predict", data={"h": 1, "g": 1, "x": 0})["groups"] == "fitted"


def test_rows_share_a_new_group_unless_their_labels_differ():
    fit, d = made_up(formula("y ~ x + (1|g)", "gaussian"))
    gap = {"gap": "max(expected(y)) - min(expected(y))", "own": "sum(abs(`1|g`[g]))"}

    def asked(groups, **rows):
        return ask(fit, "query", expressions=gap, data={"x": [0, 0], **rows}, groups=groups)[
            "results"
        ]

    assert asked(None)["gap"]["mean"] == asked("new", g=[1, 1])["gap"]["mean"] == 0
    assert asked("new", g=[1, 2])["gap"]["mean"] > 0.3
    assert asked("typical", g=[1, 2])["own"]["mean"] == 0 < asked(None)["own"]["mean"]
    mean = ask(fit, "query", expressions={"m": "mean(expected(y))"}, groups="typical")["results"]
    assert_draws(mean["m"], d["Intercept"] + d["x"] * DATA["x"].mean(), 1e-9)


def test_the_groups_that_are_compared_stay_fitted():
    fit, d = made_up(formula("y ~ (1|h) + (1|g)"))
    reply = ask(fit, "effects", variable="h", groups="new")
    means = over_normal(special.expit, d["Intercept"] + d["1|h"].T, d["1|g_sigma"] ** 2)
    assert reply["groupings"] == {"h": "fitted", "g": "new"}
    assert_draws(reply["contrasts"][1], means[2] - means[0])


def test_a_grouping_column_that_is_a_predictor_too():
    fit, d = made_up(formula("y ~ g + (1|g)", "gaussian"))
    reply = ask(fit, "effects", variable="g", values=[0, 1], groups="typical")
    assert_draws(reply["contrasts"][0], d["g"], 1e-9)
    with pytest.raises(InputError, match="needs the column 'g'"):
        ask(fit, "predict", data={"x": 0}, groups="new")


def test_a_mismeasured_predictor_is_balanced_at_its_mean():
    fit, d = made_up(formula("z ~ x + me(u, w)", "gaussian"))
    [name] = [
        name for name in d if name.startswith("me(") and d[name].ndim == 1 and name[-1] == ")"
    ]
    wanted = d["Intercept"] + 2 * d["x"] + DATA["u"].mean() * d[name]
    assert_draws(at(fit, grid="balanced")["predictions"][0], wanted, 1e-9)


def test_a_fixed_effect_has_no_population():
    model = ["y ~ Normal(e[g] + f[g] * x, t)", "e[g] ~ Normal(0, 1)", "f[g] ~ Normal(0, s)"]
    fit, _ = made_up(model + PRIORS[2:])
    for route, options in (("predict", {}), ("effects", {"variable": "x"})):
        with pytest.raises(InputError, match="no typical group of 'g', as 'e' is a fixed effect"):
            ask(fit, route, data={"x": 0, "g": 1}, groups="typical", **options)


@pytest.mark.parametrize(
    ("model", "spread"),
    [
        (formula("x | se(w) ~ (1|g)", "gaussian"), "1|g_sigma"),
        (formula("x | se(sqrt(w)) ~ (1|g)", "gaussian"), "1|g_sigma"),
        (formula("x | se(w, sigma=true) ~ 1", "gaussian"), "sigma"),
        (
            ["x ~ Normal(e[g], w)", "e[g] ~ Normal(Intercept, s)", "Intercept ~ Flat()", PRIORS[2]],
            "s",
        ),
    ],
)
def test_a_meta_analysis_predicts_a_true_effect_with_no_standard_error(model, spread):
    fit, d = made_up(model, draws=2000)
    reply = ask(fit, "predict", groups="new", draws=True)
    scores = (reply["predictions"]["x"][0]["predictive"]["draws"] - d["Intercept"]) / d[spread]
    assert stats.kstest(scores, "norm").pvalue > 1e-4
    assert [warning["code"] for warning in reply["warnings"]] == ["no_standard_error"]
    with pytest.raises(InputError, match="needs the column 'w'"):
        ask(fit, "predict", data={"x": 1})
