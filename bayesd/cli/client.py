"""What the analyst's commands share. They reach the service through `bayesd.Client`."""

import json
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from bayesd.cli.loading import uncollected
from bayesd.cli.outcomes import INTERRUPTED, NOT_CONVERGED, Refused, Unreachable, printable
from bayesd.client.client import DEFAULT_URL, Client
from bayesd.client.errors import ConvergenceWarning, Error, JobFailed, ResultWarning, Unavailable
from bayesd.client.results import File

type Command = Callable[..., None]
type Pairs = dict[str, list[str]]
"""By name, the values given to a repeated option."""

COMMANDS: list[click.Command] = []

# The service's messages speak of its own fields, which are options here.
_HINTS = {
    r"\b(dates|decimal|delimiter|encoding|footer|header|na|number|sheet|skip|text|totals)=": (
        "Give such an option as --read NAME=VALUE."
    ),
    '"missing": "drop"': "Here, that is --missing drop.",
    '"levels":': "Here, that is --levels COLUMN=FIRST,SECOND,...",
}


def _pairs(_: click.Context, __: click.Parameter, given: Sequence[str]) -> Pairs:
    pairs: Pairs = {}
    for name, sign, value in (each.partition("=") for each in given):
        if not sign:
            raise click.BadParameter("write it as NAME=VALUE")
        pairs.setdefault(name.strip(), []).append(value)
    return pairs


def paired(*names: str, metavar: str, about: str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, callback=_pairs, help=about)


def output(*formats: str, about: str) -> Callable[[Command], Command]:
    """The option of a file to write, whose ending must be one of `formats`, if there are any."""

    def checked(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
        if path and formats and format_of(path) not in formats:
            raise click.BadParameter(f"it must end in .{' or .'.join(formats)}")
        return path

    path = click.Path(dir_okay=False, path_type=Path)
    return click.option("-o", "--output", type=path, callback=checked, help=about)


def format_of(path: Path) -> str:
    return path.suffix[1:].lower()


FILE = partial(click.argument, "file", type=click.File("rb"))
READ = paired("--read", metavar="NAME=VALUE", about="How to read FILE, as in decimal=comma.")
PROB = click.option(
    "--prob",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="The probability of each interval.  [default: 0.95]",
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print the reply as JSON.")
PART = click.option("--part", metavar="LABEL", help="One part of a fit that was made with --by.")
TABLE = output("csv", "parquet", about="Save it as a .csv or .parquet file instead.")


@contextmanager
def _reported() -> Iterator[None]:
    """Turns the client's warnings into lines on standard error, and its errors into exit codes."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        click.secho(printable(message), fg="yellow", err=True)

    try:
        with warnings.catch_warnings(action="always", category=ResultWarning):
            warnings.simplefilter("ignore", ConvergenceWarning)  # Each command gives the verdict.
            warnings.showwarning = show
            yield
    except Error as error:
        lines = [fault["message"] for fault in error.errors] or [str(error)]
        if isinstance(error, JobFailed):
            lines[0] = str(error)
        if error.status == 401:
            lines.append("Put the key in the variable BAYESD_API_KEY.")
        lines += [hint for sign, hint in _HINTS.items() if re.search(sign, lines[0])]
        raise (Unreachable if isinstance(error, Unavailable) else Refused)(*lines) from None
    except KeyboardInterrupt as interrupt:
        for note in getattr(interrupt, "__notes__", ()):
            click.echo(note, err=True)
        sys.exit(INTERRUPTED)


def client(run: Command) -> Command:
    """Makes a command of a function whose first argument is a `Client`."""

    @wraps(run)
    def connected(url: str, **options: Any) -> None:
        with _reported():
            try:
                # The key is no option, since other users of a machine can read a command line.
                with uncollected():
                    service = Client(url)
            except ValueError as error:
                raise click.BadParameter(printable(error), param_hint="--url") from None
            with service:
                run(service, **options)

    url = click.option(
        "--url",
        envvar="BAYESD_URL",
        default=DEFAULT_URL,
        show_default=True,
        help="The service; also BAYESD_URL.",
    )
    COMMANDS.append(click.command(run.__name__.rstrip("_"))(url(connected)))
    return run


def of_fit(run: Command) -> Command:
    """Makes a command of a function whose first argument is the `Fit` that JOB names."""

    @wraps(run)
    def found(service: Client, job: str, part: str | None, **options: Any) -> None:
        fit = service.job(job)
        run(fit if part is None else fit.part(part), **options)

    return client(click.argument("job")(PART(found)))


def finish(reply: dict[str, Any], as_json: bool, show: Callable[[dict[str, Any]], None]) -> None:
    if as_json:
        click.echo(json.dumps(reply))
    else:
        show(reply)
    if reply.get("converged") is False:
        sys.exit(NOT_CONVERGED)


def save(file: File, path: Path, as_json: bool, **facts: Any) -> None:
    try:
        file.save(path)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}.") from None
    finish({**facts, "file": str(path)}, as_json, lambda _: click.echo(printable(path)))
