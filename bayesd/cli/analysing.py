"""The commands that ask something of a finished fit. Their options go to the service as given."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any, BinaryIO

import click

from bayesd.cli import display
from bayesd.cli.client import (
    FILE,
    JSON,
    PART,
    PROB,
    READ,
    TABLE,
    Pairs,
    client,
    finish,
    format_of,
    of_fit,
    output,
    paired,
    save,
)
from bayesd.cli.outcomes import printable
from bayesd.client.client import Client
from bayesd.client.fit import Fit

_VARS = click.option("--vars", multiple=True, help="Only these parameters, with all their entries.")
_GROUPS = click.option(
    "--groups", help="fitted: the rows' own; typical: at their mean; new: ones not yet seen."
)
_HORIZON = click.option("--horizon", type=int, metavar="N", help="Steps ahead, for each series.")
_K = click.option("-k", type=int, help="The number of folds, or of a backtest's origins.")


def _save(fit: Fit, route: str, path: Path, as_json: bool, **options: Any) -> None:
    save(fit.download(route, **options), path, as_json, job=fit.id, converged=fit.converged)


def _answer(
    fit: Fit,
    route: str,
    show: Callable[[display.Reply], None],
    as_json: bool,
    output: Path | None = None,
    **options: Any,
) -> None:
    if output:
        _save(fit, route, output, as_json, format=format_of(output), **options)
    else:
        finish(fit.ask(route, **options), as_json, show)


@of_fit
@_VARS
@PROB
@TABLE
@JSON
def summary(fit: Fit, **options: Any) -> None:
    """Print the estimates of JOB, an id or @name."""
    _answer(fit, "summary", partial(display.summary, whole=bool(options["vars"])), **options)


@of_fit
@FILE()
@READ
@_GROUPS
@PROB
@TABLE
@JSON
def predict(fit: Fit, file: BinaryIO, **options: Any) -> None:
    """Predict the rows in FILE from JOB."""
    _answer(fit, "predict", display.predictions, data=file.read(), **options)


@of_fit
@FILE(required=False)
@_HORIZON
@READ
@PROB
@TABLE
@JSON
def forecast(fit: Fit, file: BinaryIO | None, **options: Any) -> None:
    """Continue the series of JOB, for --horizon steps or over the future rows in FILE."""
    if file is None and options["horizon"] is None:
        raise click.UsageError("Give --horizon, or a FILE of future rows.")
    _answer(fit, "predict", display.predictions, data=file.read() if file else None, **options)


@of_fit
@_HORIZON
@_K
@TABLE
@JSON
def backtest(fit: Fit, **options: Any) -> None:
    """Score the forecasts that JOB's model would have made from earlier origins."""
    _answer(fit, "backtest", display.backtest, **options)


@client
@click.argument("jobs", metavar="JOB JOB...", nargs=-1, required=True)
@click.option("--criterion", help="loo, waic, kfold, evidence or backtest.  [default: loo]")
@_HORIZON
@_K
@PART
@JSON
def compare(service: Client, as_json: bool, **options: Any) -> None:
    """Rank fits of the same rows."""
    finish(service.ask("/compare", **options), as_json, display.comparison)


@of_fit
@click.argument("variable", metavar="COLUMN")
@click.argument("values", metavar="[VALUE]...", nargs=-1)
@click.option("--by", multiple=True, metavar="COLUMN", help="Separately for each of its levels.")
@_GROUPS
@click.option("--contrasts", help="reference, pairwise or sequential.")
@click.option("--scale", help="Of contrasts: difference, ratio, odds_ratio or hazard_ratio.")
@click.option("--time", type=float, help="At which a hazard ratio is taken.")
@click.option("--grid", help="rows, or balanced: all levels alike and numbers at their mean.")
@click.option("--rope", type=float, nargs=2, metavar="LOW HIGH", help="What counts as no change.")
@click.option("--best", help="Whether the best response is the highest or the lowest.")
@PROB
@TABLE
@JSON
def effects(fit: Fit, values: Sequence[str], **options: Any) -> None:
    """Show what changing COLUMN does to the response.

    It is set to each VALUE in all the fitted rows; by default to its levels, or to five quantiles.
    Put -- before a negative one.
    """
    _answer(fit, "effects", display.effects, values=[*map(_cell, values)], **options)


def _cell(text: str) -> str | float:
    """As in a table, digits with a leading zero are a label."""
    with suppress(ValueError):
        if isfinite(number := float(text)) and not (text[0] == "0" and text[1:2].isdigit()):
            return number
    return text


@of_fit
@click.argument("expressions", metavar="EXPRESSION...", nargs=-1, required=True)
@_GROUPS
@_HORIZON
@PROB
@TABLE
@JSON
def query(fit: Fit, expressions: Sequence[str], **options: Any) -> None:
    """Evaluate expressions of the parameters of JOB.

    The mean of a comparison, such as "hours > 2", is its probability.
    """
    named = {printable(text)[:200]: text for text in expressions}
    _answer(fit, "query", display.answers, expressions=named, **options)


@of_fit
@_VARS
@click.option("--thin", type=int, metavar="N", help="Keep every Nth draw of each chain.")
@output("csv", "parquet", about="A .csv or .parquet file.  [default: draws-ID.csv]")
@JSON
def draws(fit: Fit, output: Path | None, **options: Any) -> None:
    """Save the draws of JOB."""
    path = output or Path(f"draws-{fit.id}.csv")
    _save(fit, "draws", path, format=format_of(path), **options)


@of_fit
@click.argument("kind")
@paired("--with", "options", metavar="NAME=VALUE", about="An option of the plot, as in x=hours.")
@output("png", "svg", about="A .png or .svg file.  [default: KIND-ID.png]")
@JSON
def plot(fit: Fit, kind: str, options: Pairs, output: Path | None, as_json: bool) -> None:
    """Save a plot of JOB, such as regression, forest, ppc or trace."""
    asked: dict[str, Any] = {**options, "format": format_of(output) if output else "png"}
    picture = fit.plot(kind, **asked)
    path = output or Path(f"{kind}-{fit.id}.png")
    save(picture, path, as_json, job=fit.id, converged=fit.converged)


@of_fit
@output(about="[default: report-ID.html]")
@JSON
def report(fit: Fit, output: Path | None, as_json: bool) -> None:
    """Save the report on JOB as one HTML file."""
    _save(fit, "report", output or Path(f"report-{fit.id}.html"), as_json)


@of_fit
@output(about="[default: fit-ID.nc]")
@JSON
def export(fit: Fit, output: Path | None, as_json: bool) -> None:
    """Save JOB as a file that `bayesd import` takes to another service."""
    _save(fit, "export", output or Path(f"fit-{fit.id}.nc"), as_json)
