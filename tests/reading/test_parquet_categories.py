"""A categorical column stays categories, in the order that its author gave them."""

import io
import json
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.inference.preparation import describe_responses, prepare
from bayesd.inference.tables.table import Table
from bayesd.reading import read_table
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import PredictRequest
from tests.inference.model.reading import names_of
from tests.support.asking import fit_from

GRADES = ["mid", "low", "high", "low", "high", "mid"]
Y = [1.0, 2, 4, 3, 6, 5]


def model_on(content, formula, family="gaussian", **fields):
    stored = read_table(content, ReadOptions(), Limits()).to_bytes()
    request = FitRequest(model={"formula": formula, "family": family}, **fields)
    return prepare(request, Table.from_bytes(stored), Limits())[0].model()


def from_pandas(cells, **options):
    return pd.DataFrame({"y": Y, "c": pd.Categorical(cells, **options)}).to_parquet(
        row_group_size=4
    )


def test_categories_of_numbers_are_no_slope():
    names = names_of(model_on(from_pandas([100, 20, 3] * 2), "y ~ c"))
    assert names == ["Intercept", "c[20]", "c[100]", "sigma"]


def test_a_monotonic_effect_takes_their_order_and_never_the_alphabets():
    content = from_pandas(GRADES, categories=["low", "mid", "high"], ordered=True)
    names = names_of(model_on(content, "y ~ mo(c)"))
    assert names[2:4] == ["mo(c)_simplex[mid]", "mo(c)_simplex[high]"]
    with pytest.raises(InputError, match="lowest to highest"):
        model_on(from_pandas(GRADES), "y ~ mo(c)")


@pytest.mark.parametrize("ordered", [False, True])
def test_their_order_acts_as_levels(ordered):
    order = ["low", "mid", "high"]
    content = from_pandas(GRADES, categories=order, ordered=ordered)
    assert names_of(model_on(content, "y ~ c"))[1:3] == ["c[mid]", "c[high]"]
    if ordered:
        assert describe_responses(model_on(content, "c ~ y", "cumulative"))["c"].levels == order
    else:
        with pytest.raises(InputError, match="marked as unordered"):
            model_on(content, "c ~ y", "cumulative")
    own = model_on(content, "c ~ y", "cumulative", levels={"c": order[::-1]})
    assert describe_responses(own)["c"].levels == order[::-1]


def test_a_grade_that_no_row_holds_is_a_grade():
    order = ["none", "low", "mid", "high"]
    model = model_on(from_pandas(GRADES, categories=order, ordered=True), "c ~ y", "cumulative")
    assert describe_responses(model)["c"].levels == order


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
@pytest.mark.parametrize("dropped", [[], ["maybe"]], ids=["filtered", "in a dropped row"])
def test_an_unordered_category_that_no_row_holds_is_no_level(write, dropped):
    cells = pd.Categorical(["stay", "go"] * 3 + dropped, categories=["maybe", "stay", "go"])
    write(pd.DataFrame({"y": Y + [None] * len(dropped), "c": cells}), file := io.BytesIO())
    model = partial(model_on, file.getvalue(), missing="drop")
    assert describe_responses(model("c ~ y", "bernoulli"))["c"].success == "go"
    assert describe_responses(model("c ~ y", "categorical"))["c"].levels == ["stay", "go"]
    assert names_of(model("y ~ c")) == ["Intercept", "c[go]", "sigma"]


def test_a_response_that_never_varies_keeps_its_other_category():
    model = model_on(from_pandas(["stay"] * 6, categories=["stay", "go"]), "c ~ y", "bernoulli")
    assert describe_responses(model)["c"].success == "go"


def test_an_order_that_nobody_chose_is_not_taken_for_one():
    encoded = pa.table({"y": Y, "c": pa.array(GRADES).dictionary_encode()})
    pq.write_table(encoded, as_met := io.BytesIO())
    for content in (from_pandas(GRADES), as_met.getvalue()):
        with pytest.raises(InputError, match="order of the categories"):
            model_on(content, "c ~ y", "cumulative")
    answers = model_on(from_pandas(["Yes", "no"] * 3), "c ~ y", "bernoulli")
    assert describe_responses(answers)["c"].success == "Yes"


@pytest.mark.parametrize(
    ("home", "away", "expected"),
    [([10, 2], [30, 2], ["2", "10", "30"]), (["z", "b"], ["x", "b"], ["z", "b", "x"])],
)
def test_columns_that_index_one_vector_may_have_other_categories(home, away, expected):
    columns = {"home": pd.Categorical(home, home), "away": pd.Categorical(away, away)}
    table = read_table(pd.DataFrame({"y": Y[:2], **columns}).to_parquet(), ReadOptions(), Limits())
    statements = ["y ~ Normal(u[home] - u[away], 1)", "u[home] ~ Normal(0, 1)"]
    model = prepare(FitRequest(model={"statements": statements}), table, Limits())[1]
    assert names_of(model) == [f"u[{label}]" for label in expected]


def test_a_fit_of_numbers_reads_them_from_categories_too():
    fit = fit_from(["y ~ Normal(b * c, 1)", "b ~ Normal(0, 1)"], {"y": Y, "c": Y}, {"b": [2] * 8})
    new = read_table(from_pandas([100, 20, 3] * 2), ReadOptions(), Limits())
    reply = QUESTIONS["predict"].answer(fit, PredictRequest(), QuestionContext(table=new))
    rows = json.loads(reply.content)["predictions"]["y"]
    assert [row["expected"]["mean"] for row in rows] == [200, 40, 6] * 2
