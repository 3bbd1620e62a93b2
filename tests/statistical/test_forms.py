"""Every form of a formula fits, comes back as statements, and answers or refuses each route."""

import numpy as np
import pytest

from bayesd.inference.analysis import preview
from bayesd.inference.analysis.context import table_of
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.coherence import admitted
from bayesd.inference.fit import Fit
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import UpdateRequest
from tests.statistical.forms import FORMS
from tests.support.asking import ask, document
from tests.support.fitting import draws_of, fit_of, model_of, plain


def first_rows(data, count=3):
    return {name: cells[:count] for name, cells in plain(data).items()}


def update(fit, data):
    request = UpdateRequest(data=first_rows(data, 5))
    return updated(FitView(fit), request, table_of(request, Limits()), Limits())[1]


ROUTES = {
    "summary": lambda fit, data: ask(fit, "summary")["parameters"],
    "predict": lambda fit, data: ask(fit, "predict", data=first_rows(data))["predictions"],
    "effects": lambda fit, data: ask(fit, "effects", variable="x")["predictions"],
    "ppc": lambda fit, data: ask(fit, "ppc", draws=5)["draws"],
    "loo": lambda fit, data: np.isfinite(ask(fit, "loo")["elpd"]),
    "kfold": lambda fit, data: np.isfinite(ask(fit, "kfold", k=2)["elpd"]),
    "check": lambda fit, data: preview.check(fit.task, fit.model, 0),
    "netcdf": lambda fit, data: document(fit, "netcdf"),
    "import": lambda fit, data: admitted(fit.to_archive(), Limits()).model.size,
    "update": lambda fit, data: update(fit, data).rows > fit.model.rows,
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_finds_its_truth_and_answers_or_refuses_each_route(name):
    form = FORMS[name]
    truth, data = form.simulate(np.random.default_rng(list(name.encode())), form.rows)
    fields = form.fields(form.rows)
    fit = fit_of(form.model, data, fields=fields)
    assert fit.converged, fit.verdict.warnings
    for parameter, value in truth.items():
        draws = draws_of(fit, parameter)
        assert draws.min() <= value <= draws.max(), parameter
    assert model_of(fit.task.recipe.statements, data, **fields).order == fit.model.order
    stored = Fit(fit.task, fit.verdict, fit.posterior, {})
    for route, answer in ROUTES.items():
        if route in form.refused:
            with pytest.raises(InputError):
                answer(stored, data)
        else:
            assert answer(stored, data), route
