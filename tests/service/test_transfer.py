"""Export and import. The faults of a file are tried in process, and a few through the service."""

import io
import json
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from bayesd.inference.coherence import admitted
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.archive import Labelled
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.store import netcdf
from bayesd.store.confinement import run_apart
from tests.support.asking import LINE, fit_from, line_data
from tests.support.fitting import fit_of
from tests.support.servers import assert_problem

FORMAT_1 = Path(__file__).parents[1] / "inference" / "format_1"
GROUPED = ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0, s)", "s ~ HalfNormal(1)"]
DATA = {"y": [1, 2, 3], "g": ["a", "b", "c"]}


@pytest.fixture(scope="module")
def exported(api):
    job = api.fit({"formula": "y ~ x"}, line_data())
    return job, api.get(f"{job}/export").raise_for_status().content


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    with tarfile.open(FORMAT_1 / "fits.tar.xz") as files:
        files.extractall(folder := tmp_path_factory.mktemp("format-1"), filter="data")
    return sorted(folder.glob("*.nc"))


@pytest.fixture
def archive():
    rng = np.random.default_rng(0)
    return fit_from(GROUPED, DATA, {"u": rng.random((400, 3)), "s": rng.random(400)}).to_archive()


def test_an_imported_fit_answers_as_the_original_does(api, exported):
    (job, content), key = exported, {"Idempotency-Key": "moved"}
    reply = api.post("/jobs/import?name=moved", content=content, headers=key)
    new, old = reply.json(), api.get(job).json()
    assert (reply.status_code, reply.headers["location"]) == (201, new["links"]["self"])
    assert {k for k in new if new[k] != old[k]} == {"id", "name", "links", "created_at", "timings"}
    for route in ("summary", "draws", "loo"):
        assert api.get(f"/jobs/@moved/{route}").json() == api.get(f"{job}/{route}").json()
    rows = {"data": {"x": [1, 2]}}
    ours, theirs = (api.post(f"{at}/predict", json=rows) for at in ("/jobs/@moved", job))
    assert ours.json() == theirs.json()
    assert api.post("/jobs/import?name=moved", content=content, headers=key).json() == new
    assert_problem(api.post("/jobs/import", content=content, headers=key), 422, "Idempotency-Key")


def test_a_refusal_says_why_and_leaves_nothing(api, exported):
    before, linked = set((api.data_dir / "jobs").iterdir()), io.BytesIO(exported[1])
    with h5py.File(linked, "r+") as file:
        file["posterior/more"] = h5py.ExternalLink("absent.nc", "/")
    assert_problem(api.post("/jobs/import", content=linked.getvalue()), 422, "external link")
    assert_problem(api.post("/jobs/import", content=exported[1][:-999]), 422, "damaged")
    assert_problem(api.post("/jobs/import", json={}), 422, "/export")
    assert set((api.data_dir / "jobs").iterdir()) == before


def test_a_child_that_spins_or_grows_is_stopped():
    limited = "from bayesd.store.confinement import allow; allow(1, 2**28)\n"
    assert run_apart(limited + "while True: pass") is None
    assert run_apart(limited + "try: bytearray(2**29)\nexcept MemoryError: print(1)") == b"1\n"


def test_every_released_fit_is_admitted_and_stored_with_its_meaning(released, tmp_path):
    recorded = json.loads((FORMAT_1 / "replies.json").read_text(encoding="utf-8"))
    assert len(released) == len(recorded)
    for path in released:
        fit = admitted(netcdf.read(path), Limits())
        netcdf.write(fit.to_archive(), tmp_path / "again.nc")
        again = admitted(netcdf.read(tmp_path / "again.nc"), Limits())
        assert (again.task.recipe.format, again.posterior.names) == (1, fit.posterior.names)
        np.testing.assert_array_equal(again.posterior.matrix, fit.posterior.matrix)


@pytest.mark.parametrize("method", ["exact", "mle", "laplace", "importance", "gibbs"])
def test_the_draws_of_any_method_are_admitted(method):
    fit = fit_of(LINE, line_data(), method=method, draws=100)
    assert admitted(fit.to_archive(), Limits()).outcome({}) == fit.outcome({})


def virtual(group):
    layout = h5py.VirtualLayout((3,), float)
    layout[:] = h5py.VirtualSource("absent.nc", "x", (3,))
    group.create_virtual_dataset("x", layout)


def aliased(group):
    group["x"] = np.zeros(10_000)
    group.update({f"x{n}": group["x"] for n in range(100)})


FORMS = {
    "external link": lambda g: g.parent.update(x=h5py.ExternalLink("absent.nc", "/")),
    "soft": lambda g: g.update(x=h5py.SoftLink("/posterior/s")),
    "external or": lambda g: g.create_dataset("x", (3,), float, external=[("absent", 0, 24)]),
    "virtual": virtual,
    "compressed": lambda g: g.create_dataset("x", (10**6, 10**6), float, compression="gzip"),
    "shape and bytes": lambda g: g.create_dataset("x", (10**6, 10**6), float),
    "larger than itself": aliased,
    "other things": lambda g: g.update(x=["text"]),
}


@pytest.mark.parametrize("words", FORMS)
def test_a_file_that_is_not_plain_is_refused_unread(archive, tmp_path, words):
    netcdf.write(archive, path := tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        FORMS[words](file["posterior"])
    with pytest.raises(netcdf.NotPlain, match=words):
        netcdf.read(path)


def array(group, name, change):
    def edit(archive):
        variables = archive.groups[group].variables
        variables[name] = Labelled((), change(variables[name].values))

    return edit


def recipe(**fields):
    def edit(archive):
        archive.attributes["recipe"] = json.dumps(json.loads(archive.attributes["recipe"]) | fields)

    return edit


def groups(codes, labels):
    columns = {"y": Column(np.ones(3)), "g": Column(None, np.array(codes), tuple(labels))}
    return array("bayesd", "data", lambda _: np.frombuffer(Table(columns).to_bytes(), np.uint8))


CONTENTS = [
    ("'u' has the shape", array("posterior", "u", lambda u: u[:1])),
    ("'s' has the shape", array("posterior", "s", lambda s: s[:, :50])),
    ("'mixing' has the shape", array("bayesd", "mixing", lambda m: m[:, :1])),
    ("have changed", array("posterior", "u", lambda u: u**2)),
    ("not numbers", array("posterior", "s", lambda s: s * np.nan)),
    ("column 'g'", groups([0, 1, 3], "abc")),
    ("column 'g'", groups([0, 1, -2], "abc")),
    ("draws of 'u'", groups([0, 1, 2], "abd")),
    ("draws of 't'", recipe(statements=[*GROUPED, "t ~ Normal(0, 1)"])),
    ("MAX_STATEMENTS", recipe(statements=GROUPED * 1000)),
    ("MAX_NESTING", recipe(statements=[*GROUPED, f"t = {'exp(' * 60}s{')' * 60}"])),
    ("MAX_STORED_VALUES", recipe(sampling={"draws": 10**9, "seed": 1})),
    ("MAX_OTHER_VALUES", recipe(levels={"g": ["a"] * 300_000})),
    ("MAX_MODEL_LENGTH", recipe(formula={"formula": "y ~ g" + " + g" * 60_000})),
    ("dropped rows", recipe(dropped_rows=[-1])),
    ("not /netcdf", lambda archive: archive.groups.pop("bayesd")),
]


@pytest.mark.parametrize(("words", "edit"), CONTENTS, ids=[words for words, _ in CONTENTS])
def test_content_that_no_request_could_have_made_is_refused(archive, words, edit):
    edit(archive)
    with pytest.raises(InputError, match=words):
        admitted(archive, Limits())


@pytest.mark.parametrize("limit", [{"max_rows": 2}, {"max_stored_values": 1599}], ids=str)
def test_the_limits_are_the_importers(archive, limit):
    with pytest.raises(InputError, match=next(iter(limit)).upper()):
        admitted(archive, Limits(**limit))
