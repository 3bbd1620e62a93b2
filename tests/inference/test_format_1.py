"""Fits of format 1 keep their meaning where today's conventions would code their data otherwise.

`format_1/` holds what commit 60698c9 wrote for each: the stored fit, the task as it was queued,
and the replies that it gave for its first rows. It is never written again.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from bayesd.inference import engine
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.fit import Fit
from bayesd.inference.preparation import Task, describe_responses, prepare
from bayesd.inference.run import Unwatched
from bayesd.inference.tables.table import Table, read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.limits import UNLIMITED
from bayesd.schemas.prediction import UpdateRequest
from bayesd.store import netcdf
from tests.inference.model.reading import names_of
from tests.support.asking import ask

FOLDER = Path(__file__).parent / "format_1"
RECORDED = json.loads((FOLDER / "replies.json").read_text(encoding="utf-8"))
# It stored one name for two levels.
RECORDED["joined"]["names"] = ['u[A,"B,C"]', 'u["A,B",C]']
each_case = pytest.mark.parametrize("case", RECORDED)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(FOLDER / "fits.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def fit(files, case):
    return Fit.from_archive(netcdf.read(files / f"{case}.nc"))


def coding_of(model):
    return names_of(model), describe_responses(model)["y"].levels


def recorded_coding(case):
    return RECORDED[case]["names"], RECORDED[case]["labels"].get("y")


@each_case
def test_it_answers_as_it_did(fit, case):
    recorded = RECORDED[case]
    assert list(ask(fit, "summary")["parameters"]) == recorded["names"]
    assert coding_of(fit.model) == recorded_coding(case)
    rows = ask(fit, "predict", data=recorded["rows"])["predictions"]["y"]
    assert [row["elpd"] for row in rows] == pytest.approx(recorded["elpd"])
    assert ask(fit, "waic")["elpd"] == pytest.approx(recorded["waic"])


@each_case
def test_a_queued_job_is_fitted_as_it_was_accepted(files, case):
    fit = engine.fit(Task.from_bytes((files / f"{case}.task").read_bytes()), Unwatched())
    assert coding_of(Fit.from_archive(fit.to_archive()).model) == recorded_coding(case)


@each_case
def test_an_update_keeps_its_coding(fit, case):
    rows = read_json(RECORDED[case]["rows"], UNLIMITED)
    task, _ = updated(FitView(fit), UpdateRequest(), rows, UNLIMITED)
    assert coding_of(Task.from_bytes(task.to_bytes()).model()) == recorded_coding(case)


@each_case
def test_its_folds_are_refitted(fit, case):
    assert np.isfinite(ask(fit, "kfold", k=4)["elpd"])


@each_case
def test_a_new_fit_of_its_table_has_todays_coding(fit, case):
    """So each case does tell the two apart, and a stored dataset gains from the new rules."""
    recipe = fit.task.recipe
    request = FitRequest(model=recipe.formula or {"statements": recipe.statements})
    table = Table.from_bytes(fit.task.data)
    if case in ("two_words", "bands", "status", "date_terms"):
        with pytest.raises(InputError):
            prepare(request, table, UNLIMITED)
    else:
        is_same = coding_of(prepare(request, table, UNLIMITED)[1]) == recorded_coding(case)
        assert is_same == (case == "joined")
