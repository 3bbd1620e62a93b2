"""The kinds of job that flow through a service while it is broken or loaded."""

from dataclasses import dataclass

import httpx
import numpy as np

from tests.support.servers import REGRESSION

MEAN = ["y ~ Normal(m, 1)", "m ~ Normal(0, 1)"]


@dataclass(frozen=True)
class Kind:
    """A request, and a result of it that must be the same every time."""

    weight: int
    request: dict | None
    """None for an import, of the first kind's export."""
    route: str
    question: dict | None = None
    """The body, if the route takes one."""

    def asking(self, job: str, wait: int) -> tuple[str, str]:
        """The method and address of the result."""
        address = httpx.URL(f"/jobs/{job}/{self.route}").copy_add_param("wait", wait)
        return "POST" if self.question else "GET", str(address)


def fit(model: list | dict, rows: int, sampling: dict | None = None, **fields: object) -> dict:
    x, noise = np.random.default_rng(rows).normal(size=(2, rows))
    row = np.arange(rows)
    data = {"x": x, "y": x + noise, "t": row, "g": row % 4, "part": row // 20}
    data |= {"life": np.exp((x + noise) / 2), "censored": row % 5 // 4}
    return {
        "model": model if isinstance(model, dict) else {"statements": model},
        "data": {name: cells.tolist() for name, cells in data.items()},
        "sampling": {"seed": 1, **(sampling or {})},
        **fields,
    }


def batch(parts: int, seed: int = 1) -> dict:
    """Each part takes about 0.2 s, and one or two make a share."""
    walk = {"method": "metropolis", "tune": 4000, "draws": 200, "seed": seed}
    return fit(MEAN, 20 * parts, walk, by=["part"])


WALK = {"method": "metropolis", "tune": 25_000}
CURVE = ["y ~ StudentT(4, a * tanh(b * x), 1)", "a ~ LogNormal(0, 0.5)", "b ~ LogNormal(0, 0.5)"]
LIVES = {"formula": "life | cens(censored) ~ x", "family": "weibull"}
# Those that take each way through the queues and the storage.
PLUMBING = {
    "small": Kind(24, fit(REGRESSION, 50), "draws"),
    "task in a file": Kind(8, fit(REGRESSION, 5000), "summary"),
    "result on a worker": Kind(4, fit(REGRESSION, 3000), "waic"),
    "long queue": Kind(4, fit(MEAN, 1, WALK), "draws"),
    "batch": Kind(3, batch(8), "summary"),
}
KINDS = PLUMBING | {
    "import": Kind(1, None, "draws"),
    "batch of formulas": Kind(
        1,
        fit({"formula": "y ~ x"}, 1600, by=["part"]),
        "predict",
        {"data": {"x": [1, 2], "part": [0, 79]}},
    ),
    "general sampler": Kind(1, fit(CURVE, 50), "draws?format=parquet"),
    "bootstrap": Kind(1, fit(REGRESSION, 50, {"method": "bootstrap"}), "summary?format=csv"),
    "smooth": Kind(1, fit({"formula": "y ~ s(x)"}, 80), "plots/trace"),
    "decision": Kind(
        1, fit({"formula": "y ~ C(g)"}, 80), "effects", {"variable": "g", "rope": [-0.1, 0.1]}
    ),
    "survival": Kind(1, fit(LIVES, 80), "survival", {"data": {"x": [0]}, "times": [1, 2]}),
    "forecast": Kind(1, fit({"formula": "y ~ ar()"}, 60, time="t"), "predict", {"horizon": 5}),
    "backtest": Kind(1, fit({"formula": "y ~ t"}, 60, time="t"), "backtest", {"k": 2}),
}
