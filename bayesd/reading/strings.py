"""Arrow's strings, and how they become labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesd.inference.arrays import Array
from bayesd.inference.tables.column import Column, PackedLabels
from bayesd.inference.tables.spelling import ABSENT_LABELS, tidy

type Strings = Any  # An Arrow array, chunked or not.

MANY_LABELS = 100_000
"""More than this are neither sorted nor made into Python's strings."""
_LONGEST_IDENTIFIER = 64
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], dtype=np.uint64)
_MIXER = 0x9E3779B97F4A7C15


def matching(cells: Strings, pattern: str) -> Array:
    return np.array(pc.match_substring_regex(cells, f"^(?:{pattern})$"), dtype=bool)


def among(cells: Strings, words: Iterable[str]) -> Array:
    return np.asarray(pc.is_in(cells, pa.array(words, pa.string())))


def bytes_of(chunk: Strings) -> tuple[Array, Array]:
    """Where each cell starts and the last one ends, in the bytes of them all."""
    _, offsets, content = chunk.buffers()
    bounds = np.frombuffer(offsets, np.int32)[chunk.offset :][: len(chunk) + 1]
    return bounds - bounds[0], np.frombuffer(content or b"", np.uint8)[bounds[0] : bounds[-1]]


def least_byte(cells: Strings, kind: type[np.int8 | np.uint8]) -> int:
    """Of all the cells, or else 127. As `int8`, it is below zero if any is not ASCII."""
    least = 127
    for chunk in cells.chunks:
        _, offsets, content = chunk.buffers()
        bounds = np.frombuffer(offsets, np.int32)[chunk.offset :]
        text = np.frombuffer(content or b"", kind)[bounds[0] : bounds[len(chunk)]]
        least = int(text.min(initial=least))
    return least


def label_column(distinct: Strings, places: Array, absent: Iterable[str]) -> Column:
    """From each row's place among some strings, which may repeat."""
    if not pc.all(pc.string_is_ascii(distinct)).as_py():
        distinct = pa.array([tidy(label) for label in distinct.to_pylist()], pa.string())
    encoded = pc.dictionary_encode(pc.if_else(among(distinct, absent), None, distinct))
    labels, codes = encoded.dictionary, np.asarray(encoded.indices.fill_null(-1))
    if len(labels) > MANY_LABELS:
        return Column(None, codes[places], PackedLabels(*bytes_of(labels)[::-1]))
    order = np.asarray(pc.sort_indices(labels))
    ranks = np.append(np.argsort(order), -1).astype(np.int32)
    return Column(None, ranks[codes].take(places), tuple(labels.take(order).to_pylist()))


def identifiers(cells: Strings) -> Column | None:
    """The column, if all its cells differ and none needs tidying.

    Sorting a number made from each cell shows this in a fifth of the time of a hash table.
    """
    whole = cells.combine_chunks()
    bounds, text = bytes_of(whole)
    lengths = np.diff(bounds)
    if not 0 < lengths.min() <= lengths.max() <= _LONGEST_IDENTIFIER or text.max() > 127:
        return None
    if text.min() <= ord(" ") and (text[np.append(bounds[:-1], bounds[1:] - 1)] <= ord(" ")).any():
        return None
    absent = ABSENT_LABELS | {"NA"}
    is_initial = np.zeros(256, dtype=bool)
    is_initial[[word.encode()[0] for word in absent if word]] = True
    if (
        whole.null_count
        or among(whole.filter(is_initial.take(text.take(bounds[:-1]))), absent).any()
    ):
        return None
    keys = np.concatenate([_digests(*bytes_of(chunk)) for chunk in cells.chunks if len(chunk)])
    keys.sort()
    if (keys[1:] == keys[:-1]).any():
        return None
    return Column(None, np.arange(len(cells), dtype=np.int32), PackedLabels(text, bounds))


def _digests(bounds: Array, text: Array) -> Array:
    """A number for each cell, from eight of its bytes at a time. Equal cells get equal ones."""
    starts, lengths = bounds[:-1].astype(np.intp), np.diff(bounds)
    padded = np.append(text, np.zeros(_LONGEST_IDENTIFIER + 8, np.uint8))
    digests = np.zeros(len(starts), np.uint64)
    for done in range(0, lengths.max(), 8):
        words = np.ndarray(len(text), "<u8", padded, done, (1,))[starts]
        if lengths.min() < done + 8:
            words &= _FIRST_BYTES.take(lengths - done, mode="clip")
        # A word of no bytes adds nothing, so the longest cell of the chunk makes no difference.
        words ^= words >> np.uint64(29)
        digests += words * np.uint64(pow(_MIXER, done + 1, 2**64))
    return digests
