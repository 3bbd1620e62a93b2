"""The operator's commands. Each imports what it needs when it runs, so `--help` is instant."""

import gc
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bayesd.cli import host
from bayesd.cli.loading import uncollected

if TYPE_CHECKING:
    from bayesd.store.backend import Backend
    from bayesd.store.settings import Settings

_FOLDER = click.Path(file_okay=False, path_type=Path)
_HOST = click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
_PORT = click.option("--port", type=int, help="[default: 8000]")
_DATA_DIR = click.option("--data-dir", type=_FOLDER, help="[default: bayesd-data]")
_WORKERS = click.option(
    "--workers", type=int, help="An owner's long jobs at once; 2 at least.  [default: cores / 4]"
)


@contextmanager
def _settings(options: dict[str, Any]) -> Iterator["Settings"]:
    """Within it, what an operator can mend is reported in one line."""
    with uncollected():
        from pydantic import ValidationError
        from sqlalchemy.exc import OperationalError

        from bayesd.schemas.errors import BayesdError
        from bayesd.store.settings import Settings

    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        faults = (f"BAYESD_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise click.UsageError("; ".join(faults)) from None
    host.require_sqlite(settings)
    try:
        yield settings
    except OperationalError as error:
        raise click.ClickException(f"The database cannot be used: {error.orig}") from None
    except (BayesdError, OSError) as error:
        raise click.ClickException(str(error)) from None


@contextmanager
def _backend(options: dict[str, Any], *, create: bool = False) -> Iterator["Backend"]:
    with uncollected():
        from bayesd.store.backend import Backend
        from bayesd.store.migrations import upgrade

    with _settings(options) as settings:
        if not (create or settings.database_url or (settings.data_dir / "jobs.sqlite").exists()):
            raise click.ClickException(f"There is no data folder at {settings.data_dir}.")
        upgrade(settings)
        backend = Backend(settings)
        yield backend
        backend.engine.dispose()


def _start(options: dict[str, Any], *, api: bool, workers: bool) -> None:
    host.settle_environment()
    with _settings(options) as settings:
        gc.disable()  # Each process turns it on when it has loaded its own libraries.
        from bayesd.cli.serving import run

        run(settings, api=api, workers=workers)


@click.command()
@_HOST
@_PORT
@_DATA_DIR
@_WORKERS
def serve(**options: Any) -> None:
    """Run the API and its workers on this machine."""
    _start(options, api=True, workers=True)


@click.command()
@_HOST
@_PORT
@_DATA_DIR
def api(**options: Any) -> None:
    """Run the API alone."""
    _start(options, api=True, workers=False)


@click.command()
@_DATA_DIR
@_WORKERS
def worker(**options: Any) -> None:
    """Run the workers alone."""
    _start(options, api=False, workers=True)


@click.command()
@_DATA_DIR
def alive(**options: Any) -> None:
    """Exit with 0 if this machine's workers are serving every queue."""
    with _backend(options) as backend:
        if unserved := backend.workers.unserved_queues(socket.gethostname()):
            raise click.ClickException(f"No worker here serves: {', '.join(unserved)}.")


@click.group()
def keys() -> None:
    """Manage API keys. Once there is one, every request needs a key."""


@keys.command("add")
@click.argument("owner")
@click.option("--read-only", is_flag=True, help="It may read the owner's fits, and change nothing.")
@_DATA_DIR
def add_key(owner: str, read_only: bool, **options: Any) -> None:
    """Print a new key, once. Jobs from before there were keys belong to the owner `local`."""
    if not owner.strip() or not owner.isprintable():
        raise click.UsageError("The owner must be a printable name.")
    with _backend(options, create=True) as backend:
        click.echo(backend.keys.add(owner, read_only=read_only))


@keys.command("list")
@_DATA_DIR
def list_keys(**options: Any) -> None:
    """Print each key's id, date, rights and owner."""
    with _backend(options) as backend:
        for key in backend.keys.all():
            rights = "revoked" if key.revoked else "read-only" if key.read_only else "full"
            made = datetime.fromtimestamp(key.created_at, UTC).date()
            click.echo(f"{key.id}  {made}  {rights:9}  {key.owner}")


@keys.command("revoke")
@click.argument("key_id", metavar="ID")
@_DATA_DIR
def revoke_key(key_id: str, **options: Any) -> None:
    """Stop the key with this id from working. Its owner's jobs are kept."""
    with _backend(options) as backend:
        if not backend.keys.revoke(key_id):
            raise click.ClickException("No key has that id; `bayesd keys list` gives them.")


@click.command()
@click.argument("folder", type=_FOLDER)
@_DATA_DIR
def backup(folder: Path, **options: Any) -> None:
    """Copy every job, dataset and key to a new folder. The service may go on running."""
    from bayesd.store.backup import back_up

    with _backend(options) as backend:
        click.echo(f"Copied {back_up(backend, folder):,} jobs.")


@click.command()
@click.argument("folder", type=_FOLDER)
@_DATA_DIR
def restore(folder: Path, **options: Any) -> None:
    """Copy a backup into storage that is empty, while no service uses it."""
    from bayesd.store.backup import restore_from

    with _backend(options, create=True) as backend:
        click.echo(f"Restored {restore_from(folder, backend):,} jobs.")


COMMANDS = (serve, api, worker, alive, keys, backup, restore)
