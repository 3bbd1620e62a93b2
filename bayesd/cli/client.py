"""What the analyst's commands share. httpx and rich load only when one of them runs."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click

from bayesd.cli.addresses import Pairs
from bayesd.cli.loading import uncollected
from bayesd.cli.outcomes import INTERRUPTED, NOT_CONVERGED, printable

type Command = Callable[..., None]

COMMANDS: list[click.Command] = []


def _pairs(_: click.Context, __: click.Parameter, given: Sequence[str]) -> Pairs:
    if not all("=" in each for each in given):
        raise click.BadParameter("write it as NAME=VALUE")
    return [(name.strip(), value) for name, _, value in (each.partition("=") for each in given)]


def paired(*names: str, metavar: str, about: str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, callback=_pairs, help=about)


FILE = click.argument("file", type=click.File("rb"))
READ = paired("--read", metavar="NAME=VALUE", about="How to read FILE, as in decimal=comma.")
PROB = click.option(
    "--prob",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The probability of each interval.",
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print the reply as JSON.")


def client(run: Command) -> Command:
    """Makes a command of a function whose first argument is the service."""

    @wraps(run)
    def connected(url: str, **options: Any) -> None:
        with uncollected():
            import httpx

            from bayesd.cli.connection import Connection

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


def finish(reply: dict[str, Any], as_json: bool, show: Callable[[dict[str, Any]], None]) -> None:
    if as_json:
        click.echo(json.dumps(reply))
    else:
        show(reply)
    if reply.get("converged") is False:
        sys.exit(NOT_CONVERGED)


def stated(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, {})}
