"""Marks the values that a row alone does not give, so that a forecast can continue them."""

from collections.abc import Iterable
from dataclasses import dataclass

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import whole
from bayesd.inference.graph.nodes import Apply, Given, Node, walk_rows
from bayesd.inference.tables.timeline import Timeline


@dataclass(frozen=True, eq=False, repr=False)
class Historic(Apply):
    """In the fitted rows, just its operand. In any others, it follows from its `meaning`."""

    meaning: object


def historic(value: Node, meaning: object) -> Historic:
    """Returns a value by row, marked with what it means."""
    return Historic(
        "reshape",
        {"rank": value.rank, "to": value.shape},
        meaning,
        shape=value.shape,
        rows=value.rows,
        operands=(value,),
        varies=value.varies,
    )


def meanings[M](nodes: Iterable[Node], kind: type[M]) -> list[M]:
    """Returns the meanings of one kind that these nodes read by row, each once."""
    marked = (node.meaning for node in walk_rows(nodes) if isinstance(node, Historic))
    return list(dict.fromkeys(each for each in marked if isinstance(each, kind)))


def is_carried(node: Node) -> bool:
    """Whether a node is a value that new rows cannot give without their series' other steps."""
    return isinstance(node, Historic) and not isinstance(node.meaning, Trend)


def by_row(vector: Node, places: Array, timeline: Timeline) -> Node:
    """Returns for each fitted row the entry of a vector at that row's place."""
    return algebra.gather(vector, Given(timeline.columns, places, rows=len(places)))


def of_rows(node: Node, rows: Array, timeline: Timeline) -> Node:
    """Returns one number by row as a vector of its values in these fitted rows.

    One that has no rows is returned as it is.
    """
    return whole(node, timeline.table, rows)


@dataclass(frozen=True)
class Outcome:
    """The meaning of a new draw of some response columns, which later steps read by a lag."""

    columns: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Trend:
    """The meaning of a broken line, which goes on changing after the fitted times."""

    times: Node
    changes: str
    """The parameter whose prior new changes are drawn from."""
    end: float
    spacing: float
    """There is one change in each interval of this length."""
    axes: Array
    """The principal components of the changes' columns, from the smoothest to the roughest."""
    beside: Node | None
    """For swings: those that would do the same as the trend's changes of slope."""
    lasts: bool
    """Whether a change is of the slope, for good. Else it is a swing: the line leaves its course
    over one interval, and returns over the next."""

    def new(self, times: Node, interval: int, share: Node | float) -> Node:
        """Returns what a change of 1 adds that comes so far into an interval after the end."""
        knot = apply("+", self.end, apply("*", self.spacing, apply("+", share, interval)))
        since = apply("-", times, knot)
        if not self.lasts:
            since = apply("-", 1, apply("/", apply("abs", since), self.spacing))
        return apply("maximum", since, 0)
