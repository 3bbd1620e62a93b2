"""Callbacks, to a receiver on loopback. Hosts that are refused are never sent to."""

import json
import re

import pytest
from pydantic import ValidationError

from bayesd.schemas.errors import InputError
from bayesd.service.callbacks import allowed_url
from bayesd.store.settings import Settings
from tests.support.environment import ROOT
from tests.support.receiver import receiving
from tests.support.servers import assert_problem, eventually, serving

MODEL = ["x ~ Normal(0, 1)"]


def documented():
    """The check of a signature that the manual gives."""
    page, names = (ROOT / "docs" / "api.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(import base64.*?)```", page, re.DOTALL)[1], names)
    return names["is_genuine"]


def test_a_callback_is_signed_and_retried_across_a_restart_and_follows_no_redirect(tmp_path):
    with receiving(307) as receiver:
        host = f"127.0.0.1:{receiver.server_port}"
        settings, fields = (
            {"callback_hosts": host, "preload": False},
            {"callback": f"http://{host}/a?b=1"},
        )
        with serving(tmp_path, **settings) as api:
            secret = api.get("/callbacks/secret").json()["secret"]
            job = api.submit(MODEL, fields=fields).json()["id"]
            eventually(lambda: api.job(job)["callback"]["error"] == "The receiver answered 307.")
        receiver.status = 204
        with serving(tmp_path, **settings) as api:
            eventually(lambda: api.job(job)["callback"]["status"] == "delivered")
            assert receiver.calls.qsize() >= api.job(job)["callback"]["attempts"] >= 2
            while not receiver.calls.empty():
                path, headers, body = receiver.calls.get()
                assert (path, headers["Webhook-Id"]) == ("/a?b=1", job)
                assert json.loads(body)["status"] == "succeeded"
                assert documented()(headers, body, secret)
                assert not documented()(headers, body + b" ", secret)

            api.delete("/callbacks/secret")
            api.post(f"/jobs/{(walk := api.start_walk(fields=fields))}/cancel")
            _, headers, body = receiver.calls.get(timeout=60)
            assert (json.loads(body)["id"], json.loads(body)["status"]) == (walk, "canceled")
            assert documented()(headers, body, api.get("/callbacks/secret").json()["secret"])
            assert not documented()(headers, body, secret)


def test_by_default_no_host_is_allowed(api):
    body = {"model": {"statements": MODEL}, "callback": "https://hooks.invalid/"}
    for route in ("/fit", "/check"):
        assert_problem(api.post(route, json=body), 422, "BAYESD_CALLBACK_HOSTS")


LISTED = Settings(callback_hosts="A.invalid, b.invalid:443")


@pytest.mark.parametrize("url", ["http://a.invalid:81/x", "HTTPS://A.INVALID", "https://b.invalid"])
def test_a_listed_host_is_allowed(url):
    assert allowed_url(url, LISTED).host in ("a.invalid", "b.invalid")


@pytest.mark.parametrize(
    "url",
    [
        "http://b.invalid/",
        "https://b.invalid:444/",
        "https://x.a.invalid/",
        "https://a.invalid.c.invalid/",
        "https://a.invalid@c.invalid/",
        "https://c.invalid\\@a.invalid/",
        "https://c.invalid/#a.invalid",
        "https://a.invalid:99999/",
        "https://a.invalid/\n",
        "https://xn--.invalid/",
        "ftp://a.invalid:21/",
        "a.invalid",
    ],
)
def test_any_other_address_is_a_422(url):
    with pytest.raises(InputError):
        allowed_url(url, LISTED)


@pytest.mark.parametrize("hosts", ["*", "https://a.invalid", "a.invalid/path"])
def test_a_setting_that_names_no_host_is_refused(hosts):
    with pytest.raises(ValidationError, match="hosts such as"):
        Settings(callback_hosts=hosts)
