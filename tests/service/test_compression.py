"""Gzip in both directions."""

import gzip
import json

import pytest

from bayesd.schemas.fit import EXAMPLE
from tests.support.servers import assert_problem

GZIP = {"Content-Encoding": "gzip"}
BODY = json.dumps(EXAMPLE).encode()


def test_a_packed_request_is_the_same_request_and_replies_are_packed_if_accepted(api):
    key = {"Idempotency-Key": "packed"}
    job = api.post("/fit?wait=60", content=gzip.compress(BODY), headers=GZIP | key).json()
    assert api.post("/fit", content=BODY, headers=key).json()["id"] == job["id"]
    packed = api.get(job["links"]["draws"], headers={"Accept-Encoding": "gzip"})
    plain = api.get(job["links"]["draws"], headers={"Accept-Encoding": "identity"})
    assert packed.content == plain.content
    assert packed.num_bytes_downloaded < 0.6 * plain.num_bytes_downloaded
    assert "content-encoding" not in api.get(job["links"]["events"]).headers


def test_a_large_packed_table_is_the_same_dataset(api):
    table = b"x\n" + b"".join(b"%d\n" % row for row in range(100_000))
    packed = api.post("/datasets", content=gzip.compress(table, 1), headers=GZIP).json()
    assert packed == api.post("/datasets", content=table).json()
    api.delete(f"/datasets/{packed['id']}")


@pytest.mark.parametrize(
    "body", [BODY, gzip.compress(BODY)[:-5], gzip.compress(BODY) + b"more"], ids=len
)
def test_what_is_not_whole_gzip_is_refused(api, body):
    assert_problem(api.post("/fit", content=body, headers=GZIP), 422, "gzip")


def test_another_coding_is_refused(api):
    assert_problem(api.post("/fit", content=BODY, headers={"Content-Encoding": "br"}), 415, "gzip")


def test_the_limit_holds_once_unpacked(api):
    body = gzip.compress(bytes(2**20)) * 1000
    assert_problem(api.post("/fit", content=body, headers=GZIP), 413, "BAYESD_MAX_BODY_BYTES")
