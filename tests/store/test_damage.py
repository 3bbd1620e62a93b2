"""Whatever was stored is read back as it was, or said to be damaged or missing."""

import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from bayesd.inference.coherence import is_coherent, is_plausible
from bayesd.inference.fit import Fit
from bayesd.schemas.errors import DamagedError, JobDeletedError
from bayesd.store.backend import IN_ROW_BYTES, TASK_FILE, Backend
from bayesd.store.backup import back_up, restore_from
from bayesd.store.database import datasets, jobs
from bayesd.store.fits import read_fit
from bayesd.store.integrity import checksum
from bayesd.store.migrations import upgrade
from bayesd.store.settings import Settings
from bayesd.worker import tasks
from bayesd.worker.lease import Lease
from tests.support.asking import LINE, line_data
from tests.support.environment import shared
from tests.support.fitting import prepared
from tests.support.servers import assert_problem, bayesd, serving

RANDOM = np.random.default_rng(0).bytes(4096)


def overwritten(content, at, filling=RANDOM):
    return (content[:at] + filling + content[at + len(filling) :])[: len(content)]


def spoilings(content, places=40):
    """The content overwritten, with a bit flipped and cut short, at many offsets; and longer."""
    for at in np.linspace(0, len(content) - 1, places, dtype=int).tolist():
        flipped = bytes([content[at] ^ 1])
        changed = (overwritten(content, at, each) for each in (RANDOM, bytes(4096), flipped))
        yield from (each for each in (*changed, content[:at]) if each != content)
    yield content + b"\0"


def spoil(path):
    content = path.read_bytes()
    path.write_bytes(overwritten(content, len(content) // 2))


def opened(folder, **settings):
    upgrade(settings := Settings(data_dir=folder, **settings))
    return Backend(settings)


def change(backend, table, which, **values):
    with backend.engine.connect() as connection:
        connection.execute(table.update().where(table.c.id == which).values(**values))


def queued(backend, job, rows=30):
    task, _ = prepared(LINE, line_data(rows), sampling={"seed": 1})
    return backend.enqueue(job, None, task.to_bytes(), route="fit", queue="quick")


def worked(backend, job):
    """In this process, and so without the lease's thread, which might end it."""
    row = backend.jobs.claim(job, "quick", "worker")
    tasks._attempt(backend, row, Lease(backend, row))
    return backend.jobs.get(job)


def fitted(backend, job):
    queued(backend, job)
    return worked(backend, job)


def fit_of(backend, row):
    return read_fit(backend, row, Fit.from_archive, is_coherent)


@pytest.fixture
def backend(tmp_path):
    return opened(tmp_path / "data")


@pytest.fixture
def released(tmp_path):
    """The data folder of format 1, whose rows have no checksums."""
    with tarfile.open(shared("released", "format-1.tar.xz")) as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


def test_any_change_to_the_file_of_a_fit_is_found(backend):
    row = fitted(backend, "a")
    content = (path := backend.files.path("a", row.file)).read_bytes()
    with xr.open_datatree(path) as tree:
        assert set(tree["posterior"].data_vars) == {"a", "b"}
    for spoilt in spoilings(content, places=200):
        path.write_bytes(spoilt)
        with pytest.raises(DamagedError, match="job a is damaged"):
            fit_of(backend, row)
    path.unlink()
    with pytest.raises(DamagedError, match="job a is missing"):
        fit_of(backend, row)
    path.write_bytes(content)
    assert fit_of(backend, row).converged


def test_a_file_that_is_being_deleted_is_not_called_missing(backend, tmp_path):
    row = fitted(backend, "a")
    backend.jobs.release_file("a")
    backend.files.remove_all("a")
    with pytest.raises(JobDeletedError):
        fit_of(backend, row)
    assert back_up(backend, tmp_path / "backup") == 0


@pytest.mark.parametrize("has_checksum", [True, False])
def test_any_change_to_a_dataset_is_found_and_mended_by_an_upload(backend, has_checksum):
    content = RANDOM * 5
    row = backend.datasets.add(content, {})
    if not has_checksum:
        change(backend, datasets, row.id, checksum=None)
    path = backend.dataset_files.path(row.folder, "table")
    for spoilt in [*spoilings(content), None]:
        path.unlink() if spoilt is None else path.write_bytes(spoilt)
        with pytest.raises(DamagedError, match="missing" if spoilt is None else "damaged"):
            backend.datasets.read(row.id)
        assert backend.datasets.add(content, {}).id == row.id
        assert backend.datasets.read(row.id) == content


@pytest.mark.parametrize("rows", [30, IN_ROW_BYTES // 8], ids=["in the row", "in a file"])
def test_a_job_whose_task_has_changed_fails_and_says_so(backend, rows):
    content = prepared(LINE, line_data(rows), sampling={"seed": 1})[0].to_bytes()
    for number, spoilt in enumerate([*spoilings(content, places=5), None]):
        queued(backend, job := str(number), rows)
        if spoilt is None:
            change(backend, jobs, job, task=None)
            backend.files.remove_all(job)
        elif len(content) > IN_ROW_BYTES:
            backend.files.path(job, TASK_FILE).write_bytes(spoilt)
        else:
            change(backend, jobs, job, task=spoilt)
        error = worked(backend, job).error
        assert error["status"] == 410
        assert ("missing" if spoilt is None else "damaged") in error["detail"]


def test_a_damaged_copy_of_a_buckets_file_is_fetched_again(s3, tmp_path):
    backend = opened(tmp_path, **s3.settings())
    row, dataset = fitted(backend, "a"), backend.datasets.add(RANDOM * 3, {})
    draws = fit_of(backend, row).posterior.matrix
    spoil(backend.files.path("a", row.file))
    spoil(backend.dataset_files.path(dataset.folder, "table"))
    np.testing.assert_array_equal(fit_of(backend, row).posterior.matrix, draws)
    assert backend.datasets.read(dataset.id) == RANDOM * 3
    content = backend.files.path("a", row.file).read_bytes()
    backend.files.remove("a", row.file)
    with pytest.raises(DamagedError, match="missing"):
        fit_of(backend, row)
    backend.files.write("a", row.file, overwritten(content, 9000))
    with pytest.raises(DamagedError, match="damaged"):
        fit_of(backend, row)
    backend.files.write("a", row.file, content)
    assert fit_of(backend, row).converged


def test_a_backup_and_a_restore_name_what_is_damaged_or_missing(backend, tmp_path):
    rows = {job: fitted(backend, job) for job in ("good", "spoilt", "gone")}
    queued(backend, "waiting", rows=IN_ROW_BYTES // 8)
    dataset = backend.datasets.add(RANDOM * 3, {})
    backup = tmp_path / "backup"
    assert back_up(backend, backup) == 4
    for folder in (backup, backend.settings.data_dir):
        spoil(folder / "jobs" / "spoilt" / rows["spoilt"].file)
        spoil(folder / "jobs" / "waiting" / TASK_FILE)
        spoil(folder / "datasets" / dataset.folder / "table")
        shutil.rmtree(folder / "jobs" / "gone")
    lost = f"dataset {dataset.id}, job spoilt, job gone, job waiting"
    with pytest.raises(DamagedError, match=lost):
        back_up(backend, tmp_path / "second")
    assert not list(tmp_path.glob("second*"))
    with pytest.raises(DamagedError, match=lost):
        restore_from(backup, restored := opened(tmp_path / "restored"))
    [row] = restored.jobs.page(None, None, None, 9)
    assert fit_of(restored, row).converged


def test_nothing_is_restored_from_tables_that_have_changed(backend, tmp_path):
    fitted(backend, "a")
    back_up(backend, backup := tmp_path / "backup")
    content, empty = (backup / "jobs.sqlite").read_bytes(), opened(tmp_path / "restored")
    for spoilt in spoilings(content):
        (backup / "jobs.sqlite").write_bytes(spoilt)
        with pytest.raises(DamagedError, match="is damaged"):
            restore_from(backup, empty)
    (backup / "jobs.sqlite").write_bytes(content)
    assert restore_from(backup, empty) == 1
    # One that has served as a data folder has changed for a good reason.
    fitted(used := opened(backup), "b")
    used.engine.dispose()
    assert restore_from(backup, opened(tmp_path / "again")) == 2


def test_a_backup_of_the_released_format_is_restored_and_left_as_it_is(released, tmp_path):
    def contents():
        return {path: checksum(path) for path in released.rglob("*") if path.is_file()}

    before = contents()
    assert restore_from(released, opened(tmp_path / "restored")) == 9
    assert contents() == before
    (released / "jobs.sqlite-wal").unlink()
    (released / "jobs.sqlite").write_bytes(RANDOM)
    with pytest.raises(DamagedError, match="is damaged"):
        restore_from(released, opened(tmp_path / "again"))


def test_a_released_fit_is_examined_once_and_has_a_checksum_from_then_on(released):
    backend = opened(released)
    row = backend.jobs.newest_converged("mixed")
    assert row.file_checksum is None
    fit_of(backend, row)
    assert backend.jobs.get(row.id).file_checksum == checksum(backend.files.path(row.id, row.file))


@pytest.mark.parametrize("filling", [RANDOM, bytes(4096)], ids=["random", "zeros"])
def test_damage_to_a_released_fit_never_changes_its_draws_or_model(released, filling):
    backend = opened(released)
    row = backend.jobs.newest_converged("statements")
    content, sound = (
        (path := backend.files.path(row.id, row.file)).read_bytes(),
        fit_of(backend, row),
    )
    refused = 0
    for at in range(0, len(content), 2400):
        path.write_bytes(overwritten(content, at, filling))
        try:
            fit = fit_of(backend, row)
        except DamagedError:
            refused += 1
        else:
            np.testing.assert_array_equal(fit.posterior.matrix, sound.posterior.matrix)
            assert (fit.task.recipe, fit.verdict) == (sound.task.recipe, sound.verdict)
    assert refused > 10
    path.write_bytes(content[:-1])
    with pytest.raises(DamagedError):
        fit_of(backend, row)


def test_a_released_fit_on_which_hdf5_would_loop_for_ever_is_refused(released):
    backend = opened(released)
    row = backend.jobs.newest_converged("statements")
    content = (path := backend.files.path(row.id, row.file)).read_bytes()
    # An object of no length in the global heap, which holds the attributes.
    path.write_bytes(overwritten(content, content.index(b"GCOL") + 16, bytes(64)))
    with pytest.raises(DamagedError, match="damaged"):
        fit_of(backend, row)


def test_random_bytes_in_a_table_with_no_checksum_are_found(backend):
    task, _ = prepared(LINE, line_data(2000), sampling={"seed": 1})
    assert is_plausible(task.data)
    spoilt = overwritten(task.data, 9000)
    backend.jobs.add(id="a", route="fit", queue="quick", task=replace(task, data=spoilt).to_bytes())
    assert "damaged" in worked(backend, "a").error["detail"]


def test_every_route_says_that_a_fit_is_damaged_or_missing(api):
    for fault, harm in (("damaged", spoil), ("missing", lambda path: path.unlink())):
        job, other = api.fit(LINE, line_data()), api.fit(LINE, line_data())
        harm(next((api.data_dir / job[1:]).glob("*.nc")))
        routes = ["summary?prob=0.5", "draws", "loo", "netcdf", "evidence", "plots/trace"]
        replies = [api.get(f"{job}/{route}") for route in routes]
        replies.append(api.post(f"{job}/predict", json={"data": {"x": [1]}}))
        replies.append(api.post(f"{job}/update", json={"data": {"x": [1], "y": [1]}}))
        replies.append(api.post("/compare", json={"jobs": [j[6:] for j in (job, other)]}))
        for reply in replies:
            assert_problem(reply, 410, fault, job[6:], "backup")
        assert api.delete(job).status_code == 204


def test_a_damaged_dataset_is_not_fitted(api):
    table = "x,y\n" + "".join(f"{row},{row % 7}\n" for row in range(1000))
    dataset = api.post("/datasets", content=table).json()["id"]
    spoil(api.backend.dataset_files.path(api.backend.datasets.find(dataset).folder, "table"))
    request = {"model": {"statements": LINE}, "dataset": dataset}
    for reply in (api.post("/fit", json=request), api.get(f"/datasets/{dataset}/rows")):
        assert_problem(reply, 410, "damaged", "Upload")
    api.post("/datasets", content=table)
    assert api.post("/check", json=request).status_code == 200


def test_a_stored_answer_that_has_changed_is_computed_again(api):
    job, backend = api.fit(LINE, line_data()), api.backend

    def answers():
        large = api.post(f"{job}/predict?wait=120", json={"data": {"x": [*range(9000)]}})
        replies = (api.get(f"{job}/summary"), api.get(f"{job}/evidence?wait=120"), large)
        return [reply.raise_for_status().content for reply in replies]

    before = answers()
    for harm in (spoil, lambda path: path.write_bytes(b""), lambda path: path.unlink()):
        rows = backend.jobs.in_folders([job[6:]])
        assert len(rows) == 3
        for row in rows:
            if row.parent and row.file:
                harm(backend.files.path(row.folder, row.file))
            else:
                change(backend, jobs, row.id, reply=before[0].replace(b"1", b"2"))
        assert answers() == before


def test_a_damaged_database_is_named(tmp_path):
    backend = opened(tmp_path)
    fitted(backend, "a")
    with backend.engine.connect() as connection:
        connection.exec_driver_sql("UPDATE jobs SET outcome = '{\"conv'")
    with serving(tmp_path, preload=False) as client:
        assert_problem(client.get("/jobs/a"), 503, "database is damaged")
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "jobs.sqlite").write_bytes(RANDOM)
    assert "database is damaged" in bayesd("keys", "list", data_dir=tmp_path / "other").stderr
