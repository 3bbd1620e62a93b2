"""A recurrence as a stream: the one operation whose entries are computed in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.streams import Stream


class Earlier(NamedTuple):
    """A variable of a loop's body that holds one of its values, from so many steps before."""

    variable: Stream
    value: int
    back: int


@dataclass(frozen=True, eq=False)
class Loop:
    """The data of a `scan` stream. Its body is made of streams of length 1.

    The stream holds all values of one step, then those of the next. At both ends are as many steps
    of zeros as the body looks back.
    """

    steps: int
    given: Sequence[Stream]
    """The variables that hold the operands' entries."""
    earlier: Sequence[Earlier]
    values: Sequence[Stream]
    backward: bool = False
    """Whether it starts from the last step, so that what is earlier lies further on."""

    @property
    def margin(self) -> int:
        """The number of zeros at each end of the stream."""
        return len(self.values) * max((each.back for each in self.earlier), default=0)

    def places(self, value: int, back: int = 0) -> range:
        """Returns where the stream holds a value of each step, or of so many steps before it."""
        width = len(self.values)
        first = self.margin + value + width * (back if self.backward else -back)
        return range(first, first + width * self.steps, width)

    def over(self, operands: Sequence[Stream]) -> Stream:
        """Returns its stream, given one operand for each of `given`, of length `steps` or 1."""
        return Stream(
            "scan", tuple(operands), len(self.values) * self.steps + 2 * self.margin, self
        )


def variables(name: str, count: int) -> list[Stream]:
    """Returns so many distinct variables for a body."""
    return [streams.variable(f"{name} {number}", 1) for number in range(count)]
