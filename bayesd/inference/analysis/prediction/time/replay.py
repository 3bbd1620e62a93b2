"""Follows a model's lags through new rows, step by step, drawing the responses that they read."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesd.inference.analysis.prediction.time.places import Window
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import (
    Node,
    Numbers,
    Parameter,
    RowInput,
    Statistic,
    columns_of,
    constant,
    walk,
)
from bayesd.inference.model.imputation import KnownValue
from bayesd.inference.model.time.errors import ErrorPart
from bayesd.inference.model.time.history import Historic, Outcome, Trend, meanings
from bayesd.inference.model.time.lags import Lag, lags_under
from bayesd.inference.model.time.latent import Path
from bayesd.schemas.errors import InputError

type Reader = Callable[[slice], Array]
"""Gives some draws of a value in a window's cells: (cells or 1, draws or 1, *shape)."""

_BATCH_VALUES = 2**22


def fed_back(view: ModelView, kept: Sequence[str] = ()) -> dict[str, ResponseView]:
    """Returns the responses that a lag reads, by column. Those that are `kept` count as data."""
    read = columns_of(*(lag.source for lag in lags_under(view.model.nodes)))
    return {name: view.responses[name] for name in read if name in view.responses.keys() - {*kept}}


def follows_itself(nodes: Sequence[Node], responses: Collection[str]) -> bool:
    """Whether these nodes hold a process in time, or read one of these responses by a lag."""
    read = columns_of(*(lag.source for lag in lags_under(nodes)))
    return bool(meanings(nodes, ErrorPart) or meanings(nodes, Path) or {*read} & {*responses})


@dataclass(frozen=True)
class Step:
    """The graph of one step. Its inputs are lags, whether to draw, and what needs no history."""

    lags: dict[Lag, Node]
    """The input that holds each."""
    is_drawn: Node
    inputs: dict[Node, Node]
    """The same for each of the model's nodes that does not depend on a lag or a drawn response."""
    sources: dict[Lag, Node]
    outcomes: dict[str, Node]
    """A draw of each response's column, with categories as codes."""

    @classmethod
    def of(cls, view: ModelView, lags: Sequence[Lag], drawn: Mapping[str, ResponseView]) -> "Step":
        """Builds it for these lags, which read the `drawn` responses from new draws.

        Raises `InputError` if one of those cannot be drawn, or not be read as the lag reads it.
        """
        step = cls({lag: _input(()) for lag in lags}, _input(()), {}, {}, {})
        moving: dict[Node, Node] = {}

        def operands(node: Node) -> Sequence[Node]:
            is_closed = isinstance(node, Historic) and not isinstance(node.meaning, Outcome | Trend)
            return () if is_closed or not node.rows or node in moving else node.operands

        def held(node: Node) -> Node:
            return moving.get(node) or step.inputs.setdefault(node, _input(node.shape))

        def in_step(root: Node) -> Node:
            for node in walk([root], operands):
                if node in moving or not node.rows:
                    continue
                if isinstance(node, Historic) and isinstance(node.meaning, Lag):
                    moving[node] = step.lags[node.meaning]
                elif isinstance(node, RowInput) and not drawn.keys().isdisjoint(node.columns):
                    new = _reading(node, drawn, outcome(node.columns[0]), view)
                    moving[node] = apply("where", step.is_drawn, new, held(node))
                elif (isinstance(node, Statistic) and node.kind == "draw") or any(
                    each in moving for each in operands(node)
                ):
                    own = tuple(map(held, node.operands))
                    moving[node] = replace(node, operands=own, rows=1, varies=True)
            return held(root)

        def outcome(name: str) -> Node:
            if name not in step.outcomes:
                whole = view.predictable(name, ("data",))[0].whole
                value = in_step(whole.coded_draw())
                for k, column in enumerate(whole.columns):
                    step.outcomes[column] = (
                        algebra.select(value, k) if whole.name != name else value
                    )
            return step.outcomes[name]

        step.sources.update({lag: in_step(lag.source) for lag in lags})
        return step

    def reach(self, node: Node) -> int:
        """Returns the fewest steps after which one of its `inputs` matters."""
        own = self.inputs[node]
        return min((lag.back for lag, n in self.sources.items() if own in walk([n])), default=1)


def _input(shape: tuple[int, ...]) -> Node:
    return Parameter("\0step", shape=shape, rows=1)


def _reading(
    reading: RowInput, drawn: Mapping[str, ResponseView], value: Node, view: ModelView
) -> Node:
    """What a row input would read, if its column held this value."""
    name, table = reading.columns[0], view.model.table
    if isinstance(reading, KnownValue):
        raise InputError(
            f"A lag of mi({name}) cannot be carried into other rows. Fill the gaps of '{name}', "
            'or leave out its mi() and send "missing": "drop".',
            ("data",),
        )
    if reading.columns[1:] or not (drawn[name].categories or isinstance(reading, Numbers)):
        raise InputError(
            f"A lag reads '{name}' by its labels, so it cannot be forecast.", ("data",)
        )
    if not (categories := drawn[name].categories):
        return value
    by_code = np.full(len(categories.labels), np.nan)
    by_code[from_data(drawn[name].value, table).astype(int)] = from_data(reading, table)
    return algebra.gather(constant(by_code), value)


@dataclass(frozen=True)
class Replay:
    """A step, with all that it needs in the cells of a window."""

    step: Step
    window: Window
    drawn: Array
    """A mask of the cells whose responses are drawn, and not read."""
    inputs: Mapping[Node, Reader]
    before: Mapping[Lag, Reader]
    """Each lag where it reads a step before the window; else NaN."""
    firsts: Mapping[Lag, Reader]
    """What it is, if it has nothing to read."""

    def run(self, draws: int, rng: np.random.Generator) -> dict[Lag | str, Array]:
        """Returns each lag and each drawn column, as (draws, cells); NaN where there is none."""
        size = self.window.grid.size
        keys: list[Lag | str] = [*self.step.lags, *self.step.outcomes]
        found = {key: np.empty((size, draws)) for key in keys}
        count = max(1, _BATCH_VALUES // size)
        for start in range(0, draws, count):
            batch = slice(start, min(start + count, draws))
            self._follow({key: own[:, batch] for key, own in found.items()}, batch, rng)
        return {key: own.T for key, own in found.items()}

    @cached_property
    def _program(self) -> Program:
        step = self.step
        inputs = [step.is_drawn, *step.lags.values(), *step.inputs.values()]
        outputs = [*step.sources.values(), *step.outcomes.values()]
        return Program(outputs, self.window.places.timeline.table, inputs=inputs)

    def _waves(self) -> Iterator[tuple[Array, Array]]:
        """The first cell of every series, then the second, with how many follow each."""
        grid = self.window.grid
        starts, lengths = grid.offsets[:-1], np.diff(grid.offsets)
        for age in range(lengths.max()):
            yield starts[lengths > age] + age, lengths[lengths > age] - age - 1

    def _follow(
        self, found: Mapping[Lag | str, Array], batch: slice, rng: np.random.Generator
    ) -> None:
        step, drawn = self.step, self.drawn[:, None] * 1.0
        inputs = [self.inputs[node](batch) for node in step.inputs]
        firsts = {lag: read(batch) for lag, read in self.firsts.items()}
        for lag in step.lags:
            found[lag][:] = self.before[lag](batch)
        for cells, later in self._waves():
            for lag, first in firsts.items():
                own = found[lag][cells]
                found[lag][cells] = np.where(np.isnan(own), first[cells], own)
            given = [drawn, *(found[lag] for lag in step.lags), *inputs]
            given = [each[cells] if len(each) > 1 else each for each in given]
            results = iter(
                self._program.of_inputs(given, len(cells), batch.stop - batch.start, rng)
            )
            for lag, value in zip(step.sources, results, strict=False):
                is_read = later >= lag.back
                found[lag][cells[is_read] + lag.back] = value[is_read] if len(value) > 1 else value
            for name, value in zip(step.outcomes, results, strict=True):
                found[name][cells] = value
