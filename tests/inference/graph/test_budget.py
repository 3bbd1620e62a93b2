"""Long models take linear effort, and short ones cannot ask for huge effort."""

import sys
import tracemalloc

import numpy as np
import pytest

from tests.inference.model.reading import log_likelihood, refusal
from tests.support.fitting import model_of

SMALL = {"x": [1.0, 2.0, 3.0], "y": [0.0, 1.0, 0.5]}


def long_model(kind, length):
    start = ["y ~ Normal(mu, 1)", "a ~ Normal(0, 1)"]
    if kind in ("a*x", "x/2"):
        return [*start, "mu=a+" + "+".join([kind] * length)]
    if kind == "/2":
        return [*start, "mu=a+x" + kind * length]
    links = [f"d{k + 1} = {kind.replace('d', f'd{k}')}" for k in range(length)]
    return [*start, "d0 = x", *links, f"mu = a + d{length}"]


def calls(statements):
    """Effort is counted in function calls, which no other load on the machine can change."""
    count = 0

    def counter(*_):
        nonlocal count
        count += 1

    sys.setprofile(counter)
    try:
        log_likelihood(model_of(statements, SMALL), {"a": 0.1})
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("kind", ["a*x", "x/2", "/2", "d + a", "sqrt(d) / 2", "d + d"])
def test_effort_is_linear_in_length(kind):
    model_of(long_model(kind, 200), SMALL)  # Short statements are parsed once and remembered.
    assert calls(long_model(kind, 200)) < 4.5 * calls(long_model(kind, 50))


@pytest.mark.parametrize(("kind", "length", "slope"), [("a*x", 10_000, 1), ("d + a", 1_996, 0)])
def test_the_longest_sums_and_chains_work(kind, length, slope):
    model, x = model_of(long_model(kind, length), SMALL), np.array(SMALL["x"])
    mu = 1e-4 + (length * 1e-4 * x if slope else x + length * 1e-4)
    expected = -0.5 * np.square(mu - SMALL["y"]).sum() - 1.5 * np.log(2 * np.pi)
    assert log_likelihood(model, {"a": 1e-4}) == pytest.approx(expected)


@pytest.mark.parametrize(
    "statements",
    [
        ["b ~ Normal(0, 1, shape=1e15)"],
        ["b ~ Normal(0, 1, shape=[1e5, 1e5, 1e5, 1e5])"],
        ["b ~ Normal(0, 1, shape=1e6)"],
        ["b ~ LKJCorr(5000)"],
        ["b ~ MarkovChain([[0.5, 0.5], [0.5, 0.5]], steps=1e7)"],
        ["b[x] ~ Normal(0, 1, shape=1e6)"],
        ["b ~ Normal(0, 1, shape=60000)", "v = x * b"],
        ["b ~ Normal(0, 1, shape=6000)", "v = sum(diag(b))"],
        ["v = diag(x)"],
        ["M = diag(x[:2000])", "v = sum(" + " + ".join(["M"] * 5000) + ")"],
        ["M = diag(x[:1500])", "v = sum(M @ M @ M @ M @ M)"],
        ["v = sum(x * cumsum(x)[1:])"],
        ["v = bs(x, df=1e9)"],
        ["v = " + " + ".join(["a*x"] * 8000)],
        ["v0 = [1, 1]", *(f"v{k + 1} = [v{k}, v{k}]" for k in range(60))],
        ["v0 = [a]", *(f"v{k + 1} = [v{k}]" for k in range(100))],
    ],
    ids=lambda statements: statements[-1][:30],
)
def test_a_short_model_is_refused_before_it_takes_much_memory(statements):
    rows = np.arange(20_000.0)
    tracemalloc.start()
    try:
        error = refusal(["y ~ Normal(a, 1)", "a ~ Flat()", *statements], {"x": rows, "y": rows})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "limit" in error.message or "from 3 to" in error.message
    assert peak < 250e6
