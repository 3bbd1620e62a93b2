"""How a client command can end, with the exit code of each. Click takes 2 for wrong usage."""

import click

NOT_CONVERGED = 3
INTERRUPTED = 130


def printable(text: object) -> str:
    """A name or a label must not move the cursor, set a colour or start a line of its own."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class Refused(click.ClickException):
    """The request was wrong, or the job failed or was canceled."""

    exit_code = 1

    def __init__(self, *lines: str) -> None:
        super().__init__("\n".join(map(printable, lines)))


class Unreachable(Refused):
    """The same command may work later."""

    exit_code = 4
