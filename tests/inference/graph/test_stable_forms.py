"""Formulas that overflow as they are written keep their value, and have one further out."""

from decimal import Decimal, localcontext
from itertools import product

import numpy as np
import pytest

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Parameter
from tests.inference.graph.compiling import Compiled
from tests.inference.model.test_distributions import NO_DATA, expression

NAMES = {name: Parameter(name) for name in "abh"}
EXPONENTIALS = [
    *("log(1 + exp(a))", "log(exp(a) + 1)", "log1p(exp(a))", "log(exp(a) + exp(b))"),
    *("log(invlogit(a))", "log(1 - invlogit(a))", "log1p(-invlogit(a))", "log(3 * exp(a))"),
    *("log(exp(a) / 3)", "log(2 + exp(a) + 3 * exp(b))", "log(1 / (1 + exp(-a)))"),
    *("log(1 - exp(a) / (1 + exp(a)))", "logit(1 / (exp(a) + 1))", "h / (1 + exp(-a))"),
    *("h * exp(a) / (1 + exp(a))", "exp(a) / (exp(a) + exp(b))"),
]
HILLS = [
    *("a^h / (b^h + a^h)", "a^h / (a^h + b^h)", "b^h / (b^h + a^h)", "(h + 2) * a^h / (b^h + a^h)"),
    *("a^h * 3 / (30^h + a^h)", "(a / b)^h / (1 + (a / b)^h)", "3 / (1 + (b / a)^h)"),
]
# These only resemble one.
OTHERS = [
    *("a^h / (b^(h + 1) + a^h)", "a^h / (b^h + (a + 1)^h)", "a^3 / (b^3 + a^3)", "log(exp(a) - 1)"),
    *("log(exp(a) + h * exp(b))", "log(exp(a) + -2 * exp(b))", "log(2 - invlogit(a))"),
    *("exp(a) / (1 + exp(b))", "exp(a) / (a^h + exp(a))", "h / (2 + exp(a))"),
]


def as_written(text, values, exp, log):
    functions = {
        "log1p": lambda x: log(1 + x),
        "invlogit": lambda x: 1 / (1 + exp(-x)),
        "logit": lambda p: log(p / (1 - p)),
    }
    return eval(text.replace("^", "**"), {"exp": exp, "log": log} | functions, values)


def grid(*axes):
    return dict(zip("abh", np.array(list(product(*axes)), dtype=float).T, strict=True))


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("text", EXPONENTIALS + HILLS + OTHERS)
def test_the_value_is_the_same_wherever_the_formula_is_defined(text, shape):
    draws = grid(*[[-3, -2, -0.5, 0, 0.5, 1, 2, 4]] * 3)
    node = expression(text, **NAMES | {"a": Parameter("a", shape=shape)})
    given = draws | {"a": np.stack([draws["a"]] * 2, -1)} if shape else draws
    found = Program([node], NO_DATA)(given)[0][0]
    with np.errstate(all="ignore"):
        expected = as_written(text, draws, np.exp, np.log)
    defined = np.isfinite(expected)
    assert node.shape == shape == found.shape[1:]
    np.testing.assert_allclose(found.T[..., defined].ravel(), np.tile(expected[defined], node.size))


@pytest.mark.parametrize("text", EXPONENTIALS + HILLS)
def test_there_is_a_value_and_a_gradient_where_the_formula_overflows(text):
    far = [[0.5, 3000], [100], [-400, 400]] if text in HILLS else [[-800, 800], [-801, 801], [2]]
    draws = grid(*far)
    with localcontext(prec=380):
        rows = [{name: Decimal(own[k]) for name, own in draws.items()} for k in range(4)]
        expected = [float(as_written(text, row, Decimal.exp, Decimal.ln)) for row in rows]
    values, slopes = Compiled(expression(text, **NAMES), NO_DATA)(draws)
    np.testing.assert_allclose(values[:, 0], expected, atol=1e-300)
    assert all(np.isfinite(slope).all() for slope in slopes.values())


def test_a_dose_of_zero_has_a_gradient():
    compiled = Compiled(expression("[0, 2, 9]^h / (b^h + [0, 2, 9]^h)", **NAMES), NO_DATA)
    draws = grid([0], [3], [0.5, 1, 900])
    assert compiled.assert_as_numpy(draws) == 3
    compiled.assert_as_pytensor(draws)
