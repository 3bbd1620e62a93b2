"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import os
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from store.settings import Settings

_HOST = click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
_PORT = click.option("--port", type=int, help="[default: 8000]")
_DATA_DIR = click.option(
    "--data-dir", type=click.Path(file_okay=False, path_type=Path), help="[default: bayesd-data]"
)
_WORKERS = click.option("--workers", type=int, help="Long jobs at once.  [default: cores / 4]")


@click.group()
@click.version_option(package_name="bayesd")
def main() -> None:
    """Fit Bayesian models over HTTP. Every option is also a BAYESD_* variable."""


def _settings(options: dict[str, Any]) -> "Settings":
    from pydantic import ValidationError

    from store.settings import Settings

    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        faults = (f"BAYESD_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise click.UsageError("; ".join(faults)) from None


def _start(options: dict[str, Any], *, api: bool, workers: bool) -> None:
    # Sums split over threads round differently, so a seed would depend on the number of cores.
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    # Celery lets these override its configuration, and they are meant for some other program.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    settings = _settings(options)
    from cli.serving import run

    try:
        run(settings, api=api, workers=workers)
    except OSError as error:
        raise click.ClickException(f"Cannot start: {error}") from None


@main.command()
@_HOST
@_PORT
@_DATA_DIR
@_WORKERS
def serve(**options: Any) -> None:
    """Run the API and its workers on this machine."""
    _start(options, api=True, workers=True)


@main.command()
@_HOST
@_PORT
@_DATA_DIR
def api(**options: Any) -> None:
    """Run the API alone."""
    _start(options, api=True, workers=False)


@main.command()
@_DATA_DIR
@_WORKERS
def worker(**options: Any) -> None:
    """Run the workers alone."""
    _start(options, api=False, workers=True)


@main.command()
@_DATA_DIR
def alive(**options: Any) -> None:
    """Exit with 0 if this machine's workers are serving every queue."""
    from store.database import connect
    from store.jobs import Jobs

    settings = _settings(options)
    if not settings.data_dir.is_dir():
        raise click.ClickException(f"There is no data folder at {settings.data_dir}.")
    jobs = Jobs(connect(settings.data_dir), settings.lease_seconds)
    if unserved := jobs.unserved_queues(socket.gethostname()):
        raise click.ClickException(f"No worker here serves: {', '.join(unserved)}.")
