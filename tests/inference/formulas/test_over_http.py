"""A formula's job, and what the result routes make of it."""

import numpy as np
import pytest

from tests.support.fitting import plain
from tests.support.servers import assert_problem

_rng = np.random.default_rng(2)
x, g = _rng.normal(50, 10, 120), np.arange(120) % 12
dose = _rng.choice(["low", "high"], 120)
u = _rng.normal(size=(12, 2)) * [3, 2]
y = 0.2 * x + u[g, 0] + (1 + u[g, 1]) * (dose == "low") + _rng.normal(size=120)
DATA = {"y": y, "x": x, "g": g, "dose": dose, "cured": np.where(y > 10, "yes", "no")}


@pytest.fixture(scope="module")
def job(api):
    return api.fit({"formula": "y ~ poly(x, 2) + dose + (dose|g)"}, DATA)


def predict(api, job, **data):
    return api.post(f"{job}/predict", json={"data": plain(data)})


def test_the_summary_lists_correlated_effects_once(api, job):
    names = api.get(f"{job}/summary").json()["parameters"]
    assert {"1|g[3]", "dose|g[3,low]", "g_corr[1,dose[low]]"} <= set(names)
    assert not any(name.startswith("g_effects") for name in names)
    chosen = api.get(f"{job}/summary", params={"vars": ["dose|g_sigma", "poly(x, 2)"]})
    assert len(chosen.json()["parameters"]) == 3


def test_rows_are_predicted_alike_alone_and_together_and_new_groups_wider(api, job):
    rows = {"x": [45, 45, 70], "dose": ["low", "low", "high"], "g": [3, 99, 3]}
    known, new, _ = predict(api, job, **rows).json()["predictions"]["y"]
    [alone] = predict(api, job, x=[45], dose=["low"], g=[3]).json()["predictions"]["y"]
    assert alone["expected"] == pytest.approx(known["expected"])
    assert "new_level" in new["flags"] and new["expected"]["sd"] > 3 * known["expected"]["sd"]
    assert_problem(predict(api, job, x=[45], dose=["mid"], g=[3]), 422, "'mid'")


def test_an_update_adds_groups_to_the_same_model(api, job):
    rows = {"y": [9, 12], "x": [40, 95], "dose": ["low", "high"], "g": [99, 99]}
    updated = api.post(f"{job}/update", json={"data": rows}, params={"wait": 300}).json()
    assert updated["statements"][:2] == api.get(job).json()["statements"][:2]
    assert "1|g[99]" in api.get(f"{updated['links']['self']}/summary").json()["parameters"]
    unseen = api.post(f"{job}/update", json={"data": rows | {"dose": ["low", "mid"]}})
    assert_problem(unseen, 422, "'mid'")


def test_a_text_response_is_explained_predicted_and_compared(api):
    jobs = [api.fit({"formula": f"cured ~ {t}", "family": "bernoulli"}, DATA) for t in ("1", "x")]
    assert api.get(jobs[1]).json()["responses"]["cured"]["success"] == "yes"
    assert predict(api, jobs[1], x=[90]).json()["labels"] == {"cured": ["no", "yes"]}
    ids = [address.rpartition("/")[2] for address in jobs]
    assert api.post("/compare", json={"jobs": ids}).json()["models"][0]["job"] == ids[1]
