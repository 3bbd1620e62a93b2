"""How labels and truths become numbers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesd.inference.preparation import describe_responses
from bayesd.inference.tables.factors import joined
from bayesd.schemas.errors import InputError
from tests.inference.model.reading import names_of, refusal
from tests.support.asking import ask, downloaded, fit_from
from tests.support.fitting import codes_of, fit_of, model_of

GROUPS = ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0, 1)"]
COIN = ["y ~ Bernoulli(p)", "p ~ Beta(1, 1)"]
CUMULATIVE = {"formula": "y ~ 1", "family": "cumulative"}


def test_labels_sort_without_regard_to_case_or_accents():
    labels = ["Aa", "aa", "apple", "Banana", "cherry", "Éclair", "fig", "Zucchini"]
    model = model_of(GROUPS, {"y": list(range(8)), "g": labels[::-1]})
    assert names_of(model) == [f"u[{label}]" for label in ["aa", "Aa", *labels[2:]]]


def test_the_reference_is_the_first_label_whatever_its_case():
    data = {"y": [1, 2, 4, 3], "arm": ["Treated", "control"] * 2}
    assert "arm[Treated]" in names_of(model_of({"formula": "y ~ arm"}, data))


@pytest.mark.parametrize("model", [COIN, {"formula": "y ~ 1", "family": "bernoulli"}])
@pytest.mark.parametrize(
    "pair",
    [
        *("no/Yes", "No/yes", "nein/ja", "Nein/JA", "non/Oui", "Não/Sim", "No/Sí", "N/J", "нет/Да"),
        *("failure/Success", "wrong/correct", "not cured/cured", "Unemployed/employed", "lost/Won"),
        *("alive/Dead", "f/M", "2 - No/1 - Yes", "2. No/1. Yes", "2=No/1=Yes", "0 = No/1 = Yes"),
        *("No click/Clicked", "Did not buy/Bought", "Didn't buy/Bought", "Didn\u2019t buy/Bought"),
        *("Not purchased/Purchased", "No, I have not/Yes, I have", "Never/Daily", "None/Any"),
        *("non-smoker/Current smoker", "without pain/in pain", "no_click/click", "NoShow/Came"),
        *("2) Unemployed/1) Employed", "2_fail/1_pass", "Wrong (2)/Correct (1)", "b) No/a) Yes"),
        *("2 No/1 Yes, without help", "Kein Kauf/Gekauft", "false alarm/Alarm"),
        *("Control/Notified", "Denmark/Norway", "Blend/No. 5", "Never/Not yet", "1 - Men/2 - Boys"),
    ],
)
def test_yes_is_the_success(model, pair):
    no, yes = pair.split("/")
    assert describe_responses(model_of(model, {"y": [yes, no, no]}))["y"].success == yes
    given = model_of(model, {"y": [yes, no, no]}, levels={"y": [yes, no]})
    assert describe_responses(given)["y"].success == no


@pytest.mark.parametrize(
    "labels",
    [
        *(["no", "Yes"], ["nein", "ja"], [False, True], ["a", "B", "c"], ["1.000-4.999", "5.000+"]),
        *(["5 to 9", "10 to 64", "65 or older"], ["0.5", "0.75", "1.25"], ["9 kg", "10 kg"]),
    ],
)
def test_an_evident_order_needs_no_levels(labels):
    found = describe_responses(model_of(CUMULATIVE, {"y": labels[::-1]}))["y"].levels
    assert [label.lower() for label in found] == [str(label).lower() for label in labels]


@pytest.mark.parametrize(
    "labels",
    [
        *(["No change", "Worse"], ["low", "high"]),
        *(["500-999", "1.000-4.999", "5.000+"], ["500-999", "1'000+"]),
        *(["500-999", "1,000+"], ["500 Tsd", "1 Mio"], ["3 Tage", "1 Woche"]),
    ],
)
def test_any_other_order_is_asked_for(labels):
    assert '"levels"' in refusal(CUMULATIVE, {"y": labels}).message
    model = model_of(CUMULATIVE, {"y": labels}, levels={"y": labels})
    assert describe_responses(model)["y"].levels == labels


def test_a_lettered_order_is_stated_in_the_summary():
    data = {"y": list("ABCABCBB")}
    [warning] = ask(fit_of(CUMULATIVE, data), "summary")["warnings"]
    assert (warning["code"], "A < B < C" in warning["message"]) == ("assumed_order", True)
    assert not codes_of(fit_of(CUMULATIVE, data, fields={"levels": {"y": list("CBA")}}))


LIVES = {"time": [1.0, 2, 3, 4], "status": [1, 2, 2, 2], "x": [0, 1, 0, 1]}


@pytest.mark.parametrize(
    "formula",
    [
        *("time | cens(not {}) ~ 1", "time | cens({}) ~ 1", "time | cens(left={}) ~ 1"),
        *("time ~ I({} and x)", "time ~ I(x or not {})", "time ~ where({}, x, 3)"),
    ],
)
def test_a_test_must_be_zero_or_one_and_the_advice_works(formula):
    assert "status == 2" in refusal({"formula": formula.format("status")}, LIVES).message
    assert "0 or 1" in refusal({"formula": formula.format("(2 * status)")}, LIVES).message
    model_of({"formula": formula.format("status == 2")}, LIVES)


def test_new_rows_cannot_bring_another_value_to_a_test():
    model = ["time ~ Normal(where(x, a, 0), 1)", "a ~ Normal(0, 1)"]
    fit = fit_from(model, LIVES, {"a": np.ones(8)})
    assert ask(fit, "predict", data={"x": [1]})["predictions"]["time"][0]["expected"]["mean"] == 1
    with pytest.raises(InputError, match="holds 2 in row 1"):
        ask(fit, "predict", data={"x": [1, 2]})


@pytest.mark.parametrize("terms", ["x - mean(x)", "x - status", "x * status - x:time2", "-x + x"])
def test_only_a_term_that_is_there_can_be_removed(terms):
    assert "removes a term" in refusal({"formula": f"time ~ {terms}"}, LIVES).message


@pytest.mark.parametrize("terms", ["I(x - mean(x))", "center(x)", "0 + x - 1", "x * status - x"])
def test_what_is_advised_in_its_place_works(terms):
    model_of({"formula": f"time ~ {terms}"}, LIVES)


@given(st.lists(st.tuples(*[st.text('a,"', max_size=3)] * 2), unique=True))
def test_distinct_levels_have_distinct_labels(levels):
    assert len(set(joined(levels))) == len(levels)


CLASH = {"y": [1.0, 5, 2, 6], "a": ["A", "A,B"] * 2, "b": ["B,C", "C"] * 2, "g": [1, 1, 2, 2]}


def test_joined_labels_stay_apart_in_every_result(tmp_path):
    model = ["y ~ Normal(u[a, b], 1)", "u[a, b] ~ Normal(0, 1)"]
    fit = fit_from(model, CLASH, {"u": np.tile([1, 5], (8, 1))})
    labels = ['A,"B,C"', '"A,B",C']
    for label, mean in zip(labels, (1, 5), strict=True):
        [(name, found)] = ask(fit, "summary", vars=[f"u[{label}]"])["parameters"].items()
        assert (name, found["mean"]) == (f"u[{label}]", mean)
    assert downloaded(fit, tmp_path).posterior["a_b"].values.tolist() == labels
    results = ask(fit, "query", expressions={"v": "u", "w": 'u["A,B", "C"]'})["results"]
    assert [each["mean"] for each in results.values()] == [1, 5, 5]


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ 0 + a:b"},
        {"formula": "y ~ (0 + a:b|g)"},
        ['y ~ Normal(u[a, "C"], 1)', 'u[a] ~ Normal(0, 1, labels=["B,C", "C"])'],
    ],
)
def test_every_way_of_joining_keeps_names_apart(model):
    names = names_of(model_of(model, CLASH))
    assert len(set(names)) == len(names)


def test_a_comma_that_confuses_nothing_is_not_quoted():
    assert joined([("x", "Paris, TX"), ("x", "Rome")]) == ["x,Paris, TX", "x,Rome"]
