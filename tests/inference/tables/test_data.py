"""Data as users send them: read as meant, or refused by column and row."""

import re

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.tables.factors import Factor
from bayesd.inference.tables.table import Table, read_json
from bayesd.schemas.limits import UNLIMITED, Limits
from tests.inference.model.reading import evaluate, log_likelihood, names_of, refusal
from tests.support.fitting import model_of, prepared

LINE = ["y ~ Normal(a * x, 1)", "a ~ Flat()"]


@pytest.mark.parametrize(
    "data",
    [
        {"x": [1, 0, 1], "y": [2, 3, 5]},
        {"x": [True, False, True], "y": [2.0, 3, 5]},
        {"x": [[1], [0], [1]], "y": [2, 3, 5]},
        {"x": [1, 0, 1], "y": [[2], [3], [5]]},
        {"x": [1, 0, 1], "y": [2, 3, 5], "gaps": [None], "nested": [{"a": 1}], "ragged": [[1], 2]},
        [{"x": 1, "y": 2}, {"y": 3, "x": 0, "note": "late"}, {"x": 1, "y": 5}],
    ],
)
def test_each_form_of_a_table_gives_one_term_for_each_row(data):
    model = prepared(LINE, data)[0].model()
    terms = evaluate(model, model.observations["y"].log_likelihood(), {"a": 2})
    np.testing.assert_allclose(terms, stats.norm([2, 0, 2]).logpdf([2, 3, 5]), strict=True)


@pytest.mark.parametrize(
    ("x", "row", "words"),
    [
        ([1, None, 3], 1, '"missing": "drop"'),
        ([1, 2, "two"], 2, "the text 'two'"),
        (["1", "2,5", "3"], 1, "without quotes"),
        ([1, float("inf"), 3], 1, "infinite"),
        ([[1, 2], [3], [4, 5]], 1, "a list of 2"),
    ],
)
def test_a_bad_cell_is_named(x, row, words):
    error = refusal(LINE, {"x": x, "y": [1, 2, 3]})
    assert error.loc == ("data", "x", row)
    assert words in error.message


@pytest.mark.parametrize("x", [[], [{}], {"a": 1}, [[]], [10**400], [[[[1]]]]])
def test_a_malformed_column_is_named(x):
    assert refusal(LINE, {"x": x, "y": [1]}).loc[:2] == ("data", "x")


@pytest.mark.parametrize(
    ("statement", "y"),
    [
        ("y ~ Poisson(a)", [2.0, 2.7]),
        ("y ~ Poisson(a)", [2.0, -1]),
        ("y ~ Binomial(n, a)", [5, 4]),
        ("y ~ Bernoulli(a)", [1, 2]),
        ("y ~ LogNormal(a, 1)", [1, -1]),
        ("log(y) ~ Normal(a, 1)", [1, 0]),
        ("y ~ Beta(a, 1)", [0.5, 1]),
        ("y ~ Uniform(0, a + 9 * (n < 0) * a)", [0.5, -1]),
        ("y ~ Categorical([a, 1 - a])", [1, 2]),
        ("y ~ Multinomial(n, [a, 1 - a])", [[2, 3], [2, 2]]),
        ('y ~ Bernoulli(a, labels=["no", "yes"])', ["no", "maybe"]),
    ],
)
def test_a_value_that_the_distribution_cannot_give_is_named(statement, y):
    assert refusal([statement, "a ~ Beta(1, 1)"], {"y": y, "n": [5, 3]}).loc == ("data", "y", 1)


def test_dropped_rows_are_reported_and_others_keep_their_numbers():
    data = {"x": [1, None, 2, 3], "y": [1, 2, None, 4], "unused": [None] * 4}
    task, model = prepared(LINE, data, missing="drop")
    assert task.recipe.dropped_rows == [1, 2]
    assert log_likelihood(model, {"a": 1}) == pytest.approx(stats.norm.logpdf([0, 1]).sum())
    counts = ["y ~ Poisson(a * x)", "a ~ HalfFlat()"]
    assert refusal(counts, data | {"y": [1, 2, None, 0.5]}, missing="drop").loc == ("data", "y", 3)
    assert "No row" in refusal(LINE, {"x": [None], "y": [1]}, missing="drop").message


def test_a_level_that_only_dropped_rows_held_is_no_level():
    data = {"g": ["a", "b", None], "y": [1, None, 2]}
    model = model_of(["y ~ Normal(e[g], 1)", "e[g] ~ Flat()"], data, missing="drop")
    assert model.size == 1


def test_text_in_a_dropped_row_does_not_hide_other_text():
    error = refusal(LINE, {"x": ["a", "b"], "y": [None, 1]}, missing="drop")
    assert error.loc == ("data", "x", 1)


def test_a_table_survives_packing():
    data = {"km/h\n": [1.5, None], "β": ["007", "NA"], "ok": [True, None], "n": 3, "one": "a"}
    table = read_json(data, Limits())
    for name, column in Table.from_bytes(table.to_bytes()).columns.items():
        np.testing.assert_equal(vars(column), vars(table[name]))


def test_a_malformed_column_keeps_its_message_when_packed():
    table = read_json({"x": [[1, 2], 3]}, Limits())
    found, expected = (t.unreadable["x"] for t in (Table.from_bytes(table.to_bytes()), table))
    assert (found.message, found.loc) == (expected.message, expected.loc)


def test_a_small_request_cannot_imply_a_huge_table():
    assert "nulls" in refusal(LINE, {"y": [1], "x": [[0] * 50_000] + [None] * 50_000}).message
    assert "few in common" in refusal(LINE, [{f"x{k}": 1} for k in range(15_000)]).message


Y = [1.0, 2.5, 2.0, 4.5]


def fitted(formula, x, **fields):
    """All that a fit would be made from."""
    task, model = prepared({"formula": formula}, {"y": Y, "x": x}, **fields)
    cells = task.model().table["x"]
    values = cells.numbers.tolist() if cells.codes is None else cells.held
    return task.recipe.statements, task.recipe.dropped_rows, names_of(model), values


@pytest.mark.parametrize(
    ("formula", "typed", "clean"),
    [
        ("y ~ x", [1, "2", 3, " 4.5 "], [1, 2, 3, 4.5]),
        ("y ~ x", [1, "", 3, 4], [1, None, 3, 4]),
        ("y ~ x", ["NA", 2, 3, 4], [None, 2, 3, 4]),
        ("y ~ x", ["0", "1", "1", "0"], [0, 1, 1, 0]),
        ("y ~ x", [True, 0, "1", False], [1, 0, 1, 0]),
        ("y ~ x", ["TRUE", False, "NA", "true"], [True, False, None, True]),
        ("y ~ log(x)", ["1", "2.5", "n/a", "1e1"], [1, 2.5, None, 10]),
        ("y ~ x", ["a ", "a", "\u00a0b", "b\u200b"], ["a", "a", "b", "b"]),
        ("y ~ x", ["e\u0301", "\u00e9", "b", " "], ["\u00e9", "\u00e9", "b", None]),
        ("y ~ (1|x)", [1, "1.0", 2.0, "2"], [1, 1, 2, 2]),
    ],
)
def test_cells_as_people_type_them_give_the_clean_model(formula, typed, clean):
    assert fitted(formula, typed, missing="drop") == fitted(formula, clean, missing="drop")


@pytest.mark.parametrize(
    ("formula", "x", "row", "words"),
    [
        ("y ~ x", [1, 2, "NA", 4], 2, "missing"),
        ("y ~ x", ["1", "2", "3", "1"], 0, "C(x)"),
        ("y ~ x", [1, 2, "<3", 4], 2, "'<3'"),
        ("y ~ x", ["1,5", "2,5", "3", "4"], 0, "'1,5'"),
        ("y ~ x", ["$1", "$2", "$3", "$4"], 0, "bare numbers"),
        ("y ~ x", ["male", "female", "Male", "male"], 2, "another spelling of 'male'"),
        ("y ~ x", ["M", "F", "M", "m"], 3, "another spelling of 'M'"),
        ("y ~ x", ["Ulm", "Ulm\x00", "Ulm", "Jena"], 1, "another spelling of 'Ulm'"),
        ("y ~ (1|x)", ["1", "1", "1.0", "2"], 2, "another spelling of '1'"),
        ("y ~ I(x == 'New York')", ["New York", "New  York", "New York", "b"], 1, "spelling"),
    ],
)
def test_a_cell_in_doubt_is_named(formula, x, row, words):
    error = refusal({"formula": formula}, {"y": Y, "x": x})
    assert error.loc == ("data", "x", row) and words in error.message


@pytest.mark.parametrize(
    "x",
    [
        ["007", 7, "NA", "7"],
        ["7", "NA", "7", "8"],
        ["Aa", "aa", "null", "None"],
        [2**60, 2**60 + 1, str(2**60), 1],
    ],
)
def test_labels_that_only_look_like_numbers_or_gaps_survive(x):
    assert set(fitted("y ~ (1|x)", x)[-1]) == set(map(str, x))


def test_levels_say_that_two_spellings_differ():
    x = ["1.1", "1.10", "1.1", "1.2"]
    assert fitted("y ~ x", x, levels={"x": ["1.1", "1.2", "1.10"]})[2][1:3] == ["x[1.2]", "x[1.10]"]


def test_a_new_label_is_respelt_only_if_it_is_a_whole_number():
    factor = Factor("g", (("1",), ("1.1",)))
    for label, place in [("1.0", 0), ("1.10", -1)]:
        assert factor.find(read_json({"g": [label, "beta"]}, UNLIMITED), ["g"])[0] == place


def test_columns_that_index_one_vector_spell_their_labels_alike():
    model = ["y ~ Normal(s[home] - s[away], 1)", "s[home] ~ Normal(0, 1)"]
    data = {"y": [1, 2, 3], "home": ["Leeds", "Hull", "Leeds"], "away": ["Hull", "leeds", "Hull"]}
    assert refusal(model, data).loc == ("data", "away", 1)


def test_numbers_in_quotes_are_numbers_in_new_rows_too():
    model = model_of(LINE, {"x": ["1", "2"], "y": ["1", "3"]})
    mean = model.observations["y"].law.mean()
    assert evaluate(model, mean, {"a": 2}, {"x": ["4", "5"]}).tolist() == [8, 10]


@pytest.mark.parametrize(
    ("likelihood", "y", "is_sound"),
    [
        ("Categorical([p[0], p[1]])", [0, 1], False),
        ("Categorical(p[:2] / sum(p[:2]))", [0, 1], True),
        ("Categorical([a * x, 1 - a])", [0, 1], False),
        ("Categorical([a * x, 1 - a * x])", [0, 1], True),
        ("Multinomial(3, p[1:])", [[1, 2], [3, 0]], False),
        ("Multinomial(3, [p[0], p[1] + p[2]])", [[1, 2], [3, 0]], True),
        ("Mixture([p[0], a], [Poisson(1), Poisson(5)])", [0, 1], False),
        ("Mixture([a, 1 - a], [Categorical(p[:2]), Poisson(5)])", [0, 1], False),
        ("MarkovChain([[a, 1 - a], [p[0], p[1]]])", [0, 1], False),
        ("MarkovChain([[a, 1 - a], [1 - a, a]], init=p[:2])", [0, 1], False),
        ("MarkovChain([[a, 1 - a], [1 - p[0], p[0]]])", [0, 1], True),
        ("MvNormal(0, [[1, a], [0, 1]])", [[1, 2], [3, 0]], False),
        ("MvNormal(0, tau=[[1, a], [a, 2]])", [[1, 2], [3, 0]], True),
    ],
)
def test_arguments_that_break_a_rule_whatever_the_parameters_are_refused(likelihood, y, is_sound):
    model = [f"y ~ {likelihood}", "p ~ Dirichlet([1, 1, 1])", "a ~ Beta(1, 1)"]
    data = {"y": y, "x": [1, 0.5]}
    if is_sound:
        assert model_of(model, data).size == 4
    else:
        assert re.search("statement 1.*(add to 1|symmetric)", refusal(model, data).message)


def test_new_rows_may_spell_a_numbered_level_in_another_way():
    model = model_of(["y ~ Normal(e[g], 1)", "e[g] ~ Flat()"], {"y": Y[:3], "g": ["10", "9", "1"]})
    mean = model.observations["y"].law.mean()
    assert names_of(model) == ["e[1]", "e[9]", "e[10]"]
    assert evaluate(model, mean, {"e": [1, 9, 10]}, {"g": ["9.0", "10"]}).tolist() == [9, 10]


@pytest.mark.parametrize(
    ("labels", "is_ordered"),
    [
        (["A", "B", "C"], True),
        (["5-9", "10-14", "15+"], True),
        (["1 = poor", "2 = fair", "10 = best"], True),
        (["2 weeks", "4 weeks", "12 weeks"], True),
        (["1 = never", "2 = once a month", "3 = once a week"], True),
        (["1 minor", "2 major", "3 fatal"], True),
        (["12 hrs", "2 wks", "3 yrs"], False),
        (["36h", "2d", "3w"], False),
        (["L", "M", "H"], False),
        (["500-999", "1,000-1,999", "2,000+"], False),
        (["500", "1k", "2k"], False),
        (["3 days", "2 weeks", "1 month"], False),
    ],
)
def test_an_order_is_read_from_labels_only_where_they_state_one(labels, is_ordered):
    model, data = {"formula": "y ~ 1", "family": "cumulative"}, {"y": labels[::-1]}
    if is_ordered:
        assert list(model_of(model, data).observations["y"].categories.labels) == labels
    else:
        assert refusal(model, data).loc == ("levels", "y")


def test_levels_may_spell_booleans_as_the_data_do():
    data, levels = {"y": [1, 2], "k": ["FALSE", "TRUE"]}, {"k": ["TRUE", "FALSE"]}
    model = model_of(["y ~ Normal(e[k], 1)", "e[k] ~ Flat()"], data, levels=levels)
    assert names_of(model) == ["e[true]", "e[false]"]
