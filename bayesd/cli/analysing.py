"""The commands that ask something of a finished fit."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from bayesd.cli import display
from bayesd.cli.addresses import Pairs, address, segment
from bayesd.cli.client import FILE, JSON, PROB, READ, client, finish, paired, stated
from bayesd.cli.outcomes import Refused, printable

if TYPE_CHECKING:
    from bayesd.cli.connection import Connection

_OUTPUT = partial(click.option, "-o", "--output", type=click.Path(dir_okay=False, path_type=Path))


@client
@click.argument("job")
@click.option(
    "--vars", "names", multiple=True, help="Only these parameters, with all their entries."
)
@PROB
@JSON
def summary(
    service: "Connection", job: str, names: Sequence[str], prob: float, as_json: bool
) -> None:
    """Print the estimates of JOB, an id or @name."""
    query = [("prob", str(prob)), *(("vars", name) for name in names)]
    reply = service.result(address(job, "/summary"), query=query)
    finish(reply.json(), as_json, partial(display.summary, whole=bool(names)))


@client
@click.argument("job")
@FILE
@READ
@PROB
@JSON
def predict(
    service: "Connection", job: str, file: BinaryIO, read: Pairs, prob: float, as_json: bool
) -> None:
    """Predict the rows in FILE from JOB."""
    with service.uploaded(file, read) as table:
        reply = service.result(address(job, "/predict"), table | {"prob": prob})
    finish(reply.json(), as_json, display.predictions)


@client
@click.argument("jobs", metavar="JOB JOB...", nargs=-1, required=True)
@click.option("--criterion", help="loo, waic, kfold or evidence.  [default: loo]")
@JSON
def compare(service: "Connection", as_json: bool, **body: Any) -> None:
    """Rank fits of the same rows."""
    finish(service.result("/compare", stated(**body)).json(), as_json, display.comparison)


@client
@click.argument("job")
@click.argument("column")
@click.argument("values", metavar="[VALUE]...", nargs=-1)
@click.option("--by", multiple=True, metavar="COLUMN", help="Separately for each of its levels.")
@PROB
@JSON
def effects(
    service: "Connection", job: str, column: str, values: Sequence[str], as_json: bool, **rest: Any
) -> None:
    """Show what changing COLUMN does to the response.

    It is set to each VALUE in all the fitted rows; by default to its levels, or to five quantiles.
    Put -- before a negative one.
    """
    body = {"variable": column, "values": [*map(_cell, values)], **rest}
    finish(service.result(address(job, "/effects"), body).json(), as_json, display.effects)


def _cell(text: str) -> str | float:
    """As in a table, digits with a leading zero are a label."""
    with suppress(ValueError):
        if isfinite(number := float(text)) and not (text[0] == "0" and text[1:2].isdigit()):
            return number
    return text


@client
@click.argument("job")
@click.argument("expressions", metavar="EXPRESSION...", nargs=-1, required=True)
@PROB
@JSON
def query(
    service: "Connection", job: str, expressions: Sequence[str], prob: float, as_json: bool
) -> None:
    """Evaluate expressions of the parameters of JOB.

    The mean of a comparison, such as "hours > 2", is its probability.
    """
    body = {"expressions": {printable(text)[:200]: text for text in expressions}, "prob": prob}
    finish(service.result(address(job, "/query"), body).json(), as_json, display.answers)


def _save(
    service: "Connection",
    job: str,
    route: str,
    output: Path | str,
    as_json: bool,
    query: Pairs = (),
) -> None:
    """In an `output` that is text, {} stands for the job's id."""
    job = service.send("GET", address(job)).json()["id"]
    content = service.result(address(job, route), query=query).content
    output = Path(output.replace("{}", job)) if isinstance(output, str) else output
    try:
        output.write_bytes(content)
    except OSError as error:
        raise Refused(f"Cannot write {output}: {error.strerror}.") from None
    converged = service.send("GET", address(job)).json()["converged"]
    saved = {"job": job, "file": str(output), "converged": converged}
    finish(saved, as_json, lambda _: click.echo(printable(output)))


@client
@click.argument("job")
@click.argument("kind")
@paired("--with", "options", metavar="NAME=VALUE", about="An option of the plot, as in x=hours.")
@_OUTPUT(help="A .png or .svg file.  [default: KIND-ID.png]")
@JSON
def plot(
    service: "Connection", job: str, kind: str, options: Pairs, output: Path | None, as_json: bool
) -> None:
    """Save a plot of JOB, such as regression, forest, ppc or trace."""
    kind, image_format = segment(kind), output.suffix[1:].lower() if output else "png"
    if image_format not in ("png", "svg"):
        raise click.BadParameter("it must end in .png or .svg", param_hint="--output")
    asked = [*options, ("format", image_format)]
    _save(service, job, f"/plots/{kind}", output or f"{kind}-{{}}.png", as_json, asked)


@client
@click.argument("job")
@_OUTPUT(help="[default: report-ID.html]")
@JSON
def report(service: "Connection", job: str, output: Path | None, as_json: bool) -> None:
    """Save the report on JOB as one HTML file."""
    _save(service, job, "/report", output or "report-{}.html", as_json)
