"""The service under a prefix of Debian's nginx, and used by the pages of other origins."""

import re
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect
from pydantic import ValidationError

from bayesd.schemas.fit import EXAMPLE
from bayesd.store.settings import Settings
from tests.support.environment import ROOT, program
from tests.support.servers import Client, assert_problem, eventually, free_port, running, serving

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c;
    uwsgi_temp_path d; scgi_temp_path e;
    server { listen 127.0.0.1:%d; %s }
    server {
        listen 127.0.0.1:%d; listen 127.0.0.1:%d;
        default_type text/html; return 200 "<title>Another site</title>";
    }
}
"""
FETCH = """async ([address, options]) => {
  try {
    const reply = await fetch(address, options);
    const location = reply.headers.get("Location");
    return {status: reply.status, location, text: await reply.text()};
  } catch { return null; }
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """nginx is set up as the manual says. It also serves two sites, of which one is allowed."""
    nginx, folder = program("nginx"), tmp_path_factory.mktemp("proxy")
    ports = [free_port() for _ in range(3)]
    proxy, friend, stranger = (f"http://127.0.0.1:{port}" for port in ports)
    settings = {"root_path": "/stats/", "allowed_origins": f"{friend}/", "preload": False}
    with serving(folder / "data", **settings) as api:
        manual = (ROOT / "docs" / "operations.md").read_text("utf-8")
        location = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
        location = location.replace(":8000", f":{api.base_url.port}")
        (folder / "nginx.conf").write_text(CONFIGURATION % (ports[0], location, *ports[1:]))
        with (
            running([nginx, "-p", folder, "-e", "stderr", "-c", "nginx.conf"]),
            Client(ports[0], None) as client,
        ):
            eventually(lambda: client.answers("/stats/ready"))
            yield SimpleNamespace(
                api=api, client=client, root=f"{proxy}/stats", friend=friend, stranger=stranger
            )


def test_every_address_in_a_reply_leads_through_the_proxy(site):
    client = site.client
    replies = [client.post("/stats/fit?wait=60", json=EXAMPLE | {"name": "a/b"}) for _ in "12"]
    links = replies[-1].json()["links"]
    plots = client.get(f"{links['self']}/plots").json()["plots"]
    assert plots["trace"]["address"] == f"{links['self']}/plots/trace"
    for address in (
        replies[-1].headers["location"],
        *(links[name] for name in ("summary", "events", "export")),
        client.get("/stats/jobs?limit=1").json()["next"],
        client.post("/stats/datasets", content="x\n1\n").headers["location"],
        "/stats/jobs/@a%2Fb",
    ):
        assert client.get(address).status_code == 200, address
    assert client.get("/stats/jobs/").headers["location"] == f"{site.root}/jobs"
    assert site.api.get("/jobs/@a%2Fb").json()["links"] == links  # As a proxy that strips asks.


def test_the_page_and_the_reference_work_under_the_prefix(site, browser):
    with browser.new_context() as context:
        page, replies = context.new_page(), []
        page.on("response", lambda reply: replies.append((reply.status, reply.url)))
        page.goto(site.root)
        table = b"y,x\n1,1\n2.2,2\n2.9,3\n4.2,4\n5,5\n"
        page.set_input_files("#file", {"name": "a.csv", "mimeType": "", "buffer": table})
        expect(page.get_by_text("a.csv: 5 rows")).to_be_visible(timeout=60_000)
        page.get_by_role("link", name="API reference").click()
        page.get_by_text("/health", exact=True).click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"{site.root}/health"):
            page.get_by_role("button", name="Execute").click()
    sent = [(status, url) for status, url in replies if url.startswith("http")]
    assert all(status < 400 and url.startswith(site.root) for status, url in sent), sent


def fetched(browser, origin, address, **options):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(origin)
        return page.evaluate(FETCH, [address, options])


def test_only_the_pages_of_an_allowed_origin_use_the_service(site, browser):
    body = httpx.Request("POST", site.root, json=EXAMPLE | {"name": "page"}).content.decode()
    headers = {"Content-Type": "application/json", "Idempotency-Key": "page"}
    post = {"address": f"{site.root}/fit", "method": "POST", "body": body}
    assert fetched(browser, site.stranger, **post, headers=headers) is None
    assert fetched(browser, site.stranger, **post) is None  # A browser sends this one unasked.
    assert site.api.get("/jobs?name=page").json()["jobs"] == []
    reply = fetched(browser, site.friend, **post, headers=headers)
    assert (reply["status"], reply["location"][:12]) == (202, "/stats/jobs/")
    assert "no job" in fetched(browser, site.friend, f"{site.root}/jobs/absent")["text"]


def test_keys_guard_the_same_routes_under_the_prefix(site, browser):
    """It comes last, since a service never again does without keys."""
    key = {"Authorization": f"Bearer {site.api.backend.keys.add('ann', read_only=True)}"}
    eventually(lambda: site.client.get("/stats/jobs").status_code == 401)
    for path in ("/", "/health", "/docs", "/static/page.js"):
        assert site.client.get(f"/stats{path}").status_code == 200
    assert_problem(site.client.get("/stats/callbacks/secret", headers=key), 403)
    assert site.client.post("/stats/check", json=EXAMPLE, headers=key).status_code == 200
    assert fetched(browser, site.friend, f"{site.root}/jobs")["status"] == 401
    assert fetched(browser, site.friend, f"{site.root}/jobs", headers=key)["status"] == 200
    assert fetched(browser, site.stranger, f"{site.root}/jobs", headers=key) is None


def test_origins_are_spelt_as_browsers_send_them():
    origins = Settings(
        allowed_origins="HTTPS://A.invalid:443/, http://b.invalid:8080"
    ).allowed_origins
    assert origins == ("https://a.invalid", "http://b.invalid:8080")
    for setting in (
        {"allowed_origins": "a.invalid"},
        {"allowed_origins": "null"},
        {"root_path": "//a"},
    ):
        with pytest.raises(ValidationError):
            Settings(**setting)
