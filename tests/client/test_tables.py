"""A frame of any library gives the fit that the clean file gives."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesd

pytestmark = pytest.mark.filterwarnings("ignore::bayesd.ResultWarning")

ROWS = 48
DOSES, SITES = ["low", "mid", "high"], ["west", "east"]
FORMULA = "y ~ x + dose + site + flag + day + C(id)"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "y": rng.normal(size=ROWS).round(3),
            "x": pd.array(rng.integers(0, 9, ROWS), "Int64"),
            "dose": pd.Categorical(rng.choice(DOSES, ROWS), DOSES, ordered=True),
            "site": pd.Categorical(rng.choice(SITES, ROWS), SITES),
            "flag": pd.array(rng.random(ROWS) < 0.5, "boolean"),
            "id": 2**60 + rng.integers(0, 2, ROWS),
        },
        # Across the start of summer time.
        pd.date_range("2024-03-28 00:30", periods=ROWS, freq="5h", tz="Europe/Berlin", name="day"),
    )
    frame.iloc[3, 1] = frame.iloc[7, 2] = frame.iloc[11, 4] = None
    return frame


def fitted(client, data, formula=FORMULA, **options):
    return client.fit(formula, data, missing="drop", seed=1, draws=200, **options)


@pytest.fixture(scope="module")
def clean(client, frame):
    return fitted(client, frame.to_csv().encode(), levels={"dose": DOSES, "site": SITES})


def as_polars(frame):
    return pl.from_pandas(frame.reset_index()).with_columns(
        pl.col("dose").cast(pl.String).cast(pl.Enum(DOSES)),
        pl.col("site").cast(pl.String).cast(pl.Enum(SITES)),
        pl.col("id").cast(pl.Int128),
    )


FORMS = {
    "pandas": lambda frame: frame,
    "pandas on Arrow": lambda frame: pa.table(frame).to_pandas(
        types_mapper=lambda kind: None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)
    ),
    "polars": as_polars,
    "arrow": pa.table,
    "arrow in chunks": lambda frame: pa.concat_tables([pa.table(frame[:9]), pa.table(frame[9:])]),
    "columns": lambda frame: dict(frame.reset_index().items()),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_gives_the_fit_of_the_clean_file(client, frame, clean, form):
    fit = fitted(client, FORMS[form](frame))
    assert fit.job.dropped_rows == [3, 7, 11]
    assert {"dose[mid]", "dose[high]", "site[east]", f"C(id)[{2**60 + 1}]"} <= {
        *fit.summary().index
    }
    pd.testing.assert_frame_equal(fit.summary(), clean.summary())
    new = FORMS[form](frame[12:30])
    np.testing.assert_allclose(
        fit.predict(new).expected_mean, clean.predict(frame[12:30].to_csv().encode()).expected_mean
    )


def test_plain_values_give_it_too(client, frame, clean):
    records = frame.reset_index().to_dict("records")
    fit = fitted(client, records, levels={"dose": DOSES, "site": np.array(SITES)})
    pd.testing.assert_frame_equal(fit.summary(), clean.summary())


def test_a_time_keeps_its_own_zone(client, frame):
    """Half past midnight in Berlin is the day before in UTC."""
    nights = pd.date_range("2024-01-01 00:30", periods=ROWS, tz="Europe/Berlin")
    data = pd.DataFrame({"y": frame.y.to_numpy() + 50 * (nights.day_of_week == 0), "at": nights})
    for table in (data, pl.from_pandas(data), {name: list(own) for name, own in data.items()}):
        means = fitted(client, table, "y ~ 0 + C(weekday(at))").summary()["mean"]
        assert means.idxmax().endswith("[1]")


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pd.Categorical([1, 2, 10], [10, 1, 2], ordered=True), ["10", "1", "2"]),
        (pd.Categorical([1, 2, 10], [1, 10, 2]), ["1", "10", "2"]),
        (pd.Categorical([1, 2, 10]), ["1", "2", "10"]),
        (pd.Categorical(["b", "a", "c"], ["c", "unused", "a", "b"]), ["c", "a", "b"]),
        (pd.Categorical(["b", "a", "b"], ["c", "b", "a"], ordered=True), ["c", "b", "a"]),
        (pd.cut([1, 7, 50], [0, 5, 10, 100]), ["(0, 5]", "(5, 10]", "(10, 100]"]),
        (pd.Categorical(["NA", "None", "7"]), ["7", "NA", "None"]),
        (pl.Series(["z", "a", "m"], dtype=pl.Categorical), ["a", "m", "z"]),
        (pl.Series(["a", "b", "c"], dtype=pl.Enum(["c", "b", "a"])), ["c", "b", "a"]),
        (pa.array(["z", "a", "m"]).dictionary_encode(), ["a", "m", "z"]),
    ],
)
def test_categories_keep_an_order_that_somebody_chose(client, column, levels):
    data = {"g": column, "y": [1.0, 2.5, 2.0], "s": 1}
    assert client.check(["y ~ Normal(u[g], s)", "u[g] ~ Normal(0, 1)"], data).levels["g"] == levels


@pytest.mark.parametrize(
    ("formula", "family", "labels", "is_refused"),
    [
        ("g ~ x", "cumulative", ["neutral", "disagree", "agree"], True),
        ("x ~ mo(g)", "gaussian", ["neutral", "disagree", "agree"], True),
        ("g ~ x", "bernoulli", ["yes", "no"], True),
        ("g ~ x", "bernoulli", [1, 0], True),
        ("g ~ x", "bernoulli", ["control", "case"], False),
        ("g ~ x", "cumulative", ["8-9", "10-11", "12+"], False),
        ("x ~ g", "gaussian", ["neutral", "disagree", "agree"], False),
    ],
)
def test_unordered_categories_give_a_reference_but_no_ranks(
    client, formula, family, labels, is_refused
):
    """Such a frame is what Arrow and Polars convert to, with labels in the order of appearance."""
    frame = pd.DataFrame({"g": pd.Categorical(labels * 4, labels), "x": range(4 * len(labels))})
    if is_refused:
        with pytest.raises(bayesd.InvalidRequest, match="marked as unordered"):
            client.check(formula, frame, family=family)
        client.check(formula, frame, family=family, levels={"g": labels})
        frame["g"] = frame.g.cat.as_ordered()
    reply = client.check(formula, frame, family=family)
    assert "mo(" in formula or reply.levels["g"][-2:] == list(map(str, labels))[-2:]


def described(client, data):
    client.delete(dataset := client.upload(data))
    return {each["name"]: (each["type"], each["examples"]) for each in dataset.columns}


def test_other_types_are_read_as_what_they_mean(client):
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "took": pd.to_timedelta(["36h", None]),
            "born": [dt.date(2001, 2, 3), None],
            "price": [Decimal("1.10"), Decimal("2.25")],
            "huge": [2**70, 2**70 + 1],
            "sparse": pd.arrays.SparseArray([0.0, 2.0]),
            0: [True, None],
        }
    )
    assert described(client, frame) == {
        "month": ("date", ["2024-01-01", "2024-02-01"]),
        "took": ("number", [1.5]),
        "born": ("date", ["2001-02-03"]),
        "price": ("number", [1.1, 2.25]),
        "huge": ("text", [str(2**70), str(2**70 + 1)]),
        "sparse": ("number", [0, 2]),
        "0": ("boolean", ["true"]),
    }
    arrays = {"day": np.array(["2024-01-31", "NaT"], "M8[ns]"), "took": np.array([12, 6], "m8[h]")}
    assert described(client, arrays) == {
        "day": ("date", ["2024-01-31"]),
        "took": ("number", [0.5, 0.25]),
    }


def test_an_odd_column_stops_only_a_model_that_uses_it(client):
    frame = pd.DataFrame({"y": [1.0, 2, 4], "x": [1.5, "broken", 2], "z": [1j, 2j, 3j]})
    frame["note"] = [{"a": 1}, [2], None]
    assert client.check("y ~ 1", frame).rows == 3
    with pytest.raises(bayesd.InvalidRequest, match="numbers mixed with text"):
        client.check("y ~ x", frame)


@pytest.mark.parametrize(
    ("index", "columns"),
    [
        (pd.Index([7, 3]), ["y"]),
        (pd.RangeIndex(2000, 2002, name="year"), ["y", "year"]),
        (pd.Index(["Ulm", "Jena"]), ["y", "row"]),
        (pd.Index([5, 6], name="y"), ["y"]),
        (pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["s", "t"]), ["y", "s", "t"]),
    ],
)
def test_an_index_is_a_column_if_it_means_something(client, index, columns):
    found = described(client, pd.DataFrame({"y": [1.5, 2.5]}, index))
    assert list(found) == columns and found["y"][1] == [1.5, 2.5]


def test_results_by_row_line_up_with_the_frame(client):
    x = np.random.default_rng(1).permutation(30).astype(float)
    frame = pd.DataFrame({"x": x, "y": 2 * x + np.sin(x) + 25 * (x == 9)}, (x // 2).astype(int))
    frame.loc[frame.x == 20, "y"] = np.nan
    fit = fitted(client, frame, "y ~ x")
    for scores in (fit.loo(pointwise=True).pointwise.elpd, -fit.ppc().residuals.y):
        assert scores.index.equals(frame.index)
        assert (x[np.nanargmin(scores)], *x[scores.isna()]) == (9, 20)
    assert x[np.nanargmin(client.job(fit.id).loo(pointwise=True).pointwise.elpd)] == 9
    later = fit.update(frame[frame.x < 5], missing="drop").waic(pointwise=True).pointwise
    assert list(later.index) == [*frame.index, *frame.index[x < 5]]
    assert list(np.flatnonzero(later.elpd.isna())) == list(np.flatnonzero(x == 20))
    predicted = fit.predict(new := frame[::-1])
    assert predicted.index.equals(new.index)
    assert np.corrcoef(predicted.expected_mean, new.x)[0, 1] > 0.9999


def test_a_file_is_a_path_or_an_open_one_and_leaves_no_upload(client, tmp_path):
    (path := tmp_path / "a.csv").write_text(text := "y;k\n1.200;1\n1.300;2\n1.250;7")
    before = client.ask("/datasets")
    with pytest.raises(bayesd.InvalidRequest, match=r'read=\{"NAME'):
        client.check("y ~ 1", path)
    for file in (path, str(path), io.StringIO(text)):
        assert client.check("y ~ 1", file, read={"decimal": "comma"}).rows == 3
    with pytest.warns(bayesd.ResultWarning, match="(?i)line 5"):
        client.check("sales ~ 1", b"shop,sales\nMill,412\nQuay,1377\nDock,958\nTotal,2747\n")
    assert client.ask("/datasets") == before


def test_what_is_no_table_is_refused_in_plain_words(client):
    with pytest.raises(TypeError, match="is no table"):
        client.fit("y ~ 1", np.ones(3))
    with pytest.raises(TypeError, match="model comes first"):
        client.fit(pd.DataFrame({"y": [1]}), "y ~ 1")
    for table in ({"y": [1, np.inf]}, pd.DataFrame({"y": [1, np.inf]})):
        with pytest.raises(bayesd.InvalidRequest, match="infinite"):
            client.fit("y ~ 1", table, missing="drop")
