"""Replies as CSV and Parquet hold the numbers of their JSON."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.support.asking import ask, document, fit_from, line_fit


@pytest.fixture(scope="module")
def fit():
    return line_fit()


def table(fit, route, **options):
    """The Parquet reply, once the CSV is known to hold the same."""
    frame = pd.read_parquet(io.BytesIO(document(fit, route, format="parquet", **options)))
    text = document(fit, route, format="csv", **options)
    other = pd.read_csv(io.BytesIO(text))
    assert list(other) == list(frame)
    for name in frame.select_dtypes(["number", "bool"]):
        np.testing.assert_array_equal(other[name], frame[name])
    return frame


@pytest.mark.parametrize(
    ("route", "options", "field", "figure"),
    [
        ("summary", {}, "parameters", "upper"),
        ("diagnostics", {}, "parameters", "r_hat"),
        ("sensitivity", {}, "parameters", "diagnosis"),
        ("query", {"expressions": {"sum": "a + b", "rises": "b > 0"}}, "results", "mean"),
    ],
)
def test_named_records_are_lines(fit, route, options, field, figure):
    frame, reply = table(fit, route, **options), ask(fit, route, **options)[field]
    assert list(frame.iloc[:, 0]) == list(reply)
    assert list(frame[figure]) == [own[figure] for own in reply.values()]
    assert frame.converged.all()


def test_predictions_lie_beside_their_inputs_over_many_runs(fit):
    x = np.linspace(-20, 20, 1500)
    data = {"x": x, "y": [None] * 1499 + [1.5], "row": np.arange(1500) + 7, "shop": "north"}
    options = {"data": data, "quantiles": [0.1]}
    frame, reply = table(fit, "predict", **options), ask(fit, "predict", **options)
    rows = reply["predictions"]["y"]
    assert list(frame)[:6] == ["row", "x", "y", "row_", "shop", "response"]
    assert list(frame.x) == list(x) and list(frame.row_ - frame.row) == [7] * 1500
    assert list(frame.expected_mean) == [row["expected"]["mean"] for row in rows]
    assert list(frame["predictive_q0.1"]) == [row["predictive"]["quantiles"]["0.1"] for row in rows]
    assert list(frame["flags"]) == [" ".join(row["flags"]) for row in rows]
    assert frame.elpd.dropna().to_dict() == {1499: rows[-1]["elpd"]}
    assert set(frame.warnings) == {"extrapolation"}


def test_inputs_keep_their_types(fit):
    data = {"x": [1, 2], "id": [2**60, 2**60 + 1], "on": [True, None], "Z": [[1, 2], [3, 4.5]]}
    found = pq.read_table(io.BytesIO(document(fit, "predict", format="parquet", data=data)))
    assert found["id"].to_pylist() == [str(each) for each in data["id"]]
    assert found["on"].to_pylist() == [True, None]
    assert found["Z[1]"].to_pylist() == [2, 4.5]
    assert json.loads(found.schema.metadata[b"bayesd"]) == {"converged": True, "warnings": []}


def test_users_text_stays_text_in_a_spreadsheet(fit):
    words = ["=1+1", " +A1", "@x", "-x", "\t=x", 'a,"b"\nc', "a;=1"]
    text = document(fit, "predict", format="csv", data={"x": [-1.5] * 7, "=name": words}).decode()
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["'=name"] for row in rows] == ["'=1+1", "'+A1", "'@x", "'-x", "'=x", *words[5:]]
    assert rows[0]["x"] == "-1.5" and '"a;=1"' in text


def test_totals_and_effects_have_their_groups_as_columns(fit):
    data = {"x": [1, 2, 3], "mean": ["p", "q", "q"]}
    options = {"data": data, "aggregate": {"by": "mean", "stat": "sum"}}
    frame, totals = table(fit, "predict", **options), ask(fit, "predict", **options)["aggregate"]
    assert (list(frame["mean"]), list(frame.rows)) == (["p", "q"], [1, 2])
    assert list(frame.expected_mean) == [own["expected"]["mean"] for own in totals["y"]]
    options = {"data": data, "variable": "x", "values": [0, 1], "by": "mean"}
    frame, reply = table(fit, "effects", **options), ask(fit, "effects", **options)
    assert set(frame.kind) == {"predictions", "contrasts", "slopes", "average_slopes"}
    for kind, lines in frame.groupby("kind"):
        assert list(lines["mean"]) == [own["mean"] for own in reply[kind]]
        assert list(lines.mean_) == [own["by"]["mean"] for own in reply[kind]]


def test_each_response_has_its_own_lines_and_categories():
    model = ["u ~ Normal(a * x, 1)", "w ~ Bernoulli(invlogit(a * x))", "a ~ Normal(0, 1)"]
    data = {"u": [1, 2], "w": ["no", "yes"], "x": [1, 2]}
    fit = fit_from(model, data, {"a": np.linspace(0, 1, 400)})
    frame = table(fit, "predict", data={"x": [1, 2]})
    assert list(zip(frame.response, frame.x, strict=True)) == [
        ("u", 1),
        ("u", 2),
        ("w", 1),
        ("w", 2),
    ]
    assert list(frame.label.isna()) == [True, True, False, False]


def test_a_curve_has_a_line_for_each_time():
    model = ["t ~ Exponential(r * x)", "r ~ Gamma(2, 1)"]
    fit = fit_from(model, {"t": [1, 2], "x": [1, 2]}, {"r": np.full(400, 0.5)})
    frame = table(fit, "survival", data={"x": [1, 2]}, times=[1, 2, 3])
    assert list(frame.row) == [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(frame.survival_mean, np.exp(-0.5 * frame.x * frame.time))
    np.testing.assert_allclose(frame.median_time_median, np.log(2) / 0.5 / frame.x)


@pytest.mark.parametrize("route", ["waic", "loo"])
def test_a_criterion_is_one_line_or_one_for_each_row(fit, route):
    [total] = table(fit, route).elpd
    assert (
        total
        == ask(fit, route)["elpd"]
        == pytest.approx(table(fit, route, pointwise=True).elpd.sum())
    )


def test_thinned_draws_keep_their_numbers(fit):
    whole = np.array(ask(fit, "draws")["draws"]["b"])
    assert ask(fit, "draws", thin=300)["draws"]["b"] == whole[:, ::300].tolist()
    frame = table(fit, "draws", thin=300)
    assert len(frame) == 16 and list(frame.b) == list(whole[frame.chain, frame.draw])
