"""What an upload says of a column's values."""

import numpy as np
import pyarrow as pa
import pytest

from bayesd.inference.tables.table import read_json
from bayesd.reading import describe
from bayesd.schemas.families import RESPONSE_FAMILIES
from bayesd.schemas.limits import Limits
from tests.reading.files import parquet, table_of

rng = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("cells", "family", "labels"),
    [
        ([True, None, False], "bernoulli", ["false", "true"]),
        ([2, 1, None, 2], "bernoulli", ["1", "2"]),
        (["b", "C", None, "a"], "categorical", ["a", "b", "C"]),
        ([10, 0, 2, 1, 0], "negbinomial", ["0", "1", "2", "10"]),
        ([1, 2, 3, 4, 5], "gaussian", [*"12345"]),
        (rng.poisson(6, 5000), "negbinomial", None),
        (np.arange(101), "gaussian", None),
        (rng.integers(20, 80, 200), "gaussian", None),
        (rng.beta(2, 5, 200), "beta", None),
        (np.r_[0, rng.beta(2, 5, 200)], "gaussian", None),
        (rng.lognormal(3, 1, 200), "lognormal", None),
        (rng.normal(170, 8, 200), "gaussian", None),
        (np.r_[np.zeros(30_000), -1, np.arange(20)], "gaussian", None),
        ([f"id{k}" for k in range(201)], None, None),
        (["2024-01-01", "2024-01-02"], None, None),
        ([3, 3], None, ["3"]),
        ([None, None], None, None),
    ],
)
def test_labels_and_a_family_follow_from_the_values(cells, family, labels):
    cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
    [column] = describe(read_json({"y": cells}, Limits())).columns
    assert (column.family, column.labels) == (family, labels)
    assert family is None or family in RESPONSE_FAMILIES


def test_a_declared_order_is_kept():
    grades = ["low", "mid", "high"]
    cells = pa.DictionaryArray.from_arrays([2, 0, 1], grades, ordered=True)
    [column] = describe(table_of(parquet({"y": cells}))).columns
    assert (column.family, column.labels) == ("cumulative", grades)
