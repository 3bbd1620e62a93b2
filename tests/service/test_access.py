"""Keys, owners, other sites and the log. Routes come from the description, so none is left out."""

import json
import re

import pytest

from bayesd.store.integrity import checksum
from bayesd.store.keys import Keys
from tests.support.servers import assert_problem, bayesd, eventually, serving

SECRET = "s3cr3t"
FIT = {
    "name": SECRET,
    "model": {"statements": [f"{SECRET} ~ Normal(m, 1)", "m ~ Normal(0, 1)"]},
    "data": {SECRET: [0.424242, 1]},
}
OPEN_ROUTES = {"/", "/health", "/ready"}


def routes(api):
    paths = api.get("/openapi.json").json()["paths"]
    return [(method.upper(), path) for path in paths for method in paths[path]]


def address(path, **values):
    return re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], "trace"), path)


def bearing(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8000"},
        {"Host": "localhost:8000@example"},
        {"Origin": "https://example.org"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    ],
    ids=str,
)
def test_with_no_keys_every_route_refuses_another_site(api, headers):
    for method, path in routes(api):
        assert_problem(api.request(method, address(path), headers=headers), 403)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "127.0.0.1:8000", "[::1]:8000"])
def test_with_no_keys_its_own_pages_are_served(api, host):
    assert api.get("/jobs", headers={"Host": host, "Origin": f"http://{host}"}).is_success


def test_it_will_not_listen_beyond_loopback_without_a_key(tmp_path):
    # A name that is not known to be loopback. Were the check missing, nothing would be exposed.
    run = bayesd("api", "--host", "127.1", "--data-dir", tmp_path)
    assert run.returncode == 1
    assert "bayesd keys add" in run.stderr


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyed")
    ann = bayesd("keys", "add", "ann", "--data-dir", folder / "data").stdout.strip()
    with (
        (folder / "log").open("w") as log,
        serving(folder / "data", log=log, preload=False) as api,
    ):
        keys = Keys(api.backend.engine)
        api.keys = {"ann": ann, "bob": keys.add("bob"), "reader": keys.add("ann", read_only=True)}
        api.ann, api.bob, api.reader = map(bearing, api.keys.values())
        api.log = folder / "log"
        headers = api.ann | {"Idempotency-Key": SECRET}
        api.anns = api.post("/fit?wait=120", json=FIT, headers=headers).json()["id"]
        upload = api.post("/datasets", content=f"{SECRET}\n1\n2\n", headers=api.ann)
        api.dataset = upload.json()["id"]
        yield api


@pytest.mark.parametrize("headers", [{}, bearing("guess"), {"Authorization": "Basic YTpi"}])
def test_every_route_needs_a_key(keyed, headers):
    for method, path in [*routes(keyed), ("GET", "/added-later"), ("POST", "/health")]:
        reply = keyed.request(method, address(path, id=keyed.anns), headers=headers)
        if method == "GET" and path in OPEN_ROUTES:
            assert reply.status_code == 200
        elif not path.startswith("/static/"):
            assert_problem(reply, 401)
            assert reply.headers["www-authenticate"] == "Bearer"


def test_with_a_key_any_host_name_will_do(keyed):
    assert keyed.get("/jobs", headers=keyed.ann | {"Host": "bayesd.example"}).is_success


def test_no_route_shows_or_changes_what_is_another_owners(keyed):
    for method, path in routes(keyed):
        for theirs in (keyed.anns, f"@{SECRET}", keyed.dataset) if "{id}" in path else ():
            reply = keyed.request(method, address(path, id=theirs), headers=keyed.bob, json={})
            assert_problem(reply, 404)
    assert keyed.get("/jobs", headers=keyed.bob).json()["jobs"] == []
    assert keyed.get("/datasets", headers=keyed.bob).json()["datasets"] == []

    headers = keyed.bob | {"Idempotency-Key": SECRET}
    bobs = keyed.post("/fit?wait=60", json=FIT, headers=headers).json()["id"]
    assert bobs != keyed.anns == keyed.get(f"/jobs/@{SECRET}", headers=keyed.ann).json()["id"]
    for path, body in [
        ("/compare", {"jobs": [bobs, keyed.anns]}),
        ("/fit", {"model": FIT["model"], "dataset": keyed.dataset}),
        ("/check", {"model": FIT["model"], "dataset": keyed.dataset}),
        (f"/jobs/{bobs}/predict", {"dataset": keyed.dataset}),
    ]:
        assert_problem(keyed.post(path, json=body, headers=keyed.bob), 404)


def test_each_owner_has_a_secret_of_their_own(keyed):
    replies = (keyed.get("/callbacks/secret", headers=key) for key in (keyed.ann, keyed.bob) * 2)
    assert len({reply.json()["secret"] for reply in replies}) == 2


def test_an_imported_fit_is_the_importers(keyed):
    content = keyed.get(f"/jobs/{keyed.anns}/export", headers=keyed.reader).content
    job = keyed.post("/jobs/import", content=content, headers=keyed.bob).headers["location"]
    assert keyed.get(f"{job}/summary", headers=keyed.bob).is_success
    assert_problem(keyed.get(job, headers=keyed.ann), 404)


def test_a_read_only_key_asks_anything_and_changes_nothing(keyed):
    refused = {
        (method, path)
        for method, path in routes(keyed)
        if keyed.request(method, address(path), headers=keyed.reader).status_code == 403
    }
    starting = ["/fit", "/datasets", "/jobs/import", "/jobs/{id}/update", "/jobs/{id}/cancel"]
    deleting = ["/jobs/{id}", "/datasets/{id}", "/callbacks/secret"]
    refused.remove(("GET", "/callbacks/secret"))
    assert refused == {("POST", path) for path in starting} | {("DELETE", p) for p in deleting}
    question = {"expressions": {"positive": "m > 0"}}
    assert keyed.post(f"/jobs/{keyed.anns}/query", json=question, headers=keyed.reader).is_success


def test_a_revoked_key_stops_working(keyed):
    headers = bearing(keyed.backend.keys.add("cy"))
    assert keyed.get("/jobs", headers=headers).is_success
    listed = bayesd("keys", "list", "--data-dir", keyed.data_dir).stdout.splitlines()
    bayesd("keys", "revoke", listed[-1].split()[0], "--data-dir", keyed.data_dir)
    eventually(lambda: keyed.get("/jobs", headers=headers).status_code == 401)


def test_neither_a_fault_nor_the_log_nor_the_disk_gives_anything_away(keyed):
    job = keyed.post("/fit?wait=60", json=FIT, headers=keyed.ann).json()["id"]
    (file,) = (keyed.data_dir / "jobs" / job).iterdir()
    file.write_text(SECRET)
    with keyed.backend.engine.connect() as connection:  # So that it is opened, and raises.
        change = "UPDATE jobs SET file_bytes = ?, file_checksum = ? WHERE id = ?"
        connection.exec_driver_sql(change, (file.stat().st_size, checksum(file), job))
    keyed.post("/fit", json=FIT | {"model": {"statements": [SECRET]}}, headers=keyed.ann)
    reply = keyed.get(f"/jobs/@{SECRET}/summary?vars={SECRET}", headers=keyed.ann)
    assert reply.status_code >= 500
    assert str(keyed.data_dir) not in reply.text and "Traceback" not in reply.text

    request = reply.headers["x-request-id"]
    eventually(lambda: keyed.log.read_text().count(request) == 2)
    lines = [json.loads(line) for line in keyed.log.read_text().splitlines()]
    fault, answer = (line for line in lines if line.get("request") == request)
    assert fault["exception"][0]["stack"]
    assert (answer["job"], answer["route"]) == (job, "/jobs/{id}/summary")
    assert any(line.get("job") == job and line.get("outcome") == "succeeded" for line in lines)
    assert SECRET not in keyed.log.read_text() and "0.424242" not in keyed.log.read_text()
    files = [path for path in keyed.log.parent.rglob("*") if path.is_file()]
    for key in keyed.keys.values():
        assert not any(key.encode() in path.read_bytes() for path in files)
