"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import click

from cli import operating


@click.group()
@click.version_option(package_name="bayesd")
def main() -> None:
    """Fit Bayesian models over HTTP."""


for command in operating.COMMANDS:
    main.add_command(command)
