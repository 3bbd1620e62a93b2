"""Whose credentials a bucket is asked with. One loopback server plays S3 and the platform."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import ValidationError

from bayesd.store.bucket import Bucket
from bayesd.store.settings import Settings

ROLES = "/latest/meta-data/iam/security-credentials/"


def issued(name):
    secrets = {"SecretAccessKey": "secret", "Token": f"{name}-token"}
    return json.dumps({"AccessKeyId": name, "Expiration": "2999-01-01T00:00:00Z", **secrets})


class Platform(BaseHTTPRequestHandler):
    def do_GET(self):
        answers = {
            "/latest/api/token": "session",
            ROLES: "role",
            f"{ROLES}role": issued("instance"),
            "/pod": issued("pod") if self.headers["Authorization"] == "pod-secret" else "",
        }
        if self.path not in answers:
            key, region = re.search(r"=(\w+)/\d+/([\w-]+)/", self.headers["Authorization"]).groups()
            token = self.headers["X-Amz-Security-Token"]
            self.server.signed.append((self.path.split("/")[1], key, token, region))
        body = answers.get(self.path, "content").encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Last-Modified", "Fri, 01 Jan 2027 00:00:00 GMT")
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def ask(monkeypatch, tmp_path):
    """Gives the endpoint, key, token and region of a request. `{}` is the server's address."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Platform)
    server.signed, address = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    # The last place that the client looks, so that no case can reach a real metadata service.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", address)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"{address}/platform")

    def ask(variables, **settings):
        for name, value in variables.items():
            monkeypatch.setenv(f"AWS_{name}", value.format(address))
        settings = {name: value.format(address) for name, value in settings.items()}
        bucket = Bucket(Settings(data_dir=tmp_path, files_url="s3://b", **settings), "jobs")
        assert bucket.path("a", "file").read_text() == "content"
        [request] = server.signed
        return request

    yield ask
    server.shutdown()
    server.server_close()


AMBIENT = {
    "ACCESS_KEY_ID": "ambient",
    "SECRET_ACCESS_KEY": "secret",
    "SESSION_TOKEN": "ambient-token",
    "REGION": "eu-north-1",
}


def test_own_keys_go_to_their_own_endpoint_with_nothing_of_the_platform(ask):
    own = {"s3_access_key": "own", "s3_secret_key": "secret", "s3_endpoint": "{}/own"}
    assert ask(AMBIENT | {"TOKEN": "other-token"}, **own) == ("own", "own", None, "us-east-1")


def test_without_keys_the_variables_are_used(ask):
    assert ask(AMBIENT) == ("platform", "ambient", "ambient-token", "eu-north-1")


def test_without_variables_the_role_of_the_pod_is_used(ask, tmp_path):
    (token := tmp_path / "token").write_text("pod-secret")
    pod = {
        "CONTAINER_CREDENTIALS_FULL_URI": "{}/pod",
        "CONTAINER_AUTHORIZATION_TOKEN_FILE": str(token),
    }
    assert ask(pod) == ("platform", "pod", "pod-token", "us-east-1")


def test_last_comes_the_role_of_the_instance_and_settings_still_say_where(ask):
    request = ask({"REGION": "eu-north-1"}, s3_endpoint="{}/own", s3_region="eu-west-1")
    assert request == ("own", "instance", "instance-token", "eu-west-1")


@pytest.mark.parametrize("half", ["s3_access_key", "s3_secret_key"])
def test_half_a_pair_of_keys_is_refused(half):
    with pytest.raises(ValidationError, match="or neither"):
        Settings(files_url="s3://b", **{half: "key"})
