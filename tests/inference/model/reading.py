"""Reads values, names and refusals off a model."""

import numpy as np
import pytest

from bayesd.inference.graph.evaluator import Program, Rows
from bayesd.inference.model.posterior import element_names
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from tests.support.fitting import model_of, plain


def evaluate(model, node, values=None, new=None):
    """For one draw: by row if the node has rows, in the fitted table or in a `new` one."""
    batch = {name: np.array([value], dtype=float) for name, value in (values or {}).items()}
    rows = None
    if new:
        rows = Rows(read_json(plain(new), Limits()), count=len(next(iter(new.values()))))
    result = Program([node], model.table, rows)(batch)[0][:, 0]
    return result if node.rows else result[0]


def log_likelihood(model, values):
    return evaluate(model, model.log_likelihood(), values)


def names_of(model):
    return [each for name, node in model.reported.items() for each in element_names(name, node)]


def refusal(model, data=None, **fields):
    with pytest.raises(InputError) as caught:
        model_of(model, data, **fields)
    return caught.value
