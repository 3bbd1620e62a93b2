"""The analyst's commands: clients of a service. httpx and rich load only when one of them runs."""

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from cli.outcomes import INTERRUPTED, NOT_CONVERGED, Refused, printable

if TYPE_CHECKING:
    from cli.connection import Connection

type Pairs = Sequence[tuple[str, str]]
type Command = Callable[..., None]

COMMANDS: list[click.Command] = []
_QUICK_SECONDS = 0.5  # A fit that ends sooner needs no progress bar.
_LINE = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`|[^;\n])+""")
_STATEMENT = re.compile(r"~\s*[A-Z][A-Za-z]+\s*\(|^target\s*\+=")


def _pairs(_: click.Context, __: click.Parameter, given: Sequence[str]) -> Pairs:
    if not all("=" in each for each in given):
        raise click.BadParameter("write it as NAME=VALUE")
    return [(name.strip(), value) for name, _, value in (each.partition("=") for each in given)]


def _paired(*names: str, metavar: str, about: str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, callback=_pairs, help=about)


_FILE = click.argument("file", type=click.File("rb"))
_READ = _paired("--read", metavar="NAME=VALUE", about="How to read FILE, as in decimal=comma.")
_PROB = click.option(
    "--prob",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The probability of each interval.",
)
_JSON = click.option("--json", "as_json", is_flag=True, help="Print the reply as JSON.")


def _client(run: Command) -> Command:
    """Makes a command of a function whose first argument is the service."""

    @wraps(run)
    def connected(url: str, **options: Any) -> None:
        import httpx

        from cli.connection import Connection

        try:
            # The key is no option, since other users of a machine can read a command line.
            run(Connection(url, os.environ.get("BAYESD_API_KEY")), **options)
        except httpx.InvalidURL as error:
            raise click.BadParameter(printable(error), param_hint="--url") from None
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)

    url = click.option(
        "--url",
        envvar="BAYESD_URL",
        default="http://127.0.0.1:8000",
        show_default=True,
        help="The service; also BAYESD_URL.",
    )
    COMMANDS.append(click.command()(url(connected)))
    return run


def _finish(reply: dict[str, Any], as_json: bool, show: Callable[[dict[str, Any]], None]) -> None:
    if as_json:
        click.echo(json.dumps(reply))
    else:
        show(reply)
    if reply.get("converged") is False:
        sys.exit(NOT_CONVERGED)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, {})}


def _model(texts: Sequence[str]) -> dict[str, Any]:
    """A model with a distribution in it is statements, and any other is a formula."""
    if len(texts) == 1 and "~" not in texts[0] and "=" not in texts[0]:
        try:
            texts = [Path(texts[0]).read_text(encoding="utf-8-sig")]
        except (OSError, UnicodeError) as error:
            message = f"it has no '~', and cannot be read as a file ({printable(error)})"
            raise click.BadParameter(message, param_hint="MODEL") from None
    kept = (line for text in texts for line in text.splitlines() if line.lstrip()[:1] != "#")
    lines = [part.strip() for line in kept for part in _LINE.findall(line) if part.strip()]
    if any(map(_STATEMENT.search, lines)):
        return {"statements": lines}
    return {"formula": lines[0] if len(lines) == 1 else lines}


def _watch(service: "Connection", job: dict[str, Any]) -> dict[str, Any]:
    """The job once it has ended. Ctrl-C cancels it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from cli.connection import address

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    try:
        click.echo(f"Job {job['id']} has been accepted. Ctrl-C cancels it.", err=True)
        with Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        ) as bar:
            task = bar.add_task(job["status"], total=1)
            for latest in service.follow(job):
                job = latest
                stage, fraction = printable(job["progress"]["stage"]), job["progress"]["fraction"]
                bar.update(task, description=stage, completed=min(fraction, 0.999))
    except KeyboardInterrupt:
        with suppress(Refused):  # It may just have ended.
            service.send("POST", address(job["id"], "/cancel"))
            click.echo(f"Canceled job {job['id']}.", err=True)
        raise
    return job


@_client
@_FILE
@click.argument("model", nargs=-1, required=True)
@click.option("--family", help="Such as bernoulli or poisson.  [default: gaussian]")
@click.option("--link", help="[default: the family's usual one]")
@_paired("--prior", "priors", metavar="TERM=PRIOR", about='As in "x=Normal(0, 5)".')
@_paired("--levels", metavar="COLUMN=A,B", about="The order of a column's categories.")
@click.option("--missing", type=click.Choice(["error", "drop"]), help="[default: error]")
@click.option("--name", help="@NAME then stands for the newest converged job of that name.")
@click.option("--method", help="[default: auto]")
@click.option("--draws", type=int, help="For each chain.  [default: 1000]")
@click.option("--tune", type=int, help="Warm-up steps for each chain.")
@click.option("--chains", type=int, help="[default: 4]")
@click.option("--seed", type=int, help="The same seed repeats the same draws.")
@click.option("--detach", is_flag=True, help="Print the job's id, and do not wait.")
@_READ
@_PROB
@_JSON
def fit(
    service: "Connection", file: BinaryIO, model: Sequence[str], as_json: bool, **given: Any
) -> None:
    """Fit a model to the table in FILE, and print its summary.

    MODEL is a formula such as "y ~ x + (1|group)", or statements, or a file of either.
    """
    from cli import display
    from cli.connection import address, has_ended

    source = _given(family=given["family"], link=given["link"], priors=dict(given["priors"]))
    sampling = {name: given[name] for name in ("method", "draws", "tune", "chains", "seed")}
    body = _given(
        model=_model(model) | source,
        dataset=service.upload(file, given["read"]),
        sampling=_given(**sampling),
        levels={name: [*map(str.strip, order.split(","))] for name, order in given["levels"]},
        missing=given["missing"],
        name=given["name"],
    )
    wait = 0 if given["detach"] else _QUICK_SECONDS
    job = service.send("POST", "/fit", json=body, params={"wait": wait}).json()
    if given["detach"]:
        click.echo(json.dumps(job) if as_json else job["id"])
        return
    job = job if has_ended(job) else _watch(service, job)
    reply = service.result(address(job["id"], "/summary"), prob=given["prob"]).json()
    if not as_json:
        display.fitted(job)
    _finish({"job": job, **reply}, as_json, display.summary)


@_client
@click.option("--name", help="Only jobs of this name.")
@click.option("--status", help="Only queued, running, succeeded, failed or canceled ones.")
@click.option("--limit", type=int, default=20, show_default=True)
@_JSON
def jobs(service: "Connection", as_json: bool, **query: Any) -> None:
    """List jobs, newest first."""
    from cli import display

    _finish(service.send("GET", "/jobs", params=_given(**query)).json(), as_json, display.jobs)


@_client
@click.argument("job")
@click.option("--vars", "names", multiple=True, help="Only these parameters.")
@_PROB
@_JSON
def summary(
    service: "Connection", job: str, names: Sequence[str], prob: float, as_json: bool
) -> None:
    """Print the estimates of JOB, an id or @name."""
    from cli import display
    from cli.connection import address

    reply = service.result(address(job, "/summary"), vars=names, prob=prob)
    _finish(reply.json(), as_json, display.summary)


@_client
@click.argument("job")
@_FILE
@_READ
@_PROB
@_JSON
def predict(
    service: "Connection", job: str, file: BinaryIO, read: Pairs, prob: float, as_json: bool
) -> None:
    """Predict the rows in FILE from JOB."""
    from cli import display
    from cli.connection import address

    body = {"dataset": service.upload(file, read), "prob": prob}
    _finish(service.result(address(job, "/predict"), body).json(), as_json, display.predictions)


@_client
@click.argument("jobs", metavar="JOB JOB...", nargs=-1, required=True)
@click.option("--criterion", help="loo, waic, kfold or evidence.  [default: loo]")
@_JSON
def compare(service: "Connection", as_json: bool, **body: Any) -> None:
    """Rank fits of the same rows."""
    from cli import display

    _finish(service.result("/compare", _given(**body)).json(), as_json, display.comparison)


@_client
@click.argument("job")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="[default: report-ID.html]",
)
@_JSON
def report(service: "Connection", job: str, output: Path | None, as_json: bool) -> None:
    """Save the report on JOB as one HTML file."""
    from cli.connection import address

    job = service.send("GET", address(job)).json()["id"]
    content = service.result(address(job, "/report")).content
    output = output or Path(f"report-{job}.html")
    try:
        output.write_bytes(content)
    except OSError as error:
        raise Refused(f"Cannot write {output}: {error.strerror}.") from None
    converged = service.send("GET", address(job)).json()["converged"]
    saved = {"job": job, "file": str(output), "converged": converged}
    _finish(saved, as_json, lambda _: click.echo(printable(output)))


@_client
@click.argument("job")
@_JSON
def cancel(service: "Connection", job: str, as_json: bool) -> None:
    """Stop JOB, if it is queued or running."""
    from cli.connection import address

    reply = service.send("POST", address(job, "/cancel")).json()
    _finish(reply, as_json, lambda _: click.echo(f"Canceled job {reply['id']}."))
