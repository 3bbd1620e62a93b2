"""Split Hamiltonian steps around a Laplace approximation, against the general sampler."""

import numpy as np
import pytest

from bayesd.inference.routes import planner
from tests.statistical.forms import FORMS
from tests.statistical.forms.curves import lattice
from tests.statistical.random_models import disagreement
from tests.support.fitting import LIMIT, fit_of, model_of


@pytest.mark.parametrize("name", ["icar", "bym2", "escar", "ar_counts"])
def test_it_agrees_with_the_general_sampler(name):
    form, rows = FORMS[name], 300
    data = form.simulate(np.random.default_rng(0), rows)[1]
    steps, general = (
        fit_of(form.model, data, fields=form.fields(rows), route=route)
        for route in ("split", "hamiltonian")
    )
    assert steps.converged
    assert general.converged
    assert disagreement(steps, general) < LIMIT


@pytest.mark.parametrize(
    ("side", "first"),
    [
        (10, ["hamiltonian"]),
        (30, ["laplace", "split", "hamiltonian"]),
        (60, ["split", "hamiltonian"]),
    ],
)
def test_the_size_of_a_map_decides_when_it_is_tried(side, first):
    areas = np.arange(side * side)
    pairs = dict(zip("ab", np.array(lattice(side)).tolist(), strict=True))
    source = {"formula": 'y ~ car(W, gr=area, type="bym2")', "family": "poisson"}
    model = model_of(source, {"y": areas % 7, "area": areas}, tables={"W": pairs})
    names = ("laplace", "split", "hamiltonian")
    assert list(dict.fromkeys(route.name for route in planner.routes(model, names))) == first
