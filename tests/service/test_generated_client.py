"""The OpenAPI description, as other programs read it."""

import json
import re
import sys
from importlib import import_module

import pytest
from openapi_spec_validator import validate

from tests.support.environment import uv

# In an environment of its own, as it asks for an older httpx than ours.
GENERATOR = "openapi-python-client==0.29.1"
FILES = ("application/x-netcdf", "image/png")
LINE = {"x": [*range(12)], "y": [1.1, 2.9, 5.2, 6.8, 9.1, 11, 12.9, 15, 17.2, 18.8, 21.1, 23]}


def test_the_description_is_valid_and_its_operations_have_plain_names(api):
    validate(description := api.get("/openapi.json").json())
    names = [
        each["operationId"] for path in description["paths"].values() for each in path.values()
    ]
    assert {"fit", "get_job", "summary", "predict", "bayes_factor", "compare"} <= set(names)
    assert all(re.fullmatch(r"[a-z]+(_[a-z]+){0,2}", name) for name in names)


@pytest.fixture(scope="module")
def call(api, tmp_path_factory):
    """Calls an operation of a generated client. A body is given as its model's name and JSON."""
    folder = tmp_path_factory.mktemp("generated")
    (folder / "openapi.json").write_bytes(api.get("/openapi.json").content)
    files = dict.fromkeys(FILES, "application/octet-stream")
    (folder / "how.json").write_text(
        json.dumps({"content_type_overrides": files, "post_hooks": []})
    )
    uv(
        *("tool", "run", "--python", sys.executable, GENERATOR, "generate", "--fail-on-warning"),
        *("--path", folder / "openapi.json", "--config", folder / "how.json"),
        *("--meta", "none", "--output-path", folder / "generated"),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        models, package = import_module("generated.models"), import_module("generated")
    options = {"raise_on_unexpected_status": True, "httpx_args": {"trust_env": False}}
    with package.Client(str(api.base_url), timeout=120, **options) as client:

        def call(operation, *path, **given):
            return import_module(f"generated.api.{operation}").sync(*path, client=client, **given)

        call.models = models
        yield call


def fit(call, model, data):
    body = call.models.FitRequest.from_dict({"model": model, "data": data, "sampling": {"seed": 1}})
    job = call("jobs.fit", body=body, wait=100)
    assert job.converged
    return job.id, body


def test_a_generated_client_reads_predictions_and_checks(call):
    job, request = fit(call, {"formula": "y ~ x"}, LINE)
    body = call.models.PredictRequest.from_dict({"data": {"x": [5]}})
    [row] = call("results.predict", job, body=body).predictions["y"]
    assert row.expected.mean == pytest.approx(11, abs=0.1)
    assert call("results.ppc", job).observed["y"] == LINE["y"]
    checked = call("workflow.check", body=request)
    assert checked.prior["x"].lower < 2 < checked.prior["x"].upper
    assert call("results.summary", job).parameters["x"].mean == pytest.approx(2, abs=0.05)
    assert call("results.netcdf", job).payload.read(4) == b"\x89HDF"


def test_it_reads_a_response_that_is_a_vector(call):
    statements = ["counts ~ Multinomial(10, p)", "p ~ Dirichlet([1, 1, 1])"]
    job, _ = fit(call, {"statements": statements}, {"counts": (seen := [[5, 3, 2], [6, 3, 1]])})
    [row] = call(
        "results.predict", job, body=call.models.PredictRequest.from_dict({"data": {}})
    ).predictions["counts"]
    assert row.expected.mean == pytest.approx([120 / 23, 70 / 23, 40 / 23], abs=0.1)
    assert call("results.ppc", job).observed["counts"] == seen


def test_the_defaults_that_it_sends_change_nothing(call):
    line, flat = (fit(call, {"formula": formula}, LINE)[0] for formula in ("y ~ x", "y ~ 1"))
    ranked = call("workflow.compare", body=call.models.CompareRequest(jobs=[flat, line]))
    assert ranked.models[0].job == line
    assert call.models.Sampling(seed=2).to_dict() == {"seed": 2}
