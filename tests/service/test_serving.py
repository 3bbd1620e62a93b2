"""A large fit is read only as far as a request needs."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from bayesd.inference.fit import Fit
from bayesd.service.context import Cache
from bayesd.store import netcdf
from bayesd.store.settings import Settings
from tests.support.asking import ask, fit_from
from tests.support.servers import assert_problem

MODEL = ["y ~ Normal(a + u[g], 1)", "a ~ Normal(0, 1)", "u[g] ~ Normal(0, s)", "s ~ HalfNormal(1)"]
GROUPS = 300
DATA = {"y": np.sin(np.arange(GROUPS)), "g": [f"g{place}" for place in range(GROUPS)]}


def test_a_mapped_fit_gives_the_same_answers_and_holds_none_of_its_draws(tmp_path):
    rng = np.random.default_rng(0)
    draws = {"a": rng.random(4000), "u": rng.random((4000, GROUPS)), "s": rng.random(4000)}
    fit = fit_from(MODEL, DATA, draws)
    netcdf.write(fit.to_archive(), path := tmp_path / "fit.nc")
    rows = [{"g": ["g7"]}, {"g": ["new"]}, {"g": ["g299", "g0"]}]
    expected = [ask(fit, "predict", data=data) for data in rows]
    tracemalloc.start()
    try:
        mapped = Fit.from_archive(netcdf.read(path, mapped=True))
        assert [ask(mapped, "predict", data=data) for data in rows] == expected
        assert tracemalloc.get_traced_memory()[1] < fit.nbytes / 4
    finally:
        tracemalloc.stop()
    assert mapped.nbytes < Settings().cache_bytes / 50
    assert ask(mapped, "summary") == ask(fit, "summary")
    assert [each.rss for each in psutil.Process().memory_maps() if each.path == str(path)] == [0]


def test_the_api_maps_a_large_fit_after_verifying_it_and_lets_go_of_a_deleted_one(api):
    job = api.fit([*MODEL[:2], "u[g] ~ Normal(0, 1)"], DATA)
    [path] = (api.data_dir / job[1:]).iterdir()
    process, sound, body = api.http_process(), path.read_bytes(), {"data": {"g": ["g1"]}}
    path.write_bytes(sound[:-9] + bytes([sound[-9] ^ 1]) + sound[-8:])
    assert_problem(api.post(f"{job}/predict", json=body), 410)
    assert_problem(api.get(f"{job}/export"), 410)
    path.write_bytes(sound)
    api.post(f"{job}/predict", json=body).raise_for_status()
    assert [each.rss for each in process.memory_maps() if path.name in each.path] == [0]
    api.delete(job)
    assert not any(path.name in each.path for each in process.memory_maps())


def test_requests_that_come_together_open_a_fit_once():
    cache, together, opened = Cache(10, len), threading.Barrier(4), []

    def compute():
        opened.append(threading.Event().wait(0.1))
        return "fit"

    def get(_):
        together.wait()
        return cache.get("job", compute)

    with pytest.raises(ZeroDivisionError):
        cache.get("job", lambda: 1 / 0)
    with ThreadPoolExecutor(4) as pool:
        assert (list(pool.map(get, range(4))), len(opened)) == (["fit"] * 4, 1)
