"""What an operator can set, by `BAYESD_*` variables."""

import ipaddress
import os
import re
import sys
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlencode

import joblib
from pydantic import BeforeValidator, Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from bayesd.schemas.limits import Limits

# kombu verifies nothing unless it is told to. It and redis-py both read these from the address.
_VERIFYING = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_HOST = r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?"


def _parted(value: object) -> object:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else value


_Listed = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_parted)]


@lru_cache(16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="BAYESD_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    published_on_loopback: bool = Field(
        False, description="Only this machine can reach `host`, as in a container."
    )
    root_path: str = Field("", description="The prefix under which a proxy shows the service.")
    allowed_origins: _Listed = Field((), description="Other sites whose pages may use the service.")
    callback_hosts: _Listed = Field((), description="Where callbacks may be sent.")
    data_dir: Path = Path("bayesd-data")
    broker_url: str | None = Field(
        None, pattern="^rediss?://", description="Redis; by default a file in the data folder."
    )
    database_url: str | None = Field(
        None, pattern="^postgres(ql)?://", description="By default a file in the data folder."
    )
    s3_access_key: SecretStr | None = None
    s3_secret_key: SecretStr | None = None
    s3_endpoint: str | None = Field(None, pattern="^https?://", description="By default Amazon's.")
    s3_region: str | None = None
    files_url: str | None = Field(
        None, pattern="^s3://[^/]+", description="A bucket and prefix; by default the data folder."
    )
    workers: int = Field(
        default_factory=lambda: max(1, joblib.cpu_count() // 4),
        ge=1,
        description="An owner's long jobs at once, though 2 at least. Each may use all cores.",
    )
    worker_connections: int = Field(20, ge=1, description="To PostgreSQL, for a machine's jobs.")
    lease_seconds: float = Field(10, ge=1, description="Silence after which a job is run again.")
    cache_bytes: int = Field(32 * 2**20, ge=0, description="For the API's open fits.")
    result_bytes: int = Field(2**30, ge=0, description="For results that workers have computed.")
    download_bytes: int = Field(2**30, ge=0, description="For local copies of a bucket's files.")
    waiting_bytes: int = Field(2**30, ge=0, description="For large bodies that await their turn.")
    job_memory_bytes: int | None = Field(None, gt=0, description="That one job may allocate.")
    retention_days: float | None = Field(None, gt=0, description="After which a job is deleted.")
    preload: bool = Field(True, description="Warm up the workers of long jobs and results too.")
    start_method: Literal["fork", "spawn"] = Field(
        "fork" if sys.platform == "linux" else "spawn",
        description="Forked processes share memory, but macOS's libraries do not survive a fork.",
    )
    log_level: Literal["info", "warning", "error"] = "info"

    @property
    def is_exposed(self) -> bool:
        return not (is_loopback(self.host) or self.published_on_loopback)

    @field_validator("root_path")
    @classmethod
    def _is_prefix(cls, path: str) -> str:
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*/?", path, re.ASCII):
            raise ValueError("must be a path such as /bayesd")
        return path.rstrip("/")

    @field_validator("allowed_origins")
    @classmethod
    def _as_browsers_send(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(rf"\*|[a-z][a-z\d+.-]*://{_HOST}/?", each) for each in origins):
            raise ValueError("must be * or origins such as https://app.example, with no path")
        without_usual_port = partial(re.sub, r"^(http://.*):80$|^(https://.*):443$", r"\1\2")
        return tuple(without_usual_port(each.rstrip("/")) for each in origins)

    @field_validator("callback_hosts")
    @classmethod
    def _are_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(_HOST, host) for host in hosts):
            raise ValueError("must be hosts such as hooks.example or hooks.example:8443")
        return hosts

    @field_validator("broker_url")
    @classmethod
    def _verifies_server(cls, url: str | None) -> str | None:
        """The address, with the options that make every client check a `rediss://` server."""
        if url is None:
            return None
        if ";" in url:  # kombu would take what follows for a second server, with its own options.
            raise ValueError("must be one address; write a ';' in a password as %3B")
        address, _, query = url.partition("#")[0].partition("?")
        options = dict(parse_qsl(query))
        if not address.startswith("rediss://"):
            if any(name.startswith("ssl") for name in options):
                raise ValueError("has options of TLS, so it must start with rediss://")
            return url
        for name, value in _VERIFYING.items():
            if options.get(name, value).lower().removeprefix("cert_") != value:
                raise ValueError(
                    f"the server is always verified, so remove {name}; to trust a private "
                    "authority, add ssl_ca_certs=FILE"
                )
        for name in _TLS_FILES:
            if name in options and not os.access(options[name], os.R_OK):
                raise ValueError(f"{name} names no file that can be read")
        return f"{address}?{urlencode(options | _VERIFYING)}"

    @field_validator("files_url")
    @classmethod
    def _has_both_keys_or_neither(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url and bool(info.data.get("s3_access_key")) != bool(info.data.get("s3_secret_key")):
            raise ValueError(
                "needs both BAYESD_S3_ACCESS_KEY and BAYESD_S3_SECRET_KEY, or neither to use the "
                "platform's credentials"
            )
        return url
