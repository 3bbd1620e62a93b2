"""Fits the parts of one share. A part that fails spoils only itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bayesd.inference import engine
from bayesd.inference.fit import Fit
from bayesd.inference.many import together
from bayesd.inference.many.division import Parts
from bayesd.inference.run import Monitor, NeedsLongQueue
from bayesd.schemas.errors import Problem
from bayesd.schemas.limits import Limits

STAGE = "fitting parts"

type Explain = Callable[[Exception], Problem]


@dataclass(frozen=True)
class Steady:
    """A monitor that shows one stage and fraction, whatever the work within them reports."""

    whole: Monitor
    stage: str
    fraction: float

    def report(self, stage: str, fraction: float) -> None:  # noqa: ARG002
        """Raises if the job is no longer wanted."""
        self.whole.report(self.stage, self.fraction)

    def expect_long(self) -> None:
        """Tells the whole job's monitor that long work follows."""
        self.whole.expect_long()


def fit_parts(
    parts: Parts, limits: Limits, monitor: Monitor, explain: Explain
) -> Iterator[tuple[str, Fit | Problem]]:
    """Yields each part's label in turn, with its fit or what `explain` makes of its failure."""
    prepared, failed = {}, {}
    for label, rows in parts:
        monitor.report("preparing", 0)
        try:
            prepared[label] = parts.prepared(label, rows, limits)
        except Exception as error:
            failed[label] = explain(error)
    starts = dict(zip(prepared, together.starts(list(prepared.values())), strict=True))
    labels = parts.division.labels
    for place, label in enumerate(labels):
        result: Fit | Problem
        own = Steady(monitor, STAGE, place / len(labels))
        try:
            result = failed.get(label) or engine.fit(prepared[label][0], own, start=starts[label])
        except NeedsLongQueue:
            raise
        except Exception as error:
            result = explain(error)
        yield label, result
