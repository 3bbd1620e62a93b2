"""Names, priors and awkward data."""

import re

import numpy as np
import pytest

from bayesd.inference.preparation import describe_responses, prepare_again
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from tests.inference.model.reading import evaluate, names_of, refusal
from tests.support.environment import reference_case
from tests.support.fitting import LIMIT, codes_of, draws_of, fit_of, model_of, plain, prepared

ROWS = 60
_rng = np.random.default_rng(11)
x, z, noise = _rng.normal(size=(3, ROWS))
g, h = np.resize(["A", "B", "C"], ROWS), np.resize(["u", "v"], ROWS)
y = 2 + 1.5 * x + (g == "B") + 0.5 * noise
DATA = {"y": y, "x": x, "z": z, "g": g, "h": h, "won": y > 2, "count": _rng.poisson(3, ROWS)}


def formula(text, **others):
    return {"formula": text, **others}


def statements_of(model, data=DATA, **fields):
    return prepared(model, data, **fields)[0].recipe.statements


def assert_near(draws, mean, sd):
    """For default priors, which should move no estimate by a visible part of its error."""
    assert abs(draws.mean() - mean) < 0.15 * sd
    assert draws.std() == pytest.approx(sd, rel=0.12)


@pytest.mark.parametrize("name", ["fish", "nes1992", "oxboys", "reedfrogs"])
def test_reference_cases(name):
    case = reference_case(f"formula_{name}")
    fit = fit_of(case["request"]["model"], case["request"]["data"])
    assert fit.converged
    for parameter, reference in case["expect"]["parameters"].items():
        draws, place = draws_of(fit, parameter), fit.posterior.names.index(parameter)
        ess = min(fit.posterior.mixing.ess_bulk[place], fit.posterior.mixing.ess_tail[place])
        margin = LIMIT * np.sqrt(1 / min(ess, len(draws)) + 1 / reference["ess"])
        assert abs(draws.mean() - reference["mean"]) < margin * reference["sd"], parameter
        for key, p in (("q05", 0.05), ("q50", 0.5), ("q95", 0.95)):
            assert abs((draws < reference[key]).mean() - p) < margin * np.sqrt(p * (1 - p))


def test_the_statements_give_the_same_draws_when_sent_back():
    fit = fit_of(formula("y ~ scale(x) * h + poly(z, 2) + (1|g)"), DATA)
    again = fit_of(fit.task.recipe.statements, DATA)
    assert again.posterior.names == fit.posterior.names
    np.testing.assert_array_equal(again.posterior.matrix, fit.posterior.matrix)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("y ~ 1", ["Intercept", "sigma"]),
        ("y ~ x*z + won", ["Intercept", "x", "z", "won", "x:z", "sigma"]),
        ("y ~ 0 + h + x:h", ["h[u]", "h[v]", "x:h[u]", "x:h[v]", "sigma"]),
        ("log(abs) ~ I(x^2) + `km/h`", ["Intercept", "I(x^2)", "km/h", "sigma"]),
        (
            "y ~ 0 + (x||h)",
            ["1|h_sigma", "x|h_sigma", "1|h[u]", "1|h[v]", "x|h[u]", "x|h[v]", "sigma"],
        ),
        (["y ~ 1", "sigma ~ 1"], ["Intercept", "sigma_Intercept"]),
    ],
)
def test_names(text, names):
    assert names_of(model_of(formula(text), DATA | {"abs": np.abs(y), "km/h": z})) == names


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (formula("y ~ (1|g/h)"), {"1|g[A]", "1|g:h[A,u]", "1|g:h_sigma"}),
        (formula("y ~ (h|g)"), {"h|g[A,v]", "h|g_sigma[v]", "g_corr[1,h[v]]"}),
        (formula(["y ~ x", "sigma ~ (x|g)"]), {"sigma_x|g[A]", "sigma_g_corr[1,x]"}),
        (formula("g ~ x + (1|h)", family="categorical"), {"x[B]", "1|h[u,C]", "1|h_sigma[C]"}),
    ],
)
def test_names_of_group_effects(model, names):
    assert names <= set(names_of(model_of(model, DATA)))


def test_odd_names_and_labels_survive():
    labels = np.resize(['say "hi"', "a\\b\n`", "-", "007", "7", "NA"], ROWS)
    data = {"mu": y, "β": x, "lambda": z, "a`b c": labels, "chain": g, "sigma": z, "data.x": x * z}
    model = model_of(
        formula("mu ~ β * `a``b c` + log(lambda^2) + `data.x` + (`a``b c`|chain)"), data
    )
    assert {"a`b c[007]", "a`b c[7]", "β:a`b c[a\\b\n`]", "sigma", "data.x"} <= set(names_of(model))
    assert "I(sigma)" in refusal(formula("mu ~ sigma"), data).message


@pytest.mark.parametrize(
    ("column", "family", "levels", "expected"),
    [
        ("won", "bernoulli", {}, {"levels": ["false", "true"], "success": "true"}),
        ("h", "bernoulli", {}, {"success": "v", "reference": "u"}),
        ("h", "bernoulli", {"h": ["v", "u"]}, {"success": "u"}),
        ("g", "categorical", {"g": ["C", "A", "B"]}, {"reference": "C", "success": None}),
        ("won", "categorical", {}, {"reference": "false"}),
        ("won", "cumulative", {}, {"levels": ["false", "true"]}),
    ],
)
def test_the_coding_of_a_response_is_shown_and_kept_in_the_statements(
    column, family, levels, expected
):
    task, model = prepared(formula(f"{column} ~ x", family=family), DATA, levels=levels)
    for each in (model, model_of(task.recipe.statements, DATA)):
        assert describe_responses(each)[column].model_dump().items() >= expected.items()


def test_a_change_of_units_changes_no_conclusion():
    model = formula("y ~ x * h + (1|g)")
    usual, rescaled = fit_of(model, DATA), fit_of(model, DATA | {"y": 1e6 * y + 3e9, "x": x / 1e4})
    for name, factor in {"x": 1e10, "x:h[v]": 1e10, "1|g_sigma": 1e6, "sigma": 1e6}.items():
        draws = draws_of(usual, name)
        assert (
            abs(np.median(draws_of(rescaled, name)) / factor - np.median(draws))
            < 0.15 * draws.std()
        )


@pytest.mark.parametrize(
    "terms", ["year", "year * h", "year + I(year^2)", "0 + year", "year + late"]
)
def test_default_priors_stay_weak_for_predictors_far_from_zero(terms):
    year, late, is_v = 2000 + 5 * x, 2000 + 5 * x + 0.02 * z, h == "v"
    columns = {"Intercept": np.ones(ROWS), "year": year, "I(year^2)": year**2, "late": late}
    columns |= {"h[v]": is_v, "year:h[v]": year * is_v}
    response = 500 + x + 2 * x * is_v + x**2 + 2 * z + 0.5 * noise
    fit = fit_of(formula(f"y ~ {terms}"), {"y": response, "year": year, "late": late, "h": h})
    names = fit.posterior.names[:-1]
    solver = np.linalg.pinv(design := np.column_stack([columns[name] for name in names]), 1e-18)
    residuals = response - design @ solver @ response
    errors = np.linalg.norm(solver, axis=1) * residuals.std(ddof=len(names) + 2)
    for name, estimate, error in zip(names, solver @ response, errors, strict=True):
        assert_near(draws_of(fit, name), estimate, error)


def test_a_prior_applies_to_the_intercept_that_is_reported():
    fit = fit_of(formula("y ~ x", priors={"Intercept": "Normal(5, 0.001)"}), DATA | {"x": x + 1000})
    assert_near(draws_of(fit, "Intercept"), 5, 0.001)


def test_priors_are_keyed_by_term_and_take_its_shape():
    priors = {
        "poly(x,2)": "Laplace(0, [1, 2],)",
        "`g`": "(Normal(0, sd(y)))",
        "h|g_sigma": "Exponential(1)",
        "z : x": "Cauchy(0, 1)",
        "g_corr": "LKJCorr(2, 3)",
    }
    assert {
        "`x:z` ~ Cauchy(0, 1)",
        "`poly(x, 2)` ~ Laplace(0, [1, 2], shape=2)",
        'param g[C(g, reference="A")] ~ Normal(0, sd(data.y))',
        '`h|g_sigma` ~ Exponential(1, labels=["v"])',
        'g_corr ~ LKJCorr(2, eta=3, labels=["1", "h[v]"])',
    } <= set(statements_of(formula("y ~ poly(x, 2) + g + x:z + (h|g)", priors=priors)))


@pytest.mark.parametrize(
    ("key", "prior", "words"),
    [
        ("slpoe", "Normal(0, 1)", "Did you mean 'slope'"),
        ("g[B]", "Normal(0, 1)", "Did you mean 'g'"),
        ("1|h", "Normal(0, 1)", "1|h_sigma"),
        ("slope", "Normal(0, -1)", "positive"),
        ("slope", "Normal(0, 1", "position 6"),
        ("slope", "Normal(slope, 1)", "one number"),
        ("slope", "Normal(0, 1, shape=3)", "no argument 'shape'"),
        ("slope", "Poisson(1)", "continuous"),
        ("sigma", "Normal(0, 1)", "HalfNormal"),
        ("h_corr", "LKJCorr(2)", "eta=2"),
    ],
)
def test_a_bad_prior_is_named(key, prior, words):
    error = refusal(formula("y ~ slope + g + (slope|h)", priors={key: prior}), DATA | {"slope": x})
    assert error.loc == ("model", "priors", key)
    assert words in error.message


def test_separation_a_rare_category_and_a_group_of_one_give_sound_fits():
    fit = fit_of(formula("won ~ x", family="bernoulli"), {"won": x > 0, "x": x})
    assert fit.converged and 0 < np.quantile(draws_of(fit, "x"), 0.01) < 20
    rare = np.where(np.arange(ROWS), g, "Z")
    data = DATA | {"g": rare, "y": y + 10 * (rare == "Z")}
    fixed = fit_of(formula("y ~ x + g"), data)
    assert fixed.converged and abs(draws_of(fixed, "g[Z]").mean() - 10) < 2
    assert fit_of(formula("y ~ x + (1|g)"), data).converged


def test_a_duplicated_column_is_named_and_its_sum_is_right():
    fit = fit_of(formula("y ~ x + twin + g"), DATA | {"twin": 2 * x})
    assert "not_identified" in codes_of(fit)
    single = draws_of(fit_of(formula("y ~ x + g"), DATA), "x")
    assert_near(draws_of(fit, "x") + 2 * draws_of(fit, "twin"), single.mean(), single.std())


def test_new_rows_use_frozen_values_offsets_and_known_levels():
    model = formula("count ~ scale(x) + poly(z, 2) + g + offset(log(t)) + (1|h)", family="poisson")
    task, fitted = prepared(model, DATA | {"t": np.ones(ROWS)})
    values = {
        n: np.linspace(0.1, 1, v.node.size).reshape(v.node.shape)
        for n, v in fitted.variables.items()
    }
    mu = evaluate(fitted, fitted.derived["mu"], values)
    row = {name: DATA[name][4:5] for name in "xzgh"} | {"t": [2]}
    np.testing.assert_allclose(evaluate(fitted, fitted.derived["mu"], values, row), 2 * mu[4])
    with pytest.raises(InputError, match="'D' in row 0"):
        evaluate(fitted, fitted.derived["mu"], values, row | {"g": ["D"]})
    more = {name: np.append(DATA[name], 9 * DATA[name][0]) for name in ("x", "z", "count")}
    more |= {"g": [*g, "A"], "h": [*h, "w"], "t": np.ones(ROWS + 1)}
    updated = prepare_again(task.recipe, read_json(plain(more), Limits()), Limits())[1]
    found = evaluate(updated, updated.derived["mu"], values | {"1|h": [0.1, 1, 0]})
    np.testing.assert_allclose(found[:ROWS], mu)


def test_priors_and_levels_come_from_the_rows_that_are_kept():
    data = {"y": [1, 2, 4, None, 3], "x": [1, None, 2, 1e9, 5], "g": list("bbcab"), "w": [None] * 5}
    task, _ = prepared(formula("y ~ x + g + w - w"), data, missing="drop")
    assert task.recipe.dropped_rows == [1, 3]
    clean = {"y": [1, 4, 3], "x": [1, 2, 5], "g": list("bcb")}
    assert task.recipe.statements == statements_of(formula("y ~ x + g"), clean)
    assert refusal(formula("y ~ x"), data).loc == ("data", "y", 3)


@pytest.mark.parametrize(
    ("habit", "own"),
    [
        ("y ~ factor(count) + -1", "y ~ 0 + C(count)"),
        ("y ~ C(g, Treatment('B'))", "y ~ C(g, reference='B')"),
        ("log(count + 1) ~ x", "log1p(count) ~ x"),
        ("y ~ (1|g:h) + (1|h:g)", "y ~ (1|g:h)"),
    ],
)
def test_other_libraries_spellings_give_the_same_model(habit, own):
    def unnamed(text):
        statements = prepared(formula(text), DATA)[0].recipe.statements
        return [re.sub("`[^`]*`", "", each) for each in statements]

    assert unnamed(habit) == unnamed(own)
