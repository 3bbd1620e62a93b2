"""The ways by which a case reaches a fit."""

from bayesd.inference import engine
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.preparation import prepare
from bayesd.inference.run import Unwatched
from bayesd.inference.tables.table import read_json
from bayesd.reading import read_table
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import UpdateRequest
from tests.support.fitting import plain

LIMITS = Limits()


def _fit(case, seed, table):
    body = {"model": case.model(), "levels": case.levels, "sampling": {"seed": seed}}
    task, _ = prepare(FitRequest.model_validate(body | {"data": {}}), table, LIMITS)
    return engine.fit(task, Unwatched())


def rows_of(data, at):
    return {name: cells[at] for name, cells in data.items()}


def fit_case(case, seed):
    if case.fitter:
        return case.fitter(case, seed)
    return _fit(case, seed, read_json(plain(case.data), LIMITS))


def from_file(write):
    """A fitter that uploads what `write` makes of the columns."""

    def fitter(case, seed):
        return _fit(case, seed, read_table(write(plain(case.data)), ReadOptions(), LIMITS))

    return fitter


def by_update(first):
    """A fitter that fits that many rows, and then updates the fit with the rest."""

    def fitter(case, seed):
        early, late = (plain(rows_of(case.data, at)) for at in (slice(first), slice(first, None)))
        fit = _fit(case, seed, read_json(early, LIMITS))
        task, _ = updated(FitView(fit), UpdateRequest(data=late), read_json(late, LIMITS), LIMITS)
        return engine.fit(task, Unwatched())

    return fitter
