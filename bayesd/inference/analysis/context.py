"""What a question is given besides its fit and its options."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from bayesd.inference import costs, engine
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.fit import Fit
from bayesd.inference.run import Monitor, Unwatched
from bayesd.inference.tables.spelling import tidy
from bayesd.inference.tables.table import Table, read_json
from bayesd.schemas.base import Request
from bayesd.schemas.data import WithData
from bayesd.schemas.errors import InputError
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.limits import Limits

type Datasets = Callable[[str], bytes]
"""Gives the packed table that was uploaded under an id."""


def table_of(request: WithData, limits: Limits, datasets: Datasets | None = None) -> Table:
    """Returns the table that a request holds, or the uploaded one that it names.

    The further `tables` of a request to fit are attached to it.
    """

    def read(source: object) -> Table:
        if not isinstance(source, str):
            return read_json(source, limits)
        assert datasets is not None
        return Table.from_bytes(datasets(source))

    table = read_json(request.data, limits) if request.dataset is None else read(request.dataset)
    attached = {}
    for name, source in request.tables.items() if isinstance(request, FitRequest) else ():
        try:
            attached[tidy(name)] = replace(read(source), lines=None)
        except InputError as error:
            raise InputError(f"In table '{name[:200]}': {error}", ("tables", name)) from None
    return replace(table, dates=request.dates or table.dates, attached=attached)


@dataclass(frozen=True)
class RefitMonitor:
    """The monitor of one refit among several, which reports under that refit's title."""

    whole: Monitor
    number: int
    title: str

    def report(self, stage: str, fraction: float) -> None:
        """Reports progress to the whole question's monitor, which raises if it is canceled."""
        self.whole.report(f"{self.title}: {stage}", fraction)

    def expect_long(self) -> None:
        """Tells the whole question's monitor that long work follows."""
        self.whole.expect_long()


@dataclass(frozen=True)
class QuestionContext:
    """What a question is given besides its fit and its options."""

    limits: Limits = field(default_factory=Limits)
    monitor: Monitor = field(default_factory=Unwatched)
    table: Table | None = None
    """The request's own data, if it has any."""
    other_fit: Callable[[str], Fit] | None = None
    """Opens another fit by its id. Only a worker can."""

    @classmethod
    def of(
        cls,
        request: Request,
        limits: Limits,
        monitor: Monitor | None = None,
        other_fit: Callable[[str], Fit] | None = None,
        datasets: Datasets | None = None,
    ) -> Self:
        """Returns a request's context, with its data read. Raises `InputError` for bad data."""
        table = None
        if isinstance(request, WithData) and request.has_data:
            table = table_of(request, limits, datasets)
        return cls(limits, monitor or Unwatched(), table, other_fit)

    def refits(self, view: FitView, count: int, word: str) -> Iterator[RefitMonitor]:
        """Yields a monitor for each of `count` refits, which it reports as `word` 1, 2 and so on.

        If they will take long together, the monitor is told so first.
        """
        seconds = count * engine.expected_seconds(view.model, view.task.recipe.sampling)
        if seconds > costs.QUICK_REFITS / 1e9:
            self.monitor.expect_long()
        for number in range(count):
            monitor = RefitMonitor(self.monitor, number, f"{word} {number + 1} of {count}")
            monitor.report("starting", 0)
            yield monitor

    @property
    def rows(self) -> int:
        """The number of rows in the request's own data, or 1 if it has none."""
        columns = self.table.columns.values() if self.table else ()
        return max((column.rows or 1 for column in columns), default=1)
