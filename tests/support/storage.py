"""Real Redis, PostgreSQL and S3 servers on loopback, which can be killed and started again."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import redis

from bayesd.store.bucket import Bucket
from bayesd.store.settings import Settings
from tests.support.environment import program, require
from tests.support.servers import eventually, family_of, free_port, living


class Server:
    user = None

    def __enter__(self):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="bayesd-server-"))
        self.process = None
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command(), cwd=self.folder, user=self.user, **quiet)
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, f"{type(self).__name__} did not start"
        with suppress(OSError, httpx.TransportError, psycopg.OperationalError, redis.RedisError):
            self.ask()
            return True
        return False

    def kill(self):
        if self.process and self.process.poll() is None:
            for process in (family := family_of(self.process)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            eventually(lambda: not living(family))


class Redis(Server):
    def command(self):
        return [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]

    def ask(self):
        with redis.Redis("127.0.0.1", self.port, retry=None) as client:
            client.ping()

    def settings(self):
        return {"broker_url": f"redis://127.0.0.1:{self.port}/0"}


class PostgreSQL(Server):
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.

    def prepare(self):
        found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
        require(any(found), "postgresql")
        self.initdb = Path(next(filter(None, found))).resolve()
        if self.user:
            shutil.chown(self.folder, self.user)
        options = ["--username=bayesd", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        command = [self.initdb, *options, "--locale=C", "."]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def command(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [self.initdb.with_name("postgres"), "-D", self.folder, *address]

    def _url(self, database):
        return f"postgresql://bayesd@127.0.0.1:{self.port}/{database}"

    def ask(self):
        psycopg.connect(self._url("postgres")).close()

    def settings(self):
        """Those of a new, empty database."""
        name = f"d{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return {"database_url": self._url(name)}


class PgBouncer(Server):
    """In transaction mode, with so few sessions that its clients must share them."""

    user = PostgreSQL.user

    def __init__(self, postgresql, sessions=2):
        self.postgresql, self.sessions = postgresql, sessions

    def prepare(self):
        self.folder.chmod(0o755)
        (self.folder / "users").write_text('"bayesd" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgresql.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\n"
            f"pool_mode = transaction\ndefault_pool_size = {self.sessions}\n"
        )

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]

    def ask(self):
        psycopg.connect(f"postgresql://bayesd@127.0.0.1:{self.port}/postgres").close()

    def settings(self):
        """Those of a new, empty database."""
        url = self.postgresql.settings()["database_url"]
        return {"database_url": url.replace(f":{self.postgresql.port}/", f":{self.port}/")}


class S3(Server):
    def prepare(self):
        parts = [
            f"{part}.port{rpc}" for part in ("master", "volume", "filer") for rpc in ("", ".grpc")
        ]
        self.ports = {name: free_port() for name in (*parts, "s3.port.grpc")}
        credentials = [{"accessKey": "access", "secretKey": "secret"}]
        identity = {"name": "bayesd", "credentials": credentials, "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def command(self):
        options = self.ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self.folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 100,
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
        }
        return [program("weed"), "server", *(f"-{name}={value}" for name, value in options.items())]

    def ask(self):
        filer = f"http://127.0.0.1:{self.ports['filer.port']}"
        httpx.post(f"{filer}/buckets/bayesd/", trust_env=False)  # A bucket is a folder there.
        httpx.get(self.settings()["s3_endpoint"], trust_env=False)
        Bucket(Settings(data_dir=self.folder, **self.settings()), "probe").write("a", "b", b"c")

    def settings(self):
        """Those of a new, empty prefix."""
        return {
            "files_url": f"s3://bayesd/{uuid.uuid4().hex}",
            "s3_endpoint": f"http://127.0.0.1:{self.port}",
            "s3_access_key": "access",
            "s3_secret_key": "secret",
        }


@contextmanager
def redis_and_postgresql():
    """Runs both, and gives the settings that point a service at them."""
    with Redis() as broker, PostgreSQL() as database:
        yield broker.settings() | database.settings()
