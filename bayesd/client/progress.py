"""A bar on standard error that follows a job."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bayesd.client.errors import Json


def is_watched() -> bool:
    """Whether somebody would see a bar: in a terminal or a notebook, and not in a log."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def bar() -> Iterator[Callable[[Json], None]]:
    """Gives a function that shows a job's state. The bar is gone afterwards."""
    from tqdm import tqdm

    layout = "{desc} |{bar}| {percentage:3.0f}% {elapsed}"
    # With a size of its own, since a container's terminal may claim to have none.
    with tqdm(total=1, leave=False, bar_format=layout, ncols=79, nrows=20) as shown:

        def show(job: Json) -> None:
            shown.n = min(job["progress"]["fraction"], 1)
            shown.set_description_str(f"Job {job['id']}: {ascii(job['progress']['stage'])[1:-1]}")

        yield show
