"""A step is a column's own unit, whatever the lengths of its days and months."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from bayesd.inference.analysis.prediction.time.places import ahead
from bayesd.inference.tables.table import read_json
from bayesd.inference.tables.timeline import Timeline
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from tests.support.fitting import model_of

BERLIN = ZoneInfo("Europe/Berlin")


def timed(times, formula="y ~ ar(t)", **columns):
    y = np.random.default_rng(0).normal(size=len(times))
    return model_of({"formula": formula}, {"t": times, "y": y, **columns})


def days(first, offsets):
    return [str(date.fromisoformat(first) + timedelta(days=k)) for k in offsets]


def midnights(zone):
    local = (datetime(2024, 3, day, tzinfo=BERLIN) for day in (29, 30, 31))
    local = [*local, datetime(2024, 4, 1, tzinfo=BERLIN), datetime(2024, 4, 3, tzinfo=BERLIN)]
    return [each.astimezone(zone).isoformat() for each in local]


HOURS = [datetime(2024, 10, 26, 23, tzinfo=UTC) + timedelta(hours=k) for k in (0, 1, 2, 3, 5)]
UNITS = {
    "whole numbers": ([3, 4, 5, 6, 8], "1", [9, 10]),
    "every fifth year": ([1990, 1995, 2000, 2005, 2015], "5", [2020, 2025]),
    "quarters as fractions": ([1990, 1990.25, 1990.5, 1990.75, 1991.25], "0.25", [1991.5, 1991.75]),
    "a leap day": (days("2024-02-24", [0, 1, 2, 3, 5]), "1 day", ["2024-03-01", "2024-03-02"]),
    "weeks": (days("2024-01-01", [0, 7, 14, 21, 35]), "7 days", ["2024-02-12", "2024-02-19"]),
    "four weeks": (
        days("2024-01-01", [0, 28, 56, 84, 140]),
        "28 days",
        ["2024-06-17", "2024-07-15"],
    ),
    "months": (
        ["2023-10-01", "2023-11-01", "2023-12-01", "2024-01-01", "2024-03-01"],
        "1 month",
        ["2024-04-01", "2024-05-01"],
    ),
    "ends of months": (
        ["2023-09-30", "2023-10-31", "2023-11-30", "2023-12-31", "2024-02-29"],
        "1 month",
        ["2024-03-31", "2024-04-30"],
    ),
    "first working days": (
        ["2024-03-01", "2024-04-02", "2024-05-02", "2024-06-03", "2024-08-01"],
        "1 month",
        ["2024-09-01", "2024-10-01"],
    ),
    "last working days": (
        ["2024-01-31", "2024-02-29", "2024-03-28", "2024-04-30", "2024-06-28"],
        "1 month",
        ["2024-07-31", "2024-08-31"],
    ),
    "tenths": ([0.1, 0.2, 0.3, 0.4, 0.6], "0.1", [0.7, 0.8, 0.9]),
    "quarters": (
        ["2023-01-01", "2023-04-01", "2023-07-01", "2023-10-01", "2024-04-01"],
        "3 months",
        ["2024-07-01", "2024-10-01"],
    ),
    "years": ([f"{y}-01-01" for y in (2019, 2020, 2021, 2022, 2024)], "12 months", ["2025-01-01"]),
    "local midnights": (midnights(BERLIN), "1 day", ["2024-04-04", "2024-04-05"]),
    "local midnights in UTC": (midnights(UTC), "1 day", ["2024-04-03T22:00"]),
    "an hour that repeats": (
        [each.astimezone(BERLIN).isoformat() for each in HOURS],
        "1 hour",
        ["2024-10-27T06:00"],
    ),
    "one reading a day": (
        [
            f"2024-05-0{d} {t}"
            for d, t in zip("12346", ["08:05", "09:30", "21:12", "07:01", "12:00"], strict=True)
        ],
        "1 day",
        ["2024-05-07T12:00"],
    ),
}


@pytest.mark.parametrize(("times", "words", "later"), UNITS.values(), ids=UNITS)
def test_an_absent_time_is_a_gap_and_the_next_ones_follow_the_calendar(times, words, later):
    order = [3, 0, 4, 1, 2]
    model = timed([times[k] for k in order])
    timeline = Timeline.of(model.table)
    assert timeline.unit.words == words
    assert timeline.steps.tolist() == [[-5, -4, -3, -2, 0][k] for k in order]
    rows = ahead(model, None, len(later), Limits())["t"]
    assert [str(t).replace(" ", "T")[:16] for t in rows.values()] == [
        str(t if isinstance(t, str) else float(t)) for t in later
    ]
    assert timeline.unit.of(rows).tolist() == list(range(1, len(later) + 1))


def test_months_in_rounded_years_are_even():
    times = np.round(1990 + np.arange(30) / 12, 3)
    assert Timeline.of(timed(times).table).steps.tolist() == list(range(-29, 1))


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ([0.1, 0.35, 1.02, 1.7, 4.44], "not evenly spaced"),
        ([1, 2, 3, 4, 10**6], "lie far apart"),
        ([1, 2, 2, 3, 4], r"two rows for t 2.*rows 1.*2.*name that column as gr="),
        (
            [f"2024-10-27 0{h}:00" for h in "01223"],
            "An hour that the clocks repeat needs its offset",
        ),
        (list("abcde"), "Give numbers, or dates"),
    ],
)
def test_times_that_make_no_series_are_refused_with_the_cause(times, words):
    with pytest.raises(InputError, match=words):
        timed(times)


def test_a_trend_needs_no_even_steps_and_no_single_rows():
    assert timed([0.1, 0.35, 0.35, 1.7, 4.44], "y ~ trend(t)").table.time == "t"


def test_each_series_goes_on_from_its_own_end_with_its_own_constants():
    columns = {"g": list("aaabbb"), "region": list("nnnsss"), "x": [1, 2, 3, 4, 5, 7]}
    model = timed([1, 2, 3, 3, 4, 5], "y ~ region + x + ar(t, gr=g)", **columns)
    rows = ahead(model, None, 2, Limits())
    assert {name: own.values() for name, own in rows.columns.items()} == {
        "t": [4, 5, 6, 7],
        "g": list("aabb"),
        "region": list("nnss"),
    }


def test_a_model_has_one_time():
    with pytest.raises(InputError, match="one column for its time, and that is 't'"):
        timed([1, 2, 3, 4], "y ~ ar(t) + rw(u)", u=[4, 3, 2, 1])


def test_the_predictors_of_a_horizon_find_their_series_by_its_label():
    columns = {"g": list("cccaaabbb"), "x": [1, 2, 3, 4, 5, 7, 2, 2, 9]}
    model = timed([1, 2, 3] * 3, "y ~ x + ar(t, gr=g)", **columns)

    def later(**given):
        rows = ahead(model, read_json(given, Limits()), 2, Limits())
        return [*zip(*(rows[name].values() for name in "gtx"), strict=True)]

    found = later(g=list("cac"), x=[10, 20, 30])
    assert found == [("a", 4, 20), ("a", 5, 20), ("c", 4, 10), ("c", 5, 30)]
    assert later(g="b", x=[1, 2]) == [("b", 4, 1), ("b", 5, 2)]
    for given, words in [
        ({"x": [1, 2, 3, 4, 5, 6]}, "which values of 'x' belong to which series"),
        ({"g": list("ab"), "x": [1, 2, 3, 4]}, "'x' has 4 rows"),
        ({"g": list("aaa"), "x": [1, 2, 3]}, "one row, or 2"),
        ({"g": "d", "x": 1}, "no series"),
    ]:
        with pytest.raises(InputError, match=words):
            later(**given)


def test_a_shared_process_needs_no_column_of_series():
    times = [1, 1, 2, 2, 3, 3]
    assert timed(times, "y ~ ar(t, gr=false)").variables["ar(t)"].node.size == 3
    with pytest.raises(InputError, match="two rows"):
        timed(times, "y ~ ar(t)")
