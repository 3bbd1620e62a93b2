"""A folder and a bucket behave alike: as files, under the reaper, and in a backup."""

import time

import pytest

from bayesd.schemas.errors import ConflictError, DamagedError
from bayesd.store import reaper
from bayesd.store.backend import TASK_FILE, Backend
from bayesd.store.backup import back_up, restore_from
from bayesd.store.migrations import upgrade
from bayesd.store.settings import Settings
from tests.support.servers import free_port


def opened(folder, **settings):
    upgrade(settings := Settings(data_dir=folder, **settings))
    return Backend(settings)


@pytest.fixture(params=["folder", "s3"])
def backend(request, tmp_path):
    shared = {} if request.param == "folder" else request.getfixturevalue("s3").settings()
    return opened(tmp_path / "data", retention_days=1e-9, **shared)


def finish(backend, job, name=None, converged=True):
    backend.jobs.add(id=job, route="fit", queue="long", name=name)
    backend.files.write(job, "fit.nc", job.encode())
    row = backend.jobs.claim(job, "long", "w")
    backend.jobs.succeed(row, "fit.nc", len(job), {"converged": converged})


def stored(files):
    return {folder: sorted(names) for folder, names in files.untouched_since(time.time() + 9)}


def test_a_file_is_whole_or_absent(backend):
    def write_half():
        with backend.files.writing("a", "fit.nc") as path:
            path.write_bytes(b"half")
            assert "fit.nc" not in backend.files.names("a")
            raise MemoryError

    with pytest.raises(MemoryError):
        write_half()
    with pytest.raises(FileNotFoundError):
        backend.files.path("a", "fit.nc").read_bytes()
    assert backend.files.names("a") == []


def test_removing_a_folder_takes_its_local_copies_and_no_neighbour(backend):
    large = bytes(range(256)) * 50_000  # Sent in several parts.
    for folder in ("a", "ab"):
        backend.files.write(folder, "file", large)
        assert backend.files.path(folder, "file").read_bytes() == large
    backend.files.remove_all("a")
    assert stored(backend.files) == {"ab": ["file"]}
    assert len(list(backend.settings.data_dir.rglob("*file"))) == 1


def test_local_copies_of_a_bucket_are_bounded(s3, tmp_path):
    files = opened(tmp_path, download_bytes=500, **s3.settings()).files
    for folder in "abcd":
        files.write(folder, "file", bytes(100))
        files.path(folder, "file")
    files.trim(used_before=time.time() + 9)
    assert {path.stem for path in tmp_path.rglob("*.file")} == {"c", "d"}
    assert files.path("a", "file").read_bytes() == bytes(100)


def test_a_bucket_that_refuses_or_is_down_is_an_outage_and_not_a_missing_file(s3, tmp_path):
    for fault in ({"s3_secret_key": "wrong"}, {"s3_endpoint": f"http://127.0.0.1:{free_port()}"}):
        files = opened(tmp_path, **s3.settings() | fault).files
        with pytest.raises(OSError, match="bucket"):
            files.path("a", "file")


def test_orphans_are_cleared_but_nothing_new_nor_in_use_nor_a_fit_whose_row_was_lost(backend):
    finish(backend, "done")
    backend.jobs.add(id="waiting", route="fit", queue="long")
    for folder, name in [
        ("done", "stale.nc"),
        ("waiting", "task"),
        ("x", "task"),
        ("lost", "a.nc"),
    ]:
        backend.files.write(folder, name, b"!")
    dataset = backend.datasets.add(b"table", {})
    backend.dataset_files.write("stray", "table", b"!")
    before = stored(backend.files)
    reaper.clear_orphans(backend)
    assert stored(backend.files) == before
    reaper.clear_orphans(backend, spared_seconds=-9)
    assert stored(backend.files) == {"done": ["fit.nc"], "waiting": ["task"], "lost": ["a.nc"]}
    assert stored(backend.dataset_files) == {dataset.folder: ["table"]}


def test_retention_is_off_by_default_and_spares_what_each_owners_names_point_to(backend):
    finish(backend.of("ann"), "anns", "nightly")
    for job, name in [("old", "nightly"), ("newest", "nightly"), ("unnamed", None)]:
        finish(backend, job, name)
    finish(backend, "unconverged", "nightly", converged=False)
    backend.jobs.add(id="waiting", route="fit", queue="long")
    reaper.expire(opened(backend.settings.data_dir))
    assert len(backend.jobs.page(None, None, None, 9)) == 5
    reaper.expire(backend)
    assert [row.id for row in backend.jobs.page(None, None, None, 9)] == ["waiting", "newest"]
    assert stored(backend.files).keys() == {"anns", "newest"}


def test_a_backup_requeues_running_jobs_and_overwrites_nothing(backend, tmp_path):
    finish(backend, "done")
    backend.files.write("running", TASK_FILE, b"task")
    backend.jobs.add(id="running", route="fit", queue="long")
    backend.jobs.claim("running", "long", "w")
    folder = tmp_path / "backup"
    assert back_up(backend, folder) == 2
    with pytest.raises(ConflictError):
        back_up(backend, folder)
    with pytest.raises(ConflictError):
        restore_from(folder, backend)
    restore_from(folder, restored := opened(tmp_path / "restored"))
    assert restored.jobs.get("done") == backend.jobs.get("done")
    assert restored.jobs.get("running").status == "queued"
    assert stored(restored.files) == stored(backend.files)


def test_a_backup_that_lacks_a_file_does_not_pass_for_one(tmp_path):
    finish(backend := opened(tmp_path / "data"), "done")
    backend.files.remove("done", "fit.nc")
    with pytest.raises(DamagedError, match="done"):
        back_up(backend, tmp_path / "backup")
    assert not (tmp_path / "backup").exists()
