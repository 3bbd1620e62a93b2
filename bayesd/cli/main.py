"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import click

from bayesd.cli import analysing, client, fitting, host, operating

__all__ = ["analysing", "fitting", "main"]


@click.group()
@click.version_option(package_name="bayesd")
@click.pass_context
def main(context: click.Context) -> None:
    """Fit Bayesian models over HTTP.

    Start a service with `bayesd serve`; then try `bayesd fit data.csv "y ~ x"`.

    \b
    Exit codes: 0 done, 1 refused or failed, 2 wrong usage,
    3 not converged, 4 no service, 130 interrupted.
    """
    if context.invoked_subcommand in {command.name for command in operating.COMMANDS}:
        host.require_unix()


for command in (*client.COMMANDS, *operating.COMMANDS):
    main.add_command(command)
