"""The data folder of each released format opens whole, and gives the replies that it gave then."""

import json
import tarfile

import pytest

from tests.support.environment import shared
from tests.support.servers import serving

FITS = ["statements", "nuts", "map", "mixed", "spline", "censored", "ordinal", "zeros"]
ROUNDING = 1e-9


@pytest.fixture(scope="module")
def recorded():
    return json.loads(shared("released", "format-1.json").read_text())


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(shared("released", "format-1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    with serving(folder) as client:
        yield client


def ok(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()


def test_every_job_is_listed_and_found_by_its_name(released, recorded):
    assert list(recorded["fits"]) == FITS
    listed = {job["links"]["self"] for job in ok(released.get("/jobs"))["jobs"]}
    assert listed >= {fit["job"] for fit in recorded["fits"].values()} | {recorded["unfinished"]}
    for name, fit in recorded["fits"].items():
        assert ok(released.get(f"/jobs/@{name}"))["links"]["self"] == fit["job"]


def test_the_dataset_has_its_rows(released, recorded):
    table = ok(released.get(f"/datasets/{recorded['dataset']}/rows"))["data"]
    # The record holds booleans as they were sent, and a reply gives them as labels.
    alive = [str(cell).lower() for cell in recorded["table"]["alive"]]
    assert [str(cell).lower() for cell in table["alive"]] == alive
    assert table | {"alive": alive} == recorded["table"] | {"alive": alive}


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("options", [{}, {"prob": 0.8}], ids=["stored", "from the draws"])
def test_a_fit_has_its_means(released, recorded, name, options):
    fit = recorded["fits"][name]
    summary = ok(released.get(f"{fit['job']}/summary", params=options))
    assert summary["converged"]
    parameters = summary["parameters"]
    # A correlation matrix's diagonal and lower half are listed only when they are named.
    if unlisted := [name for name in fit["means"] if name not in parameters]:
        assert all(name.startswith("shop_corr[") for name in unlisted)
        named = released.get(f"{fit['job']}/summary", params=options | {"vars": unlisted})
        parameters |= ok(named)["parameters"]
    means = {name: parameters[name]["mean"] for name in fit["means"]}
    assert means == pytest.approx(fit["means"], rel=ROUNDING)


@pytest.mark.parametrize("name", [name for name in FITS if name != "map"])
def test_a_fit_keeps_the_meaning_of_its_model(released, recorded, name):
    """Neither value is simulated: both follow from the stored draws, statements and levels."""
    fit = recorded["fits"][name]
    assert ok(released.get(f"{fit['job']}/loo"))["elpd"] == pytest.approx(fit["loo"], rel=ROUNDING)
    reply = ok(released.post(f"{fit['job']}/predict", json={"data": recorded["new_rows"]}))
    [rows] = reply["predictions"].values()
    expected = [row["expected"]["mean"] for row in rows]
    assert expected == pytest.approx(fit["expected"], rel=ROUNDING)


def test_the_unfinished_job_is_run(released, recorded):
    job = ok(released.get(recorded["unfinished"], params={"wait": 300}))
    assert (job["status"], job["converged"]) == ("succeeded", True)
    assert ok(released.get(f"{recorded['unfinished']}/summary"))["parameters"]
