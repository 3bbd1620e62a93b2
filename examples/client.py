"""What the examples share. They talk to the service at BAYESD_URL, by default a local one."""

import os

import httpx
import numpy as np

api = httpx.Client(base_url=os.environ.get("BAYESD_URL", "http://localhost:8000"), timeout=330)


def _read(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()


def get(path, **options):
    return _read(api.get(path, params={"wait": 300, **options}))


def post(path, **body):
    if "data" in body:
        body["data"] = {name: np.asarray(cells).tolist() for name, cells in body["data"].items()}
    return _read(api.post(path, json=body, params={"wait": 300}))


def fit(statements, data=None, **sampling):
    """The address of the finished job."""
    model = {"statements": statements}
    job = post("/fit", model=model, data=data or {}, sampling={"seed": 1, **sampling})
    assert job["status"] == "succeeded", job["error"]
    return job["links"]["self"]


def estimates(job):
    """By parameter, from a fit that has passed its checks."""
    summary = get(f"{job}/summary")
    assert summary["converged"], summary["warnings"]
    return summary["parameters"]


def warnings(job):
    return {warning["code"] for warning in get(f"{job}/summary")["warnings"]}


def query(job, expression, **body):
    return post(f"{job}/query", expressions={"it": expression}, **body)["results"]["it"]


def compare(jobs, criterion):
    """Ranks a dictionary of jobs, and adds each one's `label`."""
    labels = {job.removeprefix("/jobs/"): label for label, job in jobs.items()}
    ranking = post("/compare", jobs=list(labels), criterion=criterion)
    return [model | {"label": labels[model["job"]]} for model in ranking["models"]]


def agrees(estimate, exact):
    """Whether a posterior mean is an exact value, to within its Monte Carlo error."""
    return abs(estimate["mean"] - exact) < 4.5 * estimate["mcse_mean"]


def recovers(estimate, truth):
    """Whether the value that generated the data is within the posterior's reach."""
    return abs(estimate["mean"] - truth) < 3.5 * estimate["sd"]


def width(estimate):
    return estimate["upper"] - estimate["lower"]
