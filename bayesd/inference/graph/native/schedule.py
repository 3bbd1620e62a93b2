"""Fuses streams into as few loops as their dependencies allow.

Time passes in stages. Each begins with the single values and the routines that have become ready,
and ends with one loop for each length. A stream stays in registers unless a later stage needs it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bayesd.inference.graph.flat.streams import Stream, in_order

ROUTINES = ("product", "cumulative", "call", "scan")
"""The operations that are done whole, between the fused loops."""
_IN_MEMORY = ("input", "scatter", *ROUTINES)


class Part(NamedTuple):
    """The k-th part of a `scatter`."""

    into: Stream
    k: int


@dataclass
class Block:
    """The work on each of `length` places."""

    length: int
    streams: list[Stream] = field(default_factory=list)
    """Those that it computes, in order."""
    parts: list[Part] = field(default_factory=list)
    sums: list[Stream] = field(default_factory=list)


@dataclass
class Schedule:
    """The blocks in the order in which they run. One of length 1 has no loop."""

    blocks: list[Block]
    rows: dict[Stream, int]
    """Where each stream that is kept in memory begins, in rows of lanes."""
    zeroed: range
    """The rows that scatters add to."""
    size: int


def scheduled(outputs: Sequence[Stream], inputs: Sequence[Stream]) -> Schedule:
    """Returns a schedule in which the inputs and outputs are kept in memory."""
    order = in_order([*inputs, *outputs])
    ready: dict[Stream, int] = {}
    blocks: dict[tuple[int, int], Block] = {}
    wanted: dict[tuple[int, int], list[Stream]] = defaultdict(list)
    kept = dict.fromkeys(stream for stream in order if stream.operation in _IN_MEMORY)

    def block_for(stream: Stream, length: int) -> Block:
        key = ready[stream], length
        wanted[key].append(stream)
        return blocks.setdefault(key, Block(length))

    def whole(stream: Stream) -> int:
        """Keeps a stream in memory, and returns the stage from which all of it can be read."""
        if stream.is_constant or stream.operation in _IN_MEMORY:
            return ready[stream]
        kept[stream] = None
        block_for(stream, stream.length)
        return ready[stream] + (stream.length > 1)

    for stream in order:
        operands = stream.operands
        if stream.operation in ("take", *ROUTINES):
            ready[stream] = max(map(whole, operands))
        else:
            ready[stream] = max((ready[operand] for operand in operands), default=0)
        if stream.operation == "sum":
            block_for(operands[0], operands[0].length).sums.append(stream)
            ready[stream] += 1
        elif stream.operation == "scatter":
            for k, (part, places) in enumerate(zip(operands, stream.data, strict=True)):
                block_for(part, len(places)).parts.append(Part(stream, k))
            ready[stream] += 1
        if stream.operation in ROUTINES or (stream.length == 1 and not stream.is_constant):
            block_for(stream, 1).streams.append(stream)
    for output in outputs:
        whole(output)
    computed: set[Stream] = set()
    for key in sorted(key for key in blocks if key[1] > 1):
        blocks[key].streams = _needed(wanted[key], computed, kept)
    return _in_memory([blocks[key] for key in sorted(blocks)], list(kept))


def _needed(
    wanted: Sequence[Stream], computed: set[Stream], kept: dict[Stream, None]
) -> list[Stream]:
    """What a loop must compute. What an earlier one has computed is kept for it instead."""
    own: dict[Stream, None] = {}
    pending = [(stream, False) for stream in reversed(wanted)]
    while pending:
        stream, is_ready = pending.pop()
        if is_ready:
            own[stream] = None
        elif stream.length == 1 or stream.operation in ("constant", *_IN_MEMORY) or stream in own:
            continue
        elif stream.operation == "take":  # To read it again costs no more than to keep it.
            own[stream] = None
        elif stream in computed:
            kept[stream] = None
        else:
            pending += [(stream, True), *((each, False) for each in reversed(stream.operands))]
    computed.update(own)
    return list(own)


def _in_memory(blocks: list[Block], kept: list[Stream]) -> Schedule:
    rows, size, zeroed = {}, 0, 0
    for stream in sorted(kept, key=lambda stream: stream.operation != "scatter"):
        rows[stream], size = size, size + stream.length
        zeroed = size if stream.operation == "scatter" else zeroed
    return Schedule(blocks, rows, range(zeroed), size)
