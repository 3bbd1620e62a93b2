"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import os
from pathlib import Path
from typing import Any

import click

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


def _start(options: dict[str, Any], *, api: bool, workers: bool) -> None:
    # Sums split over threads round differently, so a seed would depend on the number of cores.
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    from pydantic import ValidationError

    from cli.serving import run
    from store.settings import Settings

    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})
        run(settings, api=api, workers=workers)
    except ValidationError as error:
        faults = (f"BAYESD_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise click.UsageError("; ".join(faults)) from None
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
