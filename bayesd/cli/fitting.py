"""The commands that start, list and stop jobs."""

import csv
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from bayesd.cli import display
from bayesd.cli.addresses import address
from bayesd.cli.client import FILE, JSON, PROB, READ, client, finish, paired, stated
from bayesd.cli.outcomes import UNFINISHED, Refused, printable

if TYPE_CHECKING:
    from bayesd.cli.connection import Connection

_QUICK_SECONDS = 0.5  # A fit that ends sooner needs no progress bar.
_LINE = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`|[^;\n])+""")
_STATEMENT = re.compile(r"~\s*[A-Z][A-Za-z]+\s*\(|^target\s*\+=")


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


def _listed(text: str) -> list[str]:
    """As a line of CSV, so that a label with a comma can go in quotes."""
    return [
        label.strip()
        for line in csv.reader(text.splitlines(), skipinitialspace=True)
        for label in line
    ]


def _watch(service: "Connection", job: dict[str, Any]) -> dict[str, Any]:
    """The job once it has ended. Ctrl-C cancels it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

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


@client
@FILE
@click.argument("model", nargs=-1, required=True)
@click.option("--family", help="Such as bernoulli or poisson.  [default: gaussian]")
@click.option("--link", help="[default: the family's usual one]")
@paired("--prior", "priors", metavar="TERM=PRIOR", about='As in "x=Normal(0, 5)".')
@paired("--levels", metavar="COLUMN=A,B", about="The order of a column's categories.")
@click.option("--missing", type=click.Choice(["error", "drop"]), help="[default: error]")
@click.option("--name", help="@NAME then stands for the newest converged job of that name.")
@click.option("--method", help="[default: auto]")
@click.option("--draws", type=int, help="For each chain.  [default: 1000]")
@click.option("--tune", type=int, help="Warm-up steps for each chain.")
@click.option("--chains", type=int, help="[default: 4]")
@click.option("--seed", type=int, help="The same seed repeats the same draws.")
@click.option("--detach", is_flag=True, help="Print the job's id, and do not wait.")
@READ
@PROB
@JSON
def fit(
    service: "Connection", file: BinaryIO, model: Sequence[str], as_json: bool, **given: Any
) -> None:
    """Fit a model to the table in FILE, and print its summary.

    MODEL is a formula such as "y ~ x + (1|group)", or statements, or a file of either.
    """
    source = stated(family=given["family"], link=given["link"], priors=dict(given["priors"]))
    sampling = {name: given[name] for name in ("method", "draws", "tune", "chains", "seed")}
    body = stated(
        model=_model(model) | source,
        sampling=stated(**sampling),
        levels={name: _listed(order) for name, order in given["levels"]},
        missing=given["missing"],
        name=given["name"],
    )
    wait = 0 if given["detach"] else _QUICK_SECONDS
    with service.uploaded(file, given["read"]) as table:
        job = service.send("POST", "/fit", json=body | table, params={"wait": wait}).json()
    if given["detach"]:
        click.echo(json.dumps(job) if as_json else job["id"])
        return
    if job["status"] in UNFINISHED:
        job = _watch(service, job)
    reply = service.result(address(job["id"], "/summary"), query=[("prob", given["prob"])]).json()
    if not as_json:
        display.fitted(job)
    finish({"job": job, **reply}, as_json, display.summary)


@client
@click.option("--name", help="Only jobs of this name.")
@click.option("--status", help="Only queued, running, succeeded, failed or canceled ones.")
@click.option("--limit", type=int, default=20, show_default=True)
@JSON
def jobs(service: "Connection", as_json: bool, **query: Any) -> None:
    """List jobs, newest first."""
    finish(service.send("GET", "/jobs", params=stated(**query)).json(), as_json, display.jobs)


@client
@click.argument("job")
@JSON
def cancel(service: "Connection", job: str, as_json: bool) -> None:
    """Stop JOB, if it is queued or running."""
    reply = service.send("POST", address(job, "/cancel")).json()
    finish(reply, as_json, lambda _: click.echo(f"Canceled job {reply['id']}."))
