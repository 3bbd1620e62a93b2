"""Random jobs for the fuzzer: each form of a formula, on awkward data, and asked any route."""

import random
from typing import get_args

import numpy as np

from bayesd.schemas.fit import Method
from tests.statistical.forms import FORMS
from tests.support.fitting import plain

# These compile for longer than the fuzzer lets a job run.
_METHODS = [method for method in get_args(Method) if method not in ("nuts", "smc", "advi")]
_CELLS = [None, 0, -1, 0.5, 1e-300, 1e300, 2**53, "a", "", True, "2024-02-30"]
_PLAIN = ("summary", "diagnostics", "draws", "waic", "loo", "sensitivity")
_OTHER = ("ppc", "netcdf", "evidence", "report", "plots", "events")


def spoiled(data: dict, rng: random.Random) -> dict:
    """With fewer rows, or with some or all of a column's cells replaced."""
    name, how = rng.choice(list(data)), rng.randrange(4)
    if how == 0:
        rows = rng.choice([1, 2, 3, 7])
        return {name: cells[:rows] for name, cells in data.items()}
    cell = rng.choice([rng.choice(_CELLS), data[name][0]])
    fraction = rng.choice([0.03, 0.5, 1])
    return data | {name: [cell if rng.random() < fraction else old for old in data[name]]}


def form_request(rng: random.Random) -> dict:
    """For /fit or /check. Most are valid."""
    form = FORMS[rng.choice(list(FORMS))]
    data = plain(form.simulate(np.random.default_rng(rng.randrange(2**32)), form.rows)[1])
    request = {"model": form.model, **plain(form.fields(form.rows))}
    if rng.random() < 0.3:
        parts, rows = rng.choice([1, 2, 3]), len(data["x"])
        data["lot"] = [f"lot {row * parts // rows}" for row in range(rows)]
        request["by"] = ["lot"]
    method = rng.choice(["auto", "auto", "auto", "bootstrap", "laplace", rng.choice(_METHODS)])
    return request | {
        "data": spoiled(data, rng) if rng.random() < 0.4 else data,
        "missing": rng.choice(["error", "drop"]),
        "sampling": {"method": method, "draws": rng.choice([1, 5, 100, 100]), "seed": 1},
    }


def question(job: str, data: dict, plots: list[str], rng: random.Random) -> tuple[str, dict | None]:
    """A result's address, and its body if it takes one."""
    rows = {name: cells[:3] for name, cells in data.items()}
    rows = spoiled(rows, rng) if rng.random() < 0.3 else rows
    column, own = rng.choice(["x", rng.choice(list(data))]), f"/jobs/{job}"
    where = rng.choice([{"data": rows}, {"data": rows}, {}, {"horizon": rng.choice([1, 30])}])
    table = f"?format={rng.choice(['json', 'csv', 'parquet'])}"
    return rng.choice(
        [
            (f"{own}/{rng.choice(_PLAIN)}{table}", None),
            (f"{own}/{rng.choice(_OTHER)}", None),
            (f"{own}/plots/{rng.choice(plots)}", None),
            (f"{own}/predict{table}", where),
            (f"{own}/predict", where | {"aggregate": {"by": column}}),
            (f"{own}/query{table}", where | {"expressions": {"q": f"mean({column}) > 0"}}),
            (f"{own}/effects{table}", {"variable": column, "rope": [-0.1, 0.1]}),
            (f"{own}/survival{table}", {"data": rows, "times": [0.5, rng.choice([0, 2, 1e300])]}),
            (f"{own}/{rng.choice(['kfold', 'backtest'])}{table}", {"k": 2}),
            (f"{own}/update", {"data": rows}),
            ("/compare", {"jobs": [job, job]}),
        ]
    )
