"""Joins short streams that are computed alike, so that one loop takes the place of all their code.

A model with hundreds of priors of one form then compiles as quickly as one with a vector of them.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.streams import FUNCTIONS, Places, Stream, as_array

# Fewer than this many compile quickly enough, and run sooner in registers.
_MANY = 24
# Longer ones share a loop with the rows, which joining them would push out of the cache.
_LONGEST = 256


def looped(outputs: Sequence[Stream]) -> list[Stream]:
    """Returns equal streams, in which each large set of like operations is one operation."""
    order = streams.in_order(outputs)
    kinds = _kinds(order)
    joined = {stream for kind in kinds if len(kind) >= _MANY for stream in kind if stream.operands}
    if not joined:
        return list(outputs)
    uses = Counter([*outputs, *(operand for stream in order for operand in stream.operands)])
    sums = {s for s in order if s.operation == "+" and s.length == 1 and s not in joined}
    partial_sums = {each for s in sums for each in s.operands if each in sums and uses[each] == 1}
    new: dict[Stream, Stream] = {}
    for kind in kinds:
        if kind[0] in joined and kind[0].operation != "take":
            new.update(zip(kind, _together(kind, new), strict=True))
            continue
        for stream in kind:
            if stream not in sums:
                new[stream] = _again(stream, [new[operand] for operand in stream.operands])
            elif stream not in partial_sums:
                new[stream] = _sum([new[term] for term in _terms(stream, partial_sums)])
    return [streams.at_length(new[output], output.length) for output in outputs]


def _kinds(order: Sequence[Stream]) -> list[list[Stream]]:
    """The streams that are made by the same steps, each kind after those of its operands."""
    numbers: dict[object, int] = {}
    kind_of: dict[Stream, int] = {}
    kinds: dict[int, list[Stream]] = defaultdict(list)
    for stream in order:
        operation, key = stream.operation, object()
        can_join = operation in FUNCTIONS or operation in ("take", "sum")
        if not stream.operands or (can_join and stream.length <= _LONGEST):
            key = operation, *(kind_of[operand] for operand in stream.operands)
        kind_of[stream] = numbers.setdefault(key, len(numbers))
        kinds[kind_of[stream]].append(stream)
    return list(kinds.values())


def _together(kind: Sequence[Stream], new: Mapping[Stream, Stream]) -> list[Stream]:
    """Each stream of a kind, as its own part of one that holds them all."""
    operation = kind[0].operation
    lengths = [(each.operands[0] if operation == "sum" else each).length for each in kind]
    ends = np.cumsum(lengths).tolist()
    places = [range(end - length, end) for end, length in zip(ends, lengths, strict=True)]
    operands = [
        _scattered(ends[-1], [new[each] for each in own], places)
        for own in zip(*(each.operands for each in kind), strict=True)
    ]
    if operation == "sum":
        whole = streams.scatter(len(kind), [(operands[0], np.arange(len(kind)).repeat(lengths))])
        places = [range(k, k + 1) for k in range(len(kind))]
    else:
        whole = streams.apply(operation, *operands)
    return [streams.take(whole, own) for own in places]


def _again(stream: Stream, operands: Sequence[Stream]) -> Stream:
    """The same operation on equal operands, any of which may have shrunk to length 1."""
    if stream.operation == "scatter" and len(operands) >= _MANY:
        return _scattered(stream.length, operands, stream.data)
    if tuple(operands) == stream.operands:
        return stream
    match stream.operation:
        case "take":
            return streams.take(operands[0], stream.data)
        case "sum":
            return streams.total(operands[0], stream.operands[0].length)
        case operation if operation in FUNCTIONS:
            return streams.apply(operation, *operands)
    whole = map(streams.at_length, operands, (operand.length for operand in stream.operands))
    return Stream(stream.operation, tuple(whole), stream.length, stream.data)


def _origin(stream: Stream, length: int) -> tuple[Stream, Array]:
    """The stream that this one's entries are copied from, and their places there."""
    is_copy = stream.operation == "take"
    places = as_array(stream.data if is_copy else range(stream.length))
    return stream.operands[0] if is_copy else stream, places.repeat(length // len(places))


def _scattered(length: int, parts: Sequence[Stream], places: Sequence[Places]) -> Stream:
    """A scatter with one part for each stream that is copied from, and one for all constants."""
    found: dict[Stream | None, list[tuple[Array, Array]]] = defaultdict(list)
    for part, own in zip(parts, places, strict=True):
        source, entries = _origin(part, len(own))
        if source.is_constant:
            found[None].append((source.data[entries], as_array(own)))
        else:
            found[source].append((entries, as_array(own)))
    merged = []
    for origin, pairs in found.items():
        entries, own = map(np.concatenate, zip(*pairs, strict=True))
        part = streams.take(origin, entries) if origin else streams.constant(entries)
        if len(found) == 1 and np.array_equal(own, np.arange(length)):
            return part
        merged.append((part, own))
    return streams.scatter(length, merged)


def _terms(total: Stream, partial_sums: Container[Stream]) -> list[Stream]:
    terms, pending = [], list(total.operands)
    while pending:
        if (term := pending.pop()) in partial_sums:
            pending += term.operands
        else:
            terms.append(term)
    return terms


def _sum(terms: Sequence[Stream]) -> Stream:
    """Of single values. Those that are copied from one stream are added in a loop."""
    found: dict[Stream, list[Array]] = defaultdict(list)
    for term in sorted(terms, key=lambda term: not term.is_constant):
        source, places = _origin(term, 1)
        found[source].append(places)
    return streams.add(
        streams.total(streams.take(source, np.concatenate(own)), len(own))
        for source, own in found.items()
    )
