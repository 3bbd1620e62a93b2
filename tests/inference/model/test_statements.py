"""What each kind of statement and expression means."""

import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.preparation import describe_responses, prepare_again
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from tests.inference.model.reading import evaluate, log_likelihood, names_of, refusal
from tests.support.fitting import assert_posterior, fit_of, model_of, prepared

x, y = np.array([0.5, 2.0, 3.5, 1.0]), np.array([0.2, 0.9, 0.4, 0.6])
DATA = {"x": x, "y": y, "g": list("baba"), "n": 10, "X": [[1, 2], [3, 4], [5, 6], [7, 8]]}
BASE = ["y ~ Normal(a, 1)", "a ~ Normal(0, 1)", "b ~ Normal(0, 1, shape=3)", "e[g] ~ Normal(0, 1)"]
VALUES = {"a": 2.0, "b": [1.0, -3.0, 5.0], "e": [10.0, 20.0]}
b = np.array(VALUES["b"])

MEANINGS = {
    "1 + 2 * 3 - 8 / 4 / 2": 6,
    "-a^2": -4,
    "a ** 3 ^ 2": 512,
    "a^-1": 0.5,
    "1e-1 + .5 + 2.": 2.6,
    "not a > 3 and a > 1 or false": 1,
    "1 < x <= 2": [0, 1, 0, 0],
    "(a != 2) + (a == 2) * 5": 5,
    "pi + min(inf, a)": np.pi + 2,
    "exp(a) + log(a) + log10(a) + log1p(a)": np.exp(2) + np.log(2) + np.log10(2) + np.log(3),
    "sqrt(a) + abs(-a) + sin(a) + cos(a) + tanh(a)": 2**0.5
    + 2
    + np.sin(2)
    + np.cos(2)
    + np.tanh(2),
    "logit(y) + invlogit(a)": special.logit(y) + special.expit(2),
    "invprobit(b) + invcloglog(a)": special.ndtr(b) + 1 - np.exp(-np.exp(2)),
    "softmax(b)": special.softmax(b),
    "softmax([0, a * x])[:, 1]": special.expit(2 * x),
    "where(x > 1, log(x - 1), a)": [2, 0, np.log(2.5), 2],
    "[min(b), max(b), sum(b), mean(b), sd(b)]": [-3, 5, 3, 1, 4],
    "[min(x), max(x), sum(x), mean(x), sd(x)]": [0.5, 3.5, 7, 1.75, x.std(ddof=1)],
    "[max(a * x), mean(a * x), sd(a * x)]": [7, 3.5, 2 * x.std(ddof=1)],
    "min(x, a) + max(x, 1)": [1.5, 4, 5.5, 2],
    "b[0] + b[-1] + sum(b[1:])": 8,
    "b[[2, 0]]": [5, 1],
    "b[x > 1]": [1, -3, -3, 1],
    "e[\"b\"] - e['a']": 10,
    "e[g]": [20, 10, 20, 10],
    "(e - mean(e))[g]": [5, -5, 5, -5],
    '(g == "a") + 2 * ("a" != g)': [2, 1, 2, 1],
    'C(g) == "b"': [1, 0, 1, 0],
    "X @ [1, a]": [5, 11, 17, 23],
    "X @ [x, 1]": [2.5, 10, 23.5, 15],
    "X[:, 1] + X[0, 1]": [4, 6, 8, 10],
    "x @ x + b @ b": x @ x + 35,
    "n * a": 20,
    "x * [1, 2, 3, 4]": [0.5, 4, 10.5, 4],
    "stationary([[0.9, 0.1], [0.3, 0.7]])": [0.75, 0.25],
    "scale(x) + center(y)": stats.zscore(x, ddof=1) + y - y.mean(),
    "poly(x, 2, raw=true)": np.stack([x, x**2], axis=1),
}


@pytest.mark.parametrize("text", MEANINGS)
def test_the_value_of_an_expression(text):
    model = model_of([*BASE, f"v = {text}"], DATA)
    np.testing.assert_allclose(evaluate(model, model.derived["v"], VALUES), MEANINGS[text])


FAULTS = {
    "v = a + slpoe": (8, "no statement defines it"),
    "v = data.a": (4, "no column 'a'"),
    "v = expp(a)": (4, "Did you mean 'exp'"),
    "v = exp(a, a)": (4, "takes 1"),
    "v = __import__('os')": (4, "no function"),
    "v = Normal(0, 1)": (4, "right of '~'"),
    "v = log(x - 1)": (4, "rows 0, 3"),
    "v = a / (x - 1)": (8, "is 0 in row 3"),
    "v = a * sd(n)": (8, "undefined"),
    "v = b + [1, 2]": (8, "shapes [3] and [2]"),
    "v = b[3]": (6, "numbered 0 to 2"),
    "v = b[x]": (6, "rows 0, 2"),
    "v = b[a]": (6, "whole number"),
    "v = b[0, 0]": (4, "too many indices"),
    'v = b["a"]': (6, "no labels"),
    'v = e["c"]': (6, "It has a, b"),
    'v = g == "A"': (4, "Did you mean 'a'"),
    "v = X @ b": (8, "cannot multiply"),
    "v = poly(x, 4)": (4, "5 distinct values"),
    "v = scale(a * x)": (4, "from the data alone"),
    "v = v + 1": (0, "depends on itself"),
    "a = 1": (0, "already defined, by statement 2"),
    "x = 2 * a": (0, "is a column"),
    "v ~ normal(0, 1)": (4, "Did you mean 'Normal'"),
    "v ~ Normal(0, sd=1)": (4, "It takes: mu, sigma, tau"),
    "v ~ Normal(0, 1, tau=1)": (4, "at once"),
    "v ~ Gamma(1)": (4, "specified by alpha, beta"),
    "v ~ Normal(0, -1)": (4, "positive"),
    "v ~ Uniform(1, 1)": (4, "lower bound"),
    "v ~ Normal(b, 1, shape=2)": (4, "shapes"),
    "v ~ Normal(0, 1, shape=0)": (23, "positive whole"),
    "v ~ Normal(0, 1, ordered=true)": (4, "needs a vector"),
    "v ~ Dirichlet([1])": (4, "two entries"),
    "v ~ MvNormal(0, [[1, 2], [2, 1]])": (4, "positive definite"),
    "v ~ Mixture([0.5, 0.6], [Normal(0, 1), Normal(1, 1)])": (4, "add to 1"),
    "v ~ Mixture([0.5, 0.5], [Normal(0, 1), Poisson(1)])": (4, "all discrete"),
    "v ~ Censored(Normal(0, 1), right=x > 1)": (4, "describes data"),
    "v[0] ~ Normal(0, 1)": (2, "give shape="),
    "v[gg] ~ Normal(0, 1)": (0, "no column 'gg'"),
    "v[g] ~ Normal(x, 1)": (7, "differs within 'b': see rows 0, 2"),
    "exp(x) ~ Normal(0, 1)": (0, "log, log10, log1p, sqrt, logit"),
    "x ~ Normal(e, 1)": (4, "name[g]"),
    "x ~ Flat()": (4, "proper"),
    "x ~ Normal(a, y - 0.5)": (4, "rows 0, 2"),
    "x ~ Censored(Normal(a, 1), right=y)": (33, "0 or 1"),
    "x ~ Normal(a, 1, weights=y - 0.3)": (4, "row 0"),
    "g ~ Categorical(softmax(b))": (4, "3 categories here, but 'g' has 2"),
}


@pytest.mark.parametrize("text", FAULTS)
def test_a_fault_names_its_statement_and_position(text):
    position, words = FAULTS[text]
    error = refusal([*BASE, text], DATA)
    assert error.loc == ("model", "statements", 4)
    assert f"position {position}:" in error.message
    assert words in error.message


def test_the_summary_lists_parameters_and_derived_values_without_rows():
    statements = [*BASE, "mu = a * x", "gap = e - mean(e)", "u[g, n2] ~ Normal(0, 1)", "five = 5"]
    model = model_of(statements, DATA | {"n2": [1.0, 10, 2, 10]})
    assert names_of(model) == [
        *("a", "b[0]", "b[1]", "b[2]", "e[a]", "e[b]", "gap[a]", "gap[b]"),
        *("u[a,10]", "u[b,1]", "u[b,2]", "five"),
    ]


def test_the_order_of_statements_changes_no_draw():
    first, second = (fit_of(s, DATA).posterior.values for s in (BASE, BASE[::-1]))
    assert all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("scale", ["log", "log10", "log1p", "sqrt", "logit"])
def test_a_transformed_response_has_its_density_on_its_own_scale(scale):
    function = getattr(np, scale, special.logit)
    model = model_of([f"{scale}(y) ~ Normal(a, 0.1)", "a ~ Flat()"], DATA)
    slope = (function(y + 1e-6) - function(y - 1e-6)) / 2e-6
    expected = stats.norm(0.5, 0.1).logpdf(function(y)) + np.log(slope)
    assert log_likelihood(model, {"a": 0.5}) == pytest.approx(expected.sum())
    observation = model.observations["y"]
    np.testing.assert_allclose(evaluate(model, observation.scale.inverse(observation.modelled)), y)


def test_param_shares_a_columns_name():
    model = model_of(["y ~ Normal(x * data.x, 1)", "param x ~ Normal(0, 5)"], DATA)
    assert log_likelihood(model, {"x": 3}) == pytest.approx(stats.norm(3 * x).logpdf(y).sum())
    assert "data.g" in refusal(["y ~ Normal(g[g], 1)", "param g[g] ~ Flat()"], DATA).message


@pytest.mark.parametrize(
    "name",
    [
        *("`km/h`", "β", "chain", "lambda", "log", "Normal", "pi", "inf", "param", "target"),
        *("data", "order", "notes", "android", "kcal.per.g", "`not`", "`a``b`", "`2019`", "C"),
    ],
)
def test_odd_names_serve_for_columns_and_parameters(name):
    bare = name.removeprefix("`").removesuffix("`").replace("``", "`")
    as_column = model_of([f"{name} ~ Normal(a, 1)", "a ~ Flat()", f"v = 2 * {name}"], {bare: y})
    np.testing.assert_allclose(evaluate(as_column, as_column.derived["v"]), 2 * y)
    as_parameter = model_of([f"{name} ~ Normal(0, 1)", f"v = exp({name})"])
    assert evaluate(as_parameter, as_parameter.derived["v"], {bare: 0}) == 1


def test_columns_that_index_one_vector_share_its_levels():
    data = {"home": list("ABC"), "away": list("BDA"), "goals": [1, 0, 3]}
    statements = [
        "goals ~ Poisson(exp(attack[home] - defence[away]))",
        "attack = raw - mean(raw)",
        "raw[home] ~ Normal(0, 1)",
        "defence[home] ~ Normal(0, 1)",
    ]
    model = model_of(statements, data)
    assert names_of(model)[:4] == ["attack[A]", "attack[B]", "attack[C]", "attack[D]"]
    values = {"raw": [1, 2, 3, 2], "defence": [0.1, 0.2, 0.3, 0.4]}
    expected = stats.poisson(np.exp([-1.2, -0.4, 0.9])).logpmf(data["goals"]).sum()
    assert log_likelihood(model, values) == pytest.approx(expected)


def test_labels_match_by_value_and_keep_their_text():
    statements = ["y ~ Normal(e[g], 1)", "e[g] ~ Normal(0, 1)"]

    def labels(cells, **fields):
        return names_of(model_of(statements, {"y": y, "g": cells}, **fields))

    assert labels([10, 2.0, 2, 2.5]) == ["e[2]", "e[2.5]", "e[10]"]
    assert labels(["007", "7", "NA", 7]) == ["e[007]", "e[7]", "e[NA]"]
    assert labels([True, False] * 2) == ["e[false]", "e[true]"]
    assert labels([2**60, 2**60 + 1] * 2) == [f"e[{2**60}]", f"e[{2**60 + 1}]"]
    assert labels(list("abab"), levels={"g": ["c", "b", "a"]}) == ["e[c]", "e[b]", "e[a]"]
    assert "leave out a" in refusal(statements, DATA, levels={"g": ["b"]}).message


def test_nested_levels_take_their_priors_from_their_own_rows():
    data = {"y": y, "trial": [3, 1, 2, 1], "lab": list("qpqp"), "dose": [3, 1, 2, 1]}
    statements = [
        "y ~ Normal(t[trial], 1)",
        "t[trial] ~ Normal(m[lab] + dose, 2)",
        "m[lab] ~ Flat()",
    ]
    model = model_of(statements, data)
    found = evaluate(model, model.log_prior(), {"t": [0, 1, 2], "m": [10, 20]})
    assert found == pytest.approx(stats.norm([11, 22, 23], 2).logpdf([0, 1, 2]).sum())


def test_a_bare_vector_in_a_prior_stays_with_its_levels():
    model = model_of([*BASE, "v[g] ~ Normal(e, 1, shape=2)"], DATA)
    found = evaluate(model, model.variables["v"].log_prior(), VALUES | {"v": [[10, 10], [20, 20]]})
    assert found == pytest.approx(4 * stats.norm.logpdf(0))


def test_a_fixed_effect_is_zero_at_its_reference_and_refuses_new_levels():
    statements = ["y ~ Normal(mu, 1)", "mu = f[g]", 'f[C(g, reference="b")] ~ Flat()', 'z = f["b"]']
    model = model_of(statements, {"y": y, "g": list("cbab")})
    assert "its reference, 'b'" in refusal(statements, {"y": y, "g": list("caac")}).message
    mu, values = model.derived["mu"], {"f": [1, 2]}
    assert names_of(model) == ["f[a]", "f[c]", "z"]
    assert evaluate(model, mu, values).tolist() == [2, 0, 1, 0]
    assert evaluate(model, model.derived["z"], values) == 0
    assert evaluate(model, mu, values, {"g": ["b", "a"]}).tolist() == [0, 1]
    with pytest.raises(InputError, match=r"'d' in row 1.*knows b, a, c"):
        evaluate(model, mu, values, {"g": ["b", "d"]})


@pytest.mark.parametrize(
    "text", ["x - mean(x)", "x / sd(x) / max(x)", "scale(x)", "poly(x, 2)", "bs(x, df=4)"]
)
def test_what_is_learnt_from_whole_columns_is_frozen(text):
    task, model = prepared([*BASE, f"v = {text}", "target += -sum(v) * 1e-9"], DATA)
    fitted = evaluate(model, model.derived["v"])
    np.testing.assert_allclose(evaluate(model, model.derived["v"], new={"x": [2.0]}), fitted[[1]])
    more = {"x": [*x, 90], "y": [*y, 0], "g": list("babac")}
    stored = type(task).from_bytes(task.to_bytes()).recipe
    again = prepare_again(stored, read_json(more, Limits()), Limits())[0].model()
    np.testing.assert_allclose(evaluate(again, again.derived["v"])[:4], fitted)
    assert "e[c]" in names_of(again)


def test_a_group_that_levels_did_not_list_is_added_on_other_rows():
    task, _ = prepared(BASE, DATA, levels={"g": ["b", "a"]})
    table = read_json({"y": [1, 2], "g": ["c", "a"]}, Limits())
    _, model = prepare_again(task.recipe, table, Limits())
    assert names_of(model)[-3:] == ["e[b]", "e[a]", "e[c]"]


def test_a_misspelt_response_is_not_a_draw_from_the_prior():
    data = {"height": y, "weight": x}
    statements = ["heigth ~ Normal(a, 1)", "a ~ Normal(0, 1)"]
    assert "Did you mean 'height'" in refusal(statements, data).message
    assert "Did you mean 'height'" in refusal([*statements, "weight ~ Normal(a, 1)"], data).message
    assert "No statement observes" in refusal(["a ~ Normal(0, 1)"], data).message
    assert "no parameter" in refusal(["height ~ Normal(0, 1)"], data).message


def test_a_stray_column_does_not_turn_a_prior_into_data():
    statements = ["y ~ Normal(a + b * x, 1)", "a ~ Normal(0, 1)", "b ~ Normal(0, 1)"]
    assert "param b ~" in refusal(statements, {"y": y, "x": x, "b": x}).message


def test_target_may_be_all_that_uses_the_data():
    fit = fit_of(["a ~ Flat()", "gap = y - a", "target += -0.5 * gap^2"], DATA)
    assert_posterior(fit, "a", stats.norm(y.mean(), 0.5))


def test_responses_may_differ_in_length_or_be_single_values():
    data = {"first": [1.0, 2.0, 3.0], "second": [0.5, 0.1], "heads": 3, "tosses": 10}
    statements = ["first ~ Normal(a, 1)", "second ~ Normal(-a, 2)", "a ~ Flat()"]
    model = model_of([*statements, "heads ~ Binomial(tosses, invlogit(a))"], data)
    parts = [*stats.norm.logpdf([1, 2, 3]), *stats.norm(0, 2).logpdf([0.5, 0.1])]
    assert log_likelihood(model, {"a": 0}) == pytest.approx(
        sum(parts) + stats.binom.logpmf(3, 10, 0.5)
    )
    assert model.rows == 6
    assert "has 3 rows" in refusal(["first ~ Normal(a * second, 1)", "a ~ Flat()"], data).message


@pytest.mark.parametrize(
    ("cells", "levels", "success", "hits"),
    [
        (["yes", "no", "yes"], {}, "yes", 2),
        (["yes", "no", "yes"], {"y": ["yes", "no"]}, "no", 1),
        (["yes"] * 3, {"y": ["no", "yes"]}, "yes", 3),
        ([True, False, False], {}, "true", 1),
        ([1, 1.0, 0], {}, "1", 2),
    ],
)
def test_a_binary_response_says_which_level_is_the_success(cells, levels, success, hits):
    model = model_of(["y ~ Bernoulli(p)", "p ~ Beta(1, 1)"], {"y": cells}, levels=levels)
    assert describe_responses(model)["y"].success == success
    assert log_likelihood(model, {"p": 0.8}) == pytest.approx(np.log(0.8**hits * 0.2 ** (3 - hits)))


def test_ordered_words_need_their_order():
    statements = ["y ~ OrderedLogistic(0, c)", "c ~ Normal(0, 1, shape=2, ordered=true)"]
    words, order = {"y": ["low", "high", "mid"]}, ["low", "mid", "high"]
    assert refusal(statements, words).loc == ("levels", "y")
    assert describe_responses(model_of(statements, words, levels={"y": order}))["y"].levels == order
    numbered = model_of(statements, {"y": ["10 good", "2 fair", "1 poor"]})
    assert describe_responses(numbered)["y"].levels == ["1 poor", "2 fair", "10 good"]


def test_a_markov_chain_takes_labels_and_several_sequences():
    P, prior = np.array([[0.9, 0.1], [0.4, 0.6]]), "P ~ Dirichlet([1, 1], shape=[2, 2])"
    statements = ["s ~ MarkovChain(P)", prior]
    one = model_of(statements, {"s": list("aabba")})
    assert log_likelihood(one, {"P": P}) == pytest.approx(np.log(0.5 * 0.9 * 0.1 * 0.6 * 0.4))
    two = model_of(statements, {"s": [list("aab"), list("bba")]})
    assert log_likelihood(two, {"P": P}) == pytest.approx(np.log(0.25 * 0.9 * 0.1 * 0.6 * 0.4))
    assert "row 2" in refusal(statements, {"s": [0, 1, 2]}).message
    assert "dropped" in refusal(statements, {"s": [0, None, 1]}, missing="drop").message


def test_correlated_responses():
    statements = ["X ~ MvNormal(m, cov=diag(s) @ R @ diag(s))", "R ~ LKJCorr(2, 2)"]
    model = model_of([*statements, "m ~ Flat(shape=2)", "s ~ HalfFlat(shape=2)"], DATA)
    found = log_likelihood(model, {"m": [4, 5], "s": [2, 3], "R": [[1, 0.5], [0.5, 1]]})
    assert found == pytest.approx(
        stats.multivariate_normal([4, 5], [[4, 3], [3, 9]]).logpdf(DATA["X"]).sum()
    )


@pytest.mark.parametrize("mean", ["where(year < k, r[0], r[1])", "r[year >= k]"])
def test_a_change_point(mean):
    counts, year = np.array([5, 4, 6, 3, 1, 2, 0, 1]), np.arange(2000, 2008)
    statements = [f"count ~ Poisson({mean})", "k ~ DiscreteUniform(min(year), max(year))"]
    model = model_of([*statements, "r ~ Exponential(1, shape=2)"], {"count": counts, "year": year})
    expected = stats.poisson([4] * 3 + [1] * 5).logpmf(counts).sum() - 5 - np.log(8)
    assert evaluate(model, model.log_joint, {"k": 2003, "r": [4, 1]}) == pytest.approx(expected)


def test_a_discrete_index_must_stay_inside_its_vector():
    statements = ["b ~ Normal(0, 1, shape=3)", "k ~ DiscreteUniform(1, 3)"]
    assert "can be 1 to 3" in refusal([*statements, "v = b[k]"]).message
    model = model_of([*statements, "v = b[k - 1]"])
    assert evaluate(model, model.derived["v"], {"b": b, "k": 3}) == 5


def test_censored_rows_are_counted():
    statements = ["x ~ Censored(Exponential(r), right=not died)", "r ~ Gamma(1, 1)"]
    model = model_of(statements, {"x": x, "died": [True, False, True, True]})
    assert describe_responses(model)["x"].censored == 1
    assert log_likelihood(model, {"r": 2}) == pytest.approx(3 * np.log(2) - 2 * x.sum())
