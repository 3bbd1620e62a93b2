"""A value as it was some steps earlier in the same series, and values that refer to themselves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import (
    Apply,
    Given,
    GraphError,
    Node,
    constant,
    walk,
    walk_rows,
)
from bayesd.inference.graph.operations import ELEMENTWISE
from bayesd.inference.graph.scan import Scan
from bayesd.inference.model.time.history import Historic, by_row, historic, meanings, of_rows
from bayesd.inference.tables.timeline import Timeline


@dataclass(eq=False)
class Lag:
    """The meaning of `lag(source, back, first=first)`."""

    back: int
    first: Node | None
    source: Node = field(default_factory=Node)
    """One number in each row. In a recurrence it is filled in last, and holds this lag itself."""
    defined: Array | None = None
    """A mask of the fitted rows in which it has a value; None if all have."""


def lags_under(nodes: Iterable[Node]) -> list[Lag]:
    """Returns the lags that these nodes read, and those that their sources read in turn."""
    found = meanings(nodes, Lag)
    for lag in found:
        found += [each for each in meanings([lag.source], Lag) if each not in found]
    return found


def defined_rows(nodes: Iterable[Node]) -> Array | None:
    """Returns a mask of the fitted rows in which every lag of these has a value; None for all."""
    masks = [lag.defined for lag in meanings(nodes, Lag) if lag.defined is not None]
    return np.all(masks, axis=0) if masks else None


def lagged(source: Node, back: int, first: Node | None, timeline: Timeline) -> Node:
    """Returns a value as it was so many steps before each row.

    `first` stands for the time before a series' first value. A row has no value if it lacks that,
    or if the step is a gap. Another row's then stands in, and a likelihood leaves the row out.
    """
    earlier, known = (
        timeline.rows_at(timeline.owners, timeline.steps - back),
        defined_rows([source]),
    )
    known = np.ones(len(earlier), dtype=bool) if known is None else known
    has_value, beginnings = (earlier >= 0) & known[earlier], timeline.grid.last + 1
    if not has_value.any():
        raise GraphError(
            f"no row has one {back} step(s) before it, where a step of '{timeline.time}' is "
            f"{timeline.unit.words}."
        )
    places = np.where(has_value, earlier, earlier[has_value][0])
    value = by_row(of_rows(source, places, timeline), np.arange(len(places)), timeline)
    if first:
        np.minimum.at(beginnings, timeline.owners[known], timeline.steps[known])
        is_early = timeline.steps - back < beginnings[timeline.owners]
        value = apply("where", Given((), is_early * 1.0, rows=len(places)), first, value)
        has_value |= is_early
    return historic(value, Lag(back, first, source, None if has_value.all() else has_value))


def opened(back: int, first: Node, timeline: Timeline) -> Historic:
    """Returns a lag whose source is yet to be built. Nothing may evaluate it before `close`."""
    options = {"rank": 0, "to": ()}
    return Historic("reshape", options, Lag(back, first), rows=len(timeline.steps), varies=True)


def is_open(node: Node) -> bool:
    """Whether a node depends on a lag that has not been closed."""
    return any(isinstance(each, Historic) and not each.operands for each in walk([node]))


def close(marks: Sequence[Historic], sources: Sequence[Node], timeline: Timeline) -> None:
    """Gives open lags their values: those of one recurrence, in which all are computed together.

    Raises `GraphError` if a series has a gap, or a source is more than arithmetic on the lags.
    """
    _require_no_gap(timeline)
    order, scan = timeline.rows[:-1], Scan(timeline.grid.size)
    ages, known = scan.given(constant(timeline.grid.ages)), defined_rows(sources)
    known = np.ones(len(order), dtype=bool) if known is None else known
    # A source has no value while a lag of its own has none, so `first` stands for longer.
    waits = np.bincount(timeline.owners, ~known)
    ages = (
        apply("-", ages, scan.given(constant(waits[timeline.grid.runs]))) if waits.any() else ages
    )
    lags = [each for mark in marks for each in meanings([mark], Lag)]
    step: dict[Node, Node] = {}
    for number, (mark, lag) in enumerate(zip(marks, lags, strict=True)):
        assert lag.first
        first = scan.given(of_rows(lag.first, order, timeline))
        step[mark] = apply(
            "where", apply("<", ages, lag.back), first, scan.earlier(number, lag.back)
        )

    def in_step(node: Node) -> Node:
        if node not in step and (node.rank or is_open(node)):
            raise GraphError("a value that refers to itself may use arithmetic on one number only.")
        return step.get(node) or scan.given(of_rows(node, order, timeline))

    for node in walk_rows(sources):
        is_moving = node not in step and not step.keys().isdisjoint(node.operands)
        if is_moving and isinstance(node, Apply) and node.operation in ELEMENTWISE:
            step[node] = apply(node.operation, *map(in_step, node.operands))
    found = scan.run(list(map(in_step, sources)), len(sources))
    for mark, lag, source, values in zip(marks, lags, sources, found, strict=True):
        is_early = timeline.grid.ages[timeline.cells] - waits[timeline.owners] < lag.back
        value = by_row(values, (timeline.cells - lag.back).clip(0), timeline)
        value = apply("where", Given((), is_early * 1.0, rows=len(order)), lag.first or 0, value)
        # The only change that a node ever sees: what was built on it meanwhile must stay valid.
        object.__setattr__(mark, "operands", (value,))
        lag.source = source


def _require_no_gap(timeline: Timeline) -> None:
    if len(gaps := np.flatnonzero(timeline.rows[:-1] < 0)):
        place = timeline.name(timeline.grid.runs[gaps[0]], timeline.grid.steps[gaps[0]])
        raise GraphError(
            f"a value that is carried from step to step needs a row for every step of "
            f"{timeline.unit.words}, but there is none for {place} ({len(gaps):,} in all). Add "
            "those rows; a response may be missing in them, under mi(). Or, if the rows follow "
            "each other as trading days do, number them 1, 2, 3 and use that as the time."
        )
