"""A bar on standard error that follows a job."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bayesd.client.errors import Json


def is_watched() -> bool:
    """Whether somebody would see a bar: in a terminal or a notebook, and not in a log."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def waiting_for(job: Json) -> str:
    """The sentence that says why a job is queued, safe for a terminal; or nothing."""
    return ascii(waiting["message"])[1:-1] if (waiting := job.get("waiting")) else ""


@contextmanager
def bar() -> Iterator[Callable[[Json], None]]:
    """Gives a function that shows a job's state. The bar is gone afterwards."""
    from tqdm import tqdm

    layout = "{desc} |{bar}| {percentage:3.0f}% {elapsed}"
    # With a size of its own, since a container's terminal may claim to have none.
    with tqdm(total=1, leave=False, bar_format=layout, ncols=79, nrows=20) as shown:

        def show(job: Json) -> None:
            shown.n = min(job["progress"]["fraction"], 1)
            stage = f"Job {job['id']}: {ascii(job['progress']['stage'])[1:-1]}"
            # The sentence needs the whole line, and there is no progress to show beside it.
            shown.bar_format = "{elapsed} {desc}" if waiting_for(job) else layout
            shown.set_description_str(waiting_for(job) or stage)

        yield show
