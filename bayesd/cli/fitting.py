"""The commands that start, list and stop jobs."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import click

from bayesd.cli import display
from bayesd.cli.client import FILE, JSON, PROB, READ, Pairs, client, finish, paired
from bayesd.cli.outcomes import printable
from bayesd.client.client import Client

_LINE = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`|[^;\n])+""")


def _lines(texts: Sequence[str]) -> list[str]:
    """Of a model that is given as arguments, with semicolons, or in a file."""
    if len(texts) == 1 and "~" not in texts[0] and "=" not in texts[0]:
        try:
            texts = [Path(texts[0]).read_text(encoding="utf-8-sig")]
        except (OSError, UnicodeError) as error:
            message = f"it has no '~', and cannot be read as a file ({printable(error)})"
            raise click.BadParameter(message, param_hint="MODEL") from None
    kept = (line for text in texts for line in text.splitlines() if line.lstrip()[:1] != "#")
    return [part.strip() for line in kept for part in _LINE.findall(line) if part.strip()]


def _listed(text: str) -> list[str]:
    """As a line of CSV, so that a label with a comma can go in quotes."""
    return [
        label.strip()
        for line in csv.reader(text.splitlines(), skipinitialspace=True)
        for label in line
    ]


@client
@FILE()
@click.argument("model", nargs=-1, required=True)
@click.option("--family", help="Such as bernoulli or poisson.  [default: gaussian]")
@click.option("--link", help="[default: the family's usual one]")
@paired("--prior", "priors", metavar="TERM=PRIOR", about='As in "x=Normal(0, 5)".')
@paired("--levels", metavar="COLUMN=A,B", about="The order of a column's categories.")
@click.option("--missing", type=click.Choice(["error", "drop"]), help="[default: error]")
@click.option("--name", help="@NAME then stands for the newest converged job of that name.")
@click.option("--time", metavar="COLUMN", help="The column that orders the rows in time.")
@click.option("--series", metavar="COLUMN", help="The column that tells several series apart.")
@click.option("--by", multiple=True, metavar="COLUMN", help="Fit each part of the table apart.")
@click.option("--method", help="Such as nuts, mle or bootstrap.  [default: auto]")
@click.option("--cluster", metavar="COLUMN", help="For bootstrap: resample its groups whole.")
@click.option("--resample", type=click.Choice(["rows", "cases"]), help="For bootstrap.")
@click.option("--draws", type=int, help="For each chain.  [default: 1000]")
@click.option("--tune", type=int, help="Warm-up steps for each chain.")
@click.option("--chains", type=int, help="[default: 4]")
@click.option("--seed", type=int, help="The same seed repeats the same draws.")
@click.option("--detach", is_flag=True, help="Print the job's id, and do not wait.")
@click.option("--callback", metavar="URL", help="The job is posted there when it ends.")
@READ
@PROB
@JSON
def fit(
    service: Client,
    file: BinaryIO,
    model: Sequence[str],
    priors: Pairs,
    levels: Pairs,
    detach: bool,
    prob: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a model to the table in FILE, and print its summary. Ctrl-C cancels the job.

    MODEL is a formula such as "y ~ x + (1|group)", or statements, or a file of either.
    """
    options["priors"] = {term: given[-1] for term, given in priors.items()} or None
    options["levels"] = {name: _listed(given[-1]) for name, given in levels.items()} or None
    started = service.fit(_lines(model), file.read(), wait=not detach, **options)
    if detach:
        click.echo(json.dumps(started.job) if as_json else started.id)
        return
    if not as_json:
        display.fitted(started.job)
    finish({"job": started.job, **started.ask("summary", prob=prob)}, as_json, display.summary)


@client
@FILE()
@click.option("--name", help="@NAME then stands for it, if it has converged.")
@JSON
def import_(service: Client, file: BinaryIO, name: str | None, as_json: bool) -> None:
    """Add the fit in FILE, from `bayesd export`, and print its id."""
    job = service.import_fit(file.read(), name=name).job
    finish(job, as_json, lambda _: click.echo(job.id))


@client
@click.option("--name", help="Only jobs of this name.")
@click.option("--status", help="Only queued, running, succeeded, failed or canceled ones.")
@click.option("--limit", type=int, default=20, show_default=True)
@JSON
def jobs(service: Client, as_json: bool, **query: Any) -> None:
    """List jobs, newest first."""
    finish(service.ask("/jobs", **query), as_json, display.jobs)


@client
@click.argument("job")
@JSON
def cancel(service: Client, job: str, as_json: bool) -> None:
    """Stop JOB, if it is queued or running."""
    (found := service.job(job)).cancel()
    finish(found.job, as_json, lambda _: click.echo(f"Canceled job {found.id}."))
