"""The columns that a formula's coefficients multiply, against formulaic's design matrices."""

import re

import formulaic
import numpy as np
import pandas as pd
import pytest

from bayesd.inference.graph.evaluator import Program, Rows
from bayesd.inference.model.posterior import element_names
from bayesd.inference.tables.table import read_json
from bayesd.schemas.limits import Limits
from tests.support.fitting import model_of, plain


def table(rows, seed):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.uniform(1, 5, rows) for name in "yxzw"}
    labels = {"a": ["north", "east", "west"], "b": ["u", "v"], "c": ["p", "q"], "k": [10, 2, 3]}
    return numbers | {name: rng.choice(levels, rows) for name, levels in labels.items()}


DATA = table(120, 1)
NEW = table(7, 2) | {"x": np.linspace(1.5, 4.5, 7)}


def design(formula, new=None, **fields):
    """By name: what each entry of a parameter adds to the mean when it goes from 0 to 1."""
    model = model_of({"formula": formula}, DATA, **fields)
    rows = new and Rows(read_json(plain(new), Limits()), count=len(new["x"]))
    program = Program([model.observations["y"].law.nodes[0]], model.table, rows)
    columns = {}
    for name, variable in model.variables.items():
        shape, size = variable.node.shape, variable.node.size
        values = {n: np.zeros((size, *v.node.shape)) for n, v in model.variables.items()}
        [mean] = program(values | {name: np.eye(size).reshape(size, *shape)})
        if mean.any():
            columns |= zip(element_names(name, variable.node), mean.T, strict=True)
    return columns


def our_name(theirs):
    """`a[T.north]:x` is `a:x[north]`, and a basis counts its columns from 0."""
    labels, places, names = [], [], []
    for part in re.split(r":(?![^(]*\))", theirs):
        name, label = re.fullmatch(r"(.*?)(?:\[(?:T\.)?(\w+)])?", part).groups()
        names.append(name)
        if name.startswith(("poly", "bs")):
            places.append(str(int(label) - ("raw" not in name)))
        elif label:
            labels.append(label)
    return ":".join(names).replace(" ", "") + f"[{','.join(labels + places)}]" * bool(
        labels + places
    )


@pytest.mark.parametrize(
    "terms",
    [
        *("x + z", "0 + x", "x - 1 + z", "-1 + x + 1", "x * z * w", "x * z - z", "x:z + z:x + x:x"),
        *(
            "(x + z + w)**2",
            "(x + z):(w + b)",
            "a",
            "0 + a",
            "0 + a + b",
            "C(k)",
            "a * b * c",
            "a / b",
        ),
        *("a / x", "x * a", "x:a", "x + x:a", "0 + a:b", "a:b", "(a + b) / x", "a * b - a:b"),
        *("log(x) + I(x * z) + exp(w)", "scale(x) * center(z)", "poly(x, 3)", "poly(x, 2) * a"),
        *(
            "poly(x, 2, raw=True):z",
            "poly(x, 2):poly(z, 2)",
            "bs(x, df=6)",
            "bs(x, df=4, degree=2):b",
        ),
        "bs(x, knots=[2, 3.5], lower_bound=0, upper_bound=6)",
    ],
)
def test_the_design_is_formulaics_on_fitted_and_new_rows(terms):
    fitted = formulaic.model_matrix(terms, pd.DataFrame(DATA))
    for new, theirs in (
        (None, fitted),
        (NEW, fitted.model_spec.get_model_matrix(pd.DataFrame(NEW))),
    ):
        ours = {name.replace(" ", ""): c for name, c in design(f"y ~ {terms}", new).items()}
        expected = {our_name(name): theirs[name] for name in theirs if theirs[name].any()}
        assert {name for name, column in ours.items() if column.any()} == set(expected)
        for name, column in expected.items():
            np.testing.assert_allclose(ours[name], column, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("terms", ["a:b:c", "a:b + b:c", "0 + a:b + c", "x:a:b + x + c:a", "a/b/c"])
def test_terms_without_their_margins_span_the_same_columns_once(terms):
    theirs = formulaic.model_matrix(terms, pd.DataFrame(DATA)).to_numpy(dtype=float)
    ours = np.column_stack(list(design(f"y ~ {terms}").values()))
    ranks = map(np.linalg.matrix_rank, (ours, theirs, np.hstack([ours, theirs])))
    assert set(ranks) == {ours.shape[1]}


@pytest.mark.parametrize("bar", ["|", "||"])
@pytest.mark.parametrize("terms", ["1", "x", "0 + x", "x * b", "0 + a", "poly(x, 2)"])
def test_a_group_term_is_its_design_within_each_level(terms, bar):
    within = formulaic.model_matrix(terms, pd.DataFrame(DATA)).to_numpy(dtype=float)
    expected = [column * (DATA["c"] == level) for column in within.T for level in "pq"]
    ours = design(f"y ~ 0 + ({terms}{bar}c)").values()
    np.testing.assert_allclose(
        *(sorted(np.round(list(columns), 9).tolist()) for columns in (ours, expected)), atol=1e-8
    )


def test_levels_or_c_choose_the_reference():
    listed = design("y ~ a + k", levels={"a": ["south", "west", "north", "east"], "k": [3, 2, 10]})
    assert list(listed) == ["Intercept", "a[north]", "a[east]", "k[2]", "k[10]"]
    chosen = design('y ~ 1 + C(a, reference="west")')
    np.testing.assert_array_equal(chosen['C(a, reference="west")[east]'], DATA["a"] == "east")
