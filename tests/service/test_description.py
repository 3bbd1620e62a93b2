"""What the service says of itself."""

import re
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import eventually


def test_it_is_alive_and_ready(api):
    assert api.get("/health").json() == api.get("/ready").json() == {"status": "ok"}


def test_the_docs_page_loads_nothing_from_elsewhere(api):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert len(addresses) >= 2
    for address in addresses:
        assert re.match(r"/\w", address)
        assert api.get(address).status_code == 200


def test_every_request_and_reply_is_typed(api):
    description = api.get("/openapi.json")
    known = description.json()["components"]["schemas"]
    assert set(re.findall(r'#/components/schemas/([^"]+)', description.text)) <= known.keys()
    for path, operations in description.json()["paths"].items():
        for operation in operations.values():
            replies = operation["responses"]
            assert "application/problem+json" in replies["4XX"]["content"], path
            for body in (*replies.values(), operation.get("requestBody", {})):
                if (content := body.get("content", {}).get("application/json")) is not None:
                    assert content.get("schema"), path


def test_the_example_request_runs(api):
    schemas = api.get("/openapi.json").json()["components"]["schemas"]
    for example in schemas["FitRequest"]["examples"]:
        job = api.post("/fit?wait=300", json=example).json()
        assert (job["status"], job["converged"]) == ("succeeded", True)


def samples(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return Counter(
        {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}
    )


def test_the_metrics_count_the_queue_and_each_ending_once_even_of_a_deleted_job(api):
    eventually(lambda: not api.backend.jobs.count_unfinished())
    before = samples(api)
    jobs = [*api.fill_long_queue(), api.start_walk(), api.start_walk()]
    assert samples(api)["bayesd_queue_depth", "long"] == 2
    for job in (*jobs[::-1], api.fit(["x ~ Normal(0, 1)"]).rpartition("/")[2]):
        api.delete(f"/jobs/{job}")
    change = samples(api) - before
    assert change["bayesd_jobs_total", "canceled", "fit"] == len(jobs)
    assert change["bayesd_jobs_total", "fit", "succeeded"] == 1
    assert change["bayesd_job_wait_seconds_count", "quick"] == 1
    assert change["bayesd_requests_total", "/jobs/{id}", "204", "DELETE"] == len(jobs) + 1
