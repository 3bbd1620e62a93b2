"""Dates as a type of column, against Python's own calendar."""

import io
from datetime import date, datetime, timedelta

import numpy as np
import orjson
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesd.inference import engine
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.run import Unwatched
from bayesd.inference.tables.dating import with_dates
from bayesd.inference.tables.table import Table, read_json
from bayesd.reading import describe, read_table
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import UNLIMITED
from bayesd.schemas.prediction import UpdateRequest
from tests.inference.model.reading import evaluate, names_of, refusal
from tests.support.asking import ask, document, downloaded, fit_from
from tests.support.fitting import fit_of, model_of, plain

EPOCH = datetime(1970, 1, 1)
GROUPS = ["y ~ Normal(u[day], 1)", "u[day] ~ Normal(0, 1)"]
TREND = ["y ~ Normal(a + b * day, 1)", "a ~ Normal(0, 1)", "b ~ Normal(0, 1)"]
DAYS = [date(2023, 12, 25) + timedelta(days) for days in range(42)]
YEAR = pd.date_range("2023-01-01", "2023-12-31")


def read(cells, dates=None):
    """The labels of a column of dates; None if it is text."""
    table, faults = with_dates(Table(read_json({"day": cells}, UNLIMITED).columns, dates=dates))
    if faults:
        raise faults["day"]
    column = table["day"].as_written()
    labels = [column.labels[code] if code >= 0 else None for code in column.cells]
    return labels if table["day"].calendar else None


def derived(text, data):
    model = model_of([f"v = {text}", "y ~ Normal(a, 1)", "a ~ Normal(0, 1)"], {"y": 0, **data})
    return evaluate(model, model.derived["v"]).tolist()


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%-d.%-m.%Y", "%-m/%-d/%Y", "%d-%m-%Y"),
        *(
            "%d/%m/%y",
            "%-d %b %Y",
            "%d-%b-%y",
            "%d%^b%Y",
            "%B %-d, %Y",
            "%a, %d %b %Y %H:%M:%S GMT",
        ),
        *("%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%d %H:%M", "%-m/%-d/%Y %-I:%M:%S %p"),
    ],
)
@given(st.lists(st.datetimes(datetime(1940, 1, 1), datetime(2039, 12, 31)), max_size=8))
def test_each_spelling_gives_the_moment_that_strptime_does(form, moments):
    cells = [each.strftime(form) for each in [datetime(2024, 1, 31), *moments]]
    expected = [datetime.strptime(c, form.replace("%-", "%").replace("%^", "%")) for c in cells]
    expected = [e.replace(year=e.year - 100) if e.year > 2039 else e for e in expected]
    assert [datetime.fromisoformat(label) for label in read(cells)] == expected


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1. März 2024", "1 mars 2024", "1 de marzo de 2024", "1st Mar 2024"], ["2024-03-01"] * 4),
        (["Mar 2024", "2024-03", "03/2024"], ["2024-03-01"] * 3),
        (["2024 MAR", "2024M03", "2024m3", "Mar/2024", "Mar-24"], ["2024-03-01"] * 5),
        (["2024Q2", "2024-Q2", "2024 q2", "Q2 2024", "Q2/2024"], ["2024-04-01"] * 5),
        (["Nov-23", "Dec-23", "Jan-24"], ["2023-11-01", "2023-12-01", "2024-01-01"]),
        (["Jan-24", "Apr-24", "Jul-24"], ["2024-01-01", "2024-04-01", "2024-07-01"]),
        (["Jan-98", "Jun-99"], ["1998-01-01", "1999-06-01"]),
        (["2024-03-01", "NA", None, "NaT"], ["2024-03-01", None, None, None]),
        (["9:05", "10:00", "9:05 PM"], ["09:05:00", "10:00:00", "21:05:00"]),
        (["2024-03-01T00:30+01:00", "2024-03-01T00:30Z"], ["2024-03-01 00:30:00"] * 2),
        (["2024-03-01 08:00:00.250000"], ["2024-03-01 08:00:00.250"]),
        (["01/01/2024", "02/02/2024"], ["2024-01-01", "2024-02-02"]),
    ],
)
def test_what_is_read(cells, labels):
    assert read(cells) == labels


@pytest.mark.parametrize(
    "cells",
    [
        *(["1.2.3", "1.2.4"], ["1.2.10", "1.10.12"], ["2024.1.2", "2024.1.3"], ["10.1.1904.2"]),
        *(["1.2.1000", "1.2.3000"], ["2010-11", "2011-12"], ["1:10", "1:20"], ["1234-56-78"]),
        *(["1-2", "3-4"], ["10 mg 20"], ["May", "June"], ["2024-01-01", "baseline"], ["12-34-56"]),
        *(["Q1", "Q2"], ["2024Q5", "2024Q0"], ["2023-W53"], ["Jan-30", "Jan-31", "Feb-01"]),
        *([f"{day:%b-%d}" for day in days] for days in (DAYS, DAYS[::7], YEAR, YEAR[::7])),
    ],
)
def test_codes_are_not_dates(cells):
    assert read(cells) is None


@pytest.mark.parametrize(("form", "step"), [("%G-W%V", "W-MON"), ("%b-%y", "MS")])
def test_weeks_and_months_are_their_first_days(form, step):
    days = pd.date_range("2001-01-01", "2028-12-31", freq=step)
    assert read([*days.strftime(form)]) == [*days.strftime("%F")]


def test_a_doubt_names_the_option_that_settles_it():
    data = {"y": [1, 2], "day": ["01/02/2024", "03/02/2024"]}
    message = refusal(GROUPS, data).message
    assert all(words in message for words in ("'01/02/2024' in row 0", "dates=dmy", '"dates"'))
    assert names_of(model_of(GROUPS, data, dates="dmy")) == ["u[2024-02-01]", "u[2024-02-03]"]
    assert names_of(model_of(GROUPS, data, dates="mdy")) == ["u[2024-01-02]", "u[2024-03-02]"]
    assert names_of(model_of(GROUPS, data, dates="none")) == ["u[01/02/2024]", "u[03/02/2024]"]
    assert names_of(model_of(GROUPS, data | {"end": "13/02/2024"}))[0] == "u[2024-02-01]"
    assert names_of(model_of(["y ~ Normal(a, 1)", "a ~ Normal(0, 1)"], data)) == ["a"]


def test_a_short_year_could_come_first():
    with pytest.raises(InputError, match="dates=ymd"):
        read(["24-01-13"])
    assert read(["24-01-13"], "ymd") + read(["24-01-13"], "dmy") == ["2024-01-13", "2013-01-24"]


@pytest.mark.parametrize("odd", ["unknown", "31.02.2024", "02.13.2024", "14:30"])
def test_one_bad_cell_does_not_make_labels_of_the_rest(odd):
    with pytest.raises(InputError, match=f"'{odd}' in row 42"):
        read([*(day.strftime("%d.%m.%Y") for day in DAYS), odd])


def test_an_upload_says_what_it_found():
    def described(**options):
        table = read_table(b"day,y\n01/02/2024,1\n03/02/2024,2", ReadOptions(**options), UNLIMITED)
        return {c.name: c for c in describe(Table.from_bytes(table.to_bytes())).columns}["day"]

    assert "dates=dmy" in described().problem
    assert (described(dates="dmy").type, described(dates="dmy").examples[0]) == (
        "date",
        "2024-02-01",
    )
    assert described(text=["day"]).type == described(dates="none").type == "text"


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_every_kind_of_file_gives_the_same_days(zone):
    frame = pd.DataFrame({"day": pd.to_datetime(DAYS).tz_localize(zone), "y": range(42)})
    files = [frame.to_csv(index=False).encode(), frame.to_parquet()]
    if not zone:
        frame.to_excel(sheet := io.BytesIO(), index=False)
        files += [sheet.getvalue(), frame.assign(day=DAYS).to_parquet()]
    for content in files:
        table, _ = with_dates(read_table(content, ReadOptions(), UNLIMITED))
        assert table["day"].held == [str(day) for day in DAYS]


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%-m/%-d/%Y %-H:%M:%S"])
def test_very_many_timestamps(form):
    moments = [EPOCH + timedelta(seconds=1009 * step) for step in range(100_100)]
    content = "day,y\n" + "".join(f"{each.strftime(form)},1\n" for each in moments)
    table, _ = with_dates(read_table(content.encode(), ReadOptions(), UNLIMITED))
    assert np.allclose(table.numbers("day") * 86400, 1009 * np.arange(100_100), 0, 1e-3)


def test_levels_are_in_the_order_of_time_and_match_any_spelling():
    data = {"y": [1, 2, 3], "day": ["13.02.2023", "02.01.2024", "2 Jan 2024"]}
    assert names_of(model_of(GROUPS, data)) == ["u[2023-02-13]", "u[2024-01-02]"]
    listed = model_of(GROUPS, data, levels={"day": ["Jan 2, 2024", "2023-02-13", "01.03.2024"]})
    assert names_of(listed) == ["u[2024-01-02]", "u[2023-02-13]", "u[2024-03-01]"]
    fixed = model_of({"formula": 'y ~ C(day, reference="02.01.2024")'}, data)
    assert 'C(day, reference="02.01.2024")[2023-02-13]' in names_of(fixed)
    fit = fit_from(GROUPS, data, {"u": np.tile([1, 5], (8, 1))})
    assert ask(fit, "query", expressions={"v": 'u["2 January 2024"]'})["results"]["v"]["mean"] == 5


def test_arithmetic_is_in_days_from_one_origin():
    data = {"start": ["2024-02-28", "2024-03-01"], "end": ["2024-03-01 12:00", "1 Mar 2025"]}
    assert derived("start", data) == [0, 2]
    assert derived("end", data) == [0, 364.5]
    assert derived("end - start", data) == [2.5, 365]
    assert derived('start - "2024-01-31"', data) == [28, 30]
    assert derived('start >= "29 Feb 2024"', data) == derived('start == "2024/3/1"', data) == [0, 1]
    assert derived('24 * at * (at > "9:30")', {"at": ["09:00", "18:00"]}) == [0, 18]


def test_a_dropped_row_is_not_the_first_fitted_one():
    data = {"y": [None, 1, 2, 3], "day": ["2020-01-01", "2024-01-05", "NA", "2024-01-07"]}
    assert model_of(TREND, data, missing="drop").table.numbers("day").tolist() == [0, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("day > 2024-01-05", "goes in quotes"),
        ('day > "03/04/2024"', '"2024-01-31"'),
        ('day == "soon"', '"2024-01-31"'),
        ("month(y)", "needs dates"),
        ("month(day + 1)", "column of dates"),
    ],
)
def test_what_is_refused(text, words):
    assert words in refusal([*TREND, f"v = {text}"], {"y": [1], "day": ["2024-01-05"]}).message


@given(st.lists(st.dates(), min_size=1, max_size=5))
def test_the_parts_are_the_calendars(days):
    data = {"day": [day.isoformat() for day in days]}
    found = derived("[weekday(day), month(day), year(day)]", data)
    assert found == [[day.isoweekday(), day.month, day.year] for day in days]


def sales(days, form="%d.%m.%Y"):
    """A rise of 0.5 a day, and 10 more on Sundays."""
    mean = [0.5 * (day - DAYS[0]).days + 10 * (day.isoweekday() == 7) for day in days]
    noise = np.random.default_rng(0).normal(0, 0.01, len(days))
    return {"day": [day.strftime(form) for day in days], "y": mean + noise}


@pytest.fixture(scope="module")
def weekly():
    return fit_of({"formula": "y ~ day + weekday(day)"}, sales(DAYS))


def expected(fit, **request):
    return [row["expected"]["mean"] for row in ask(fit, "predict", **request)["predictions"]["y"]]


def test_a_formula_has_a_trend_by_the_day_and_weekdays_as_categories(weekly):
    found = {name: own["mean"] for name, own in ask(weekly, "summary")["parameters"].items()}
    assert [found[n] for n in ("Intercept", "day", "weekday(day)[7]")] == pytest.approx(
        [0, 0.5, 10], abs=0.05
    )


def test_new_rows_keep_the_fitted_origin_and_order(weekly):
    same = ["2024-02-04", "4 Feb 2024", "04.02.2024"]
    for day in same:
        assert expected(weekly, data={"day": day}) == pytest.approx([30.5], abs=0.05)
    assert expected(weekly, data={"day": "02/04/2024"}, dates="mdy") == expected(
        weekly, data={"day": same[0]}
    )
    for day, words in (("02/04/2024", "dates=dmy"), (41, "is no date"), (None, "missing")):
        with pytest.raises(InputError, match=words):
            expected(weekly, data={"day": [day]})
    with pytest.raises(InputError, match=r"the column is data\.day"):
        ask(weekly, "query", expressions={"late": 'day > "2024-02-03"'})
    asked = {"late": 'y * (data.day > "2024-02-03")'}
    results = ask(weekly, "query", expressions=asked, data={"day": ["03.02.2024", "04.02.2024"]})
    assert [r["mean"] for r in results["results"].values()] == pytest.approx([0, 30.5], abs=0.05)


def test_effects_set_a_date_and_its_parts(weekly):
    reply = ask(weekly, "effects", variable="day", values=["2024-01-01", "7 Jan 2024"])
    assert reply["contrasts"][0]["mean"] == pytest.approx(13, abs=0.05)
    assert not reply["slopes"]
    trend = ask(fit_of({"formula": "y ~ day"}, sales(DAYS[:6])), "effects", variable="day")
    assert trend["predictions"][0]["value"] == "2023-12-25"
    assert trend["average_slopes"][0]["mean"] == pytest.approx(0.5, abs=0.05)


def test_an_update_keeps_the_origin(weekly):
    earlier = plain(sales([DAYS[0] - timedelta(n) for n in range(1, 9)], "%b %d, %Y"))
    task, model = updated(
        FitView(weekly), UpdateRequest(), read_json(earlier, UNLIMITED), UNLIMITED
    )
    assert model.table.numbers("day")[-8:].tolist() == list(range(-1, -9, -1))
    again = engine.fit(task, Unwatched())
    assert expected(again, data={"day": "04.02.2024"}) == pytest.approx([30.5], abs=0.05)


def test_the_other_results_take_dates(weekly, tmp_path):
    assert downloaded(weekly, tmp_path).constant_data["day"].values[0] == "2023-12-25"
    assert ask(weekly, "kfold", k=2)["elpd"] > 0
    assert b"from 2023-12-25 to 2024-02-04" in document(weekly, "report")


def test_a_part_can_name_groups():
    model = ["y ~ Normal(u[month(day)], 1)", "u[month(day)] ~ Normal(0, s)", "s ~ HalfNormal(1)"]
    fit = fit_from(model, sales(DAYS), {"u": np.tile([1, 2, 12], (8, 1)), "s": np.ones(8)})
    assert fit.posterior.names == ["u[1]", "u[2]", "u[12]", "s"]
    rows = ask(fit, "predict", data={"day": ["1990-12-01", "1990-06-01"]})["predictions"]["y"]
    assert (rows[0]["expected"]["mean"], rows[1]["flags"]) == (12, ["new_level"])
    assert "1|month(day)[12]" in names_of(model_of({"formula": "y ~ (1|month(day))"}, sales(DAYS)))


NIGHTS = pd.date_range("2024-01-01 23:30", periods=364, freq="D", tz="Europe/Berlin")


@pytest.mark.parametrize("start", ["2024-01-01 23:30", "2024-01-01 00:30", "2024-01-01"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Sydney"])
def test_parts_and_labels_follow_local_time_in_every_kind_of_file(start, zone):
    times = pd.date_range(start, periods=366, freq="D", tz=zone)
    frame = pd.DataFrame({"day": times, "y": 1.0})
    as_json = orjson.dumps({"day": [each.isoformat() for each in times], "y": [1] * 366})
    parts = [*TREND, "v = [weekday(day), month(day), year(day)]"]
    for content in (frame.to_csv(index=False).encode(), frame.to_parquet(), as_json):
        table, _ = with_dates(read_table(content, ReadOptions(), UNLIMITED))
        day = Table.from_bytes(table.to_bytes())["day"]
        assert pd.to_datetime(day.held).tolist() == times.tz_localize(None).tolist()
    model = model_of(parts, orjson.loads(as_json))
    assert evaluate(model, model.derived["v"]).tolist() == [
        [each.isoweekday(), each.month, each.year] for each in times
    ]


def test_a_date_in_quotes_is_local_unless_it_states_an_offset():
    data = {"day": ["2024-03-04T23:30+01:00", "2024-03-05T00:30+09:00", "2024-07-01T12:00+02:00"]}
    assert derived('day >= "2024-03-05"', data) == [0, 1, 1]
    assert derived('day + 1 >= "2024-03-06"', data) == [0, 1, 1]
    assert derived('day == "2024-03-04 23:30"', data) == [1, 0, 0]
    assert derived('day >= "2024-03-04T22:30Z"', data) == [1, 0, 1]


def test_a_difference_is_the_time_that_elapsed():
    data = {
        "start": ["2024-10-27T02:45+02:00", "2024-03-01T10:00+01:00"],
        "end": ["2024-10-27T02:15+01:00", "2024-03-01T13:00-05:00"],
    }
    assert derived("24 * (end - start)", data) == pytest.approx([0.5, 9])


def test_local_midnights_are_whole_days_apart():
    assert derived("day", {"day": ["2024-03-31T00:00+01:00", "2024-04-01T00:00+02:00"]}) == [0, 1]


@pytest.mark.parametrize("other", ["2024-10-27T02:30+01:00", "2024-10-27T00:30Z"])
def test_times_name_groups_only_where_local_times_and_moments_agree(other):
    data = {"y": [1, 2], "day": ["2024-10-27T02:30+02:00", other]}
    assert "offsets from UTC differ" in refusal(GROUPS, data).message
    model_of(TREND, data)


def test_a_sunday_night_is_a_sunday_all_year_in_every_result():
    def rows(times):
        noise = np.random.default_rng(0).normal(0, 0.01, len(times))
        return {"day": [t.isoformat() for t in times], "y": 10 * (times.day_of_week == 6) + noise}

    fit = fit_of({"formula": "y ~ weekday(day)"}, rows(NIGHTS[:200]))
    task, _ = updated(
        FitView(fit), UpdateRequest(), read_json(plain(rows(NIGHTS[200:])), UNLIMITED), UNLIMITED
    )
    # The first two are one moment.
    days = ["2025-01-05T23:30+01:00", "2025-01-06T00:30+02:00", "2025-01-05 23:30"]
    for each in (fit, engine.fit(task, Unwatched())):
        assert expected(each, data={"day": days}) == pytest.approx([10, 0, 10], abs=0.05)
        assert expected(each, data={"day": days[0]}) == pytest.approx([10], abs=0.05)
        reply = ask(each, "effects", variable="day", values=days)
        assert [p["mean"] for p in reply["predictions"]] == pytest.approx([10, 0, 10], abs=0.05)
    assert b"from 2024-01-01 23:30:00 to 2024-07-18 23:30:00" in document(fit, "report")
