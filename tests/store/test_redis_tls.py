"""`rediss://` verifies the server's certificate and host name, in every client."""

import ssl
import subprocess
from contextlib import contextmanager

import pytest
import redis
from pydantic import ValidationError

from bayesd.store.jobs import NO_ROW
from bayesd.store.queue import broker_fault, celery_app, publish
from bayesd.store.redis_notices import RedisNotices
from bayesd.store.settings import Settings
from tests.support.environment import program
from tests.support.servers import (
    BAYESD,
    Client,
    assert_problem,
    eventually,
    free_port,
    running,
    serving,
    variables,
)
from tests.support.storage import Redis

PASSWORD = "open-sesame"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """A folder with a private authority's certificate, and those of servers."""
    folder = tmp_path_factory.mktemp("certificates") / "a folder"
    folder.mkdir()

    def make(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        command = [program("openssl"), "req", "-x509", *key, *files, *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    make("ca", "-addext", "keyUsage=critical,keyCertSign")
    make("right", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    make("misnamed", *signed, "-addext", "subjectAltName=DNS:other.invalid")
    make("self-signed", "-addext", "subjectAltName=IP:127.0.0.1")
    return folder


class TlsRedis(Redis):
    """Its plain port serves only the test's own questions."""

    def __init__(self, certificates, name):
        self.certificate, self.tls_port = certificates / name, free_port()

    def command(self):
        options = {
            "tls-port": self.tls_port,
            "tls-cert-file": f"{self.certificate}.pem",
            "tls-key-file": f"{self.certificate}.key",
            "tls-auth-clients": "no",
        }
        listed = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        return [
            *super().command(),
            *listed,
            "--user",
            "app",
            "on",
            f">{PASSWORD}",
            "+@all",
            "~*",
            "&*",
        ]

    def url(self, *, trusting=True, password=PASSWORD):
        query = f"?ssl_ca_certs={self.certificate.with_name('ca.pem')}" if trusting else ""
        return f"rediss://app:{password}@127.0.0.1:{self.tls_port}/0{query}"

    @contextmanager
    def counting_logins(self):
        """Gives a function that counts the commands which have carried a password."""
        with redis.Redis("127.0.0.1", self.port) as client:
            client.config_resetstat()

            def logins():
                commands = client.info("commandstats")
                return sum(
                    commands.get(f"cmdstat_{c}", {}).get("calls", 0) for c in ("auth", "hello")
                )

            yield logins


WRONG = [
    ("self-signed", False, "self-signed"),
    ("self-signed", True, "self-signed"),
    ("right", False, "issuer"),
    ("misnamed", True, "mismatch"),
]


@pytest.mark.parametrize(("name", "trusting", "cause"), WRONG)
def test_a_wrong_certificate_never_gets_the_password(certificates, caplog, name, trusting, cause):
    with TlsRedis(certificates, name) as server, server.counting_logins() as logins:
        settings = Settings(broker_url=server.url(trusting=trusting))
        broker, notices = celery_app(settings), RedisNotices(settings.broker_url)
        assert cause in broker_fault(broker)
        assert not publish(broker, [NO_ROW])
        assert cause in caplog.text
        notices.announce(1)
        assert notices.receive(0) == []
        assert logins() == 0
        # The count does show a client that verifies nothing.
        redis.Redis.from_url(server.url(), ssl_cert_reqs=ssl.CERT_NONE).ping()
        assert logins() > 0


def test_a_service_names_the_wrong_certificate_and_keeps_its_password(certificates, tmp_path):
    with TlsRedis(certificates, "misnamed") as server, server.counting_logins() as logins:
        port, log = free_port(), tmp_path / "log"
        command = [BAYESD, "serve", "--port", str(port), "--data-dir", str(tmp_path / "data")]
        environment = variables({"broker_url": server.url(), "preload": False})
        with (
            log.open("w") as lines,
            running(command, environment, stderr=lines),
            Client(port, tmp_path) as client,
        ):
            eventually(lambda: client.answers("/health"), 180)
            assert_problem(client.get("/ready"), 503, "certificate", "mismatch", "ssl_ca_certs")
            eventually(lambda: "consumer: Cannot connect" in log.read_text(), 180)
        assert logins() == 0
        assert '"error","message":"The broker\'s certificate' in log.read_text()
        assert PASSWORD not in log.read_text()


def test_a_service_runs_on_a_server_of_a_private_authority(certificates, tmp_path):
    with (
        TlsRedis(certificates, "right") as server,
        serving(tmp_path, broker_url=server.url(), preload=False) as client,
    ):
        client.fit(["x ~ Normal(0, 1)"])
        notices = client.backend.notices
        eventually(lambda: notices.announce(-7) or -7 in notices.receive(0.05))
        assert "password" in broker_fault(
            celery_app(Settings(broker_url=server.url(password="no")))
        )


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("rediss://h?ssl_cert_reqs=none", "always verified"),
        ("rediss://h?ssl_cert_reqs=CERT_OPTIONAL", "always verified"),
        ("rediss://h?ssl_check_hostname=False", "always verified"),
        ("rediss://h?ssl_ca_certs=absent.pem", "no file"),
        ("rediss://h/0;rediss://other/0", "one address"),
        ("redis://h?ssl_cert_reqs=required", "rediss://"),
    ],
)
def test_an_address_that_would_not_verify_is_refused(url, words):
    with pytest.raises(ValidationError, match=words):
        Settings(broker_url=url)


def test_either_spelling_of_verification_is_taken():
    spellings = ("", "?ssl_cert_reqs=required", "?ssl_cert_reqs=CERT_REQUIRED")
    assert len({Settings(broker_url=f"rediss://h/0{query}").broker_url for query in spellings}) == 1
