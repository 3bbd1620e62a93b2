"""How a table falls into parts, and what the parts answer together."""

import numpy as np
import pytest

from bayesd.inference.preparation import describe_responses
from bayesd.schemas.errors import ConflictError, InputError
from bayesd.schemas.limits import Limits
from tests.support.asking import ask
from tests.support.batches import batch_of, divided
from tests.support.fitting import LIMIT

MEAN = ["y ~ Normal(m, 1)", "m ~ Normal(0, 1000)"]


def means_by(labels):
    """Each part has four rows, whose mean is ten times its place."""
    cells = [label for label in labels for _ in range(4)]
    return batch_of(MEAN, {"part": cells, "y": np.repeat(10 * np.arange(len(labels)), 4)})


def places(batch, **data):
    found = ask(batch, "predict", data=data)["predictions"]["y"]
    return [round(row["expected"]["mean"] / 10) for row in found]


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7", "07"],
        ["a", "A", "a,b", "a/b", "=y ~ x|z", '"q"'],
        [True, False],
        [2**60 + 2, 2**60 + 1],
        [2.0, 0.1],
        ["2024-01-03", "2024-01-01 10:30"],
        ["13/01/2024", "02/01/2024"],
    ],
    ids=str,
)
def test_each_label_finds_its_own_part(labels):
    batch = means_by(labels)
    assert places(batch, part=labels[::-1]) == [*range(len(labels))][::-1]
    for place, label in enumerate(labels):
        assert places(batch, part=[label]) == [place]
        assert round(batch.part(str(label)).posterior.pooled.mean() / 10) == place


@pytest.mark.parametrize(
    ("labels", "unseen"),
    [(["a", "b"], "A"), ([7, 8], "007"), (["1.1", "x"], "1.10"), ([1, 2], "true")],
)
def test_an_unseen_label_is_not_taken_for_a_similar_one(labels, unseen):
    with pytest.raises(InputError, match="has no part"):
        places(means_by(labels), part=[unseen])


def test_a_label_of_several_columns_does_not_depend_on_the_others():
    data = {"s": ["A", "A,B", "C"], "t": ["B,C", "C", "D,E"], "y": [0, 10, 20]}
    batch = batch_of(MEAN, data, ["s", "t"])
    assert list(batch.entries) == ['A,"B,C"', '"A,B",C', 'C,"D,E"']
    assert places(batch, s=["A,B"], t=["C"]) == [1]
    with pytest.raises(InputError, match="has no part"):
        places(batch, s=["C,D"], t=["E"])


def test_the_labels_must_be_as_long_as_the_response():
    with pytest.raises(InputError, match="'part' has 4 rows, so it cannot divide 'y', which has 5"):
        divided(MEAN, {"y": [1, 2, 30, 40, 50], "part": list("aabb")})


def test_dropped_rows_are_numbered_in_the_whole_table():
    data = {"part": ["b", None, "a", "b", "a"], "y": [1, 2, None, 4, 5]}
    found = divided(MEAN, data, missing="drop")
    assert (found.rows, found.parts.division.dropped_rows) == (3, [1, 2])
    with pytest.raises(InputError, match="'y' in row 2"):
        divided(MEAN, data)


@pytest.fixture(scope="module")
def lines():
    """In part c, x is constant. In part b, it is z."""
    rng = np.random.default_rng(0)
    x, z, y = rng.normal(size=(3, 3, 12))
    x[2], z[1] = 1, x[1]
    data = {"part": np.repeat(list("abc"), 12), "x": x.ravel(), "z": z.ravel(), "y": y.ravel()}
    return batch_of({"formula": "y ~ x + z"}, data)


def test_the_summary_tells_of_every_part_in_trouble(lines):
    reply = ask(lines, "summary")
    told = {warning["code"]: warning["message"] for warning in reply["warnings"]}
    assert told.keys() == {"parts_failed", "not_identified"}
    assert told["not_identified"].endswith(": b.")
    assert [own["converged"] for own in reply["parts"].values()] == [True, True, False]
    assert "'x' is" in reply["parts"]["c"]["error"]["detail"]
    assert not reply["converged"]


def test_a_part_that_failed_spoils_only_its_own_rows_and_totals(lines):
    data = {"part": ["c", "a"], "x": [0, 0], "z": [0, 0]}
    failed, fitted = ask(lines, "predict", data=data)["predictions"]["y"]
    assert (failed["flags"], failed["expected"]["mean"]) == (["no_fit"], None)
    [alone] = ask(lines.part("a"), "predict", data={"x": [0], "z": [0]})["predictions"]["y"]
    assert fitted["expected"] == pytest.approx(alone["expected"])
    with pytest.raises(InputError, match="Leave out their rows"):
        ask(lines, "predict", data=data, aggregate={})
    with pytest.raises(ConflictError):
        lines.part("c")


def test_a_short_column_is_not_repeated_for_each_part(lines):
    with pytest.raises(InputError, match="'z' has 2 rows, but 'part' has 4"):
        ask(lines, "predict", data={"part": list("aabb"), "x": [0, 1, 2, 3], "z": [0, 1]})


@pytest.mark.parametrize("seed", [None, 1])
def test_the_noise_of_equal_parts_is_independent(seed):
    data = {"part": np.repeat(np.arange(9), 4), "y": np.zeros(36), "t": np.tile(np.arange(4), 9)}
    batch = batch_of(MEAN, data, time="t")
    reply = ask(batch, "predict", horizon=2, seed=seed, aggregate={"by": "t", "stat": "sum"})
    assert [own["by"] for own in reply["aggregate"]["y"]] == [{"t": "4"}, {"t": "5"}]
    for total in reply["aggregate"]["y"]:
        for kind, variance in [("expected", 9 / 4), ("predictive", 9 / 4 + 9)]:
            assert total[kind]["sd"] == pytest.approx(variance**0.5, rel=LIMIT / 8000**0.5)


def test_a_mean_over_parts_keeps_the_weights_of_the_rows():
    data = {"part": list("abb"), "w": [2, 1, 5]}
    reply = ask(means_by("ab"), "predict", data=data, aggregate={"stat": "mean", "weights": "w"})
    sd = np.hypot(2 / 8, 6 / 8) / 2
    found = reply["aggregate"]["y"][0]["expected"]
    assert found["mean"] == pytest.approx(7.5, abs=LIMIT * sd / 4000**0.5)


def test_given_values_may_lie_in_some_parts_only():
    data = {"part": list("aabb"), "g": list("pqpq"), "y": [0, 1, 2, 3]}
    batch = batch_of(["y ~ Normal(u[g], 1)", "u[g] ~ Normal(m, 1)", "m ~ Normal(0, 0.01)"], data)
    rows = {"part": ["a", "b"], "g": ["new", "new"], "y": [2, None]}
    found = ask(batch, "predict", data=rows, given="y")["predictions"]["y"]
    assert [row["expected"]["mean"] for row in found] == pytest.approx([1, 0], abs=0.12)
    with pytest.raises(InputError, match="no row holds a value"):
        ask(batch, "predict", data=rows | {"y": [None, None]}, given="y")


def test_a_dot_does_not_stand_for_the_column_of_parts():
    x, y = np.random.default_rng(0).normal(size=(2, 24))
    batch = batch_of({"formula": "y ~ ."}, {"part": np.repeat(["a", "b"], 12), "x": x, "y": y})
    assert batch.part("b").posterior.names == ["Intercept", "x", "sigma"]


def test_a_status_is_coded_as_the_whole_table_shows():
    """In part b no one has died, though alone its ones would be deaths."""
    data = {"part": list("aaabbb"), "t": [1, 2, 3, 4, 5, 7], "status": [1, 2, 2, 1, 1, 1]}
    model = {"formula": "Surv(t, status) ~ 1", "family": "exponential"}
    parts = divided(model, data).parts.share(0)
    models = [parts.prepared(*part, Limits())[1] for part in parts]
    assert [describe_responses(own)["t"].censored for own in models] == [1, 3]
    with pytest.raises(InputError, match="0 or 1 throughout"):
        divided(model, data | {"status": [1, 2, 2, 0, 1, 1]})


@pytest.mark.parametrize(
    ("times", "by", "is_warned"),
    [
        ([2, 3, 4], [], False),
        ([1, 2, 3], [], True),
        ([0, 2, 4], [], True),
        ([0, 1, 2], "part", False),
    ],
)
def test_a_total_over_the_horizons_of_parts_says_if_they_differ(times, by, is_warned):
    data = {"part": list("aaabbb"), "t": [2, 3, 4, *times], "y": [1, 2, 3, 4, 5, 6]}
    reply = ask(batch_of(MEAN, data, time="t"), "predict", horizon=2, aggregate={"by": by})
    assert ("uneven_ends" in [own["code"] for own in reply["warnings"]]) == is_warned
