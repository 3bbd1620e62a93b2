"""Arrow files (Feather) and streams.

pyarrow unpacks a compressed buffer to whatever size it declares, and does not tell that size
beforehand. So the sizes are read here, from the format's FlatBuffers (Message.fbs and File.fbs).
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bayesd.inference.tables.table import Table, table_from
from bayesd.reading import typed
from bayesd.reading.unpacking import CELL_BYTES, refuse_expansion
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

# The places of fields in their tables.
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_BATCH_NODES, _BATCH_BUFFERS, _BATCH_COMPRESSION = 1, 2, 3
# About what pyarrow spends on an array, however short it is.
_ARRAY_BYTES = 256


@dataclass(frozen=True)
class _FlatTable:
    """A table of FlatBuffers. One that points outside its bytes raises `struct.error`."""

    content: Any
    start: int

    @classmethod
    def root(cls, content: Any) -> "_FlatTable":
        return cls(content, *struct.unpack_from("<I", content))

    def _number(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self.content, at)[0])

    def target(self, field: int) -> int:
        """Where the table or vector in a field starts, or 0 if the field is absent."""
        index, entry = self.start - self._number("<i", self.start), 4 + 2 * field
        offset = self._number("<H", index + entry) if entry < self._number("<H", index) else 0
        return offset and self.start + offset + self._number("<I", self.start + offset)

    def table(self, field: int) -> "_FlatTable":
        return _FlatTable(self.content, self.target(field))

    def structs(self, field: int, width: int) -> list[list[int]]:
        """The items of a vector, each of so many 8-byte integers."""
        at = self.target(field)
        count = at and self._number("<I", at)
        items = np.frombuffer(self.content, "<i8", count * width, at + 4)
        return list(items.reshape(count, width).tolist())


def read_arrow(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    is_file = content.startswith(b"ARROW1")
    try:
        size = 0
        for message in _in_file(content) if is_file else pa.ipc.MessageReader.open_stream(content):
            refuse_expansion(size := size + _unpacked_bytes(message), limits)
        stored = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(content).read_all()
        typed.require_shape(stored.num_rows, stored.num_columns, limits)
        stored.validate()
        refuse_expansion(sum(_viewed_bytes(a) for c in stored.columns for a in c.chunks), limits)
        cells = dict(zip(stored.column_names, stored.columns, strict=True))
        declared = typed.declared_categories(stored.schema)
        return table_from(typed.read_columns(stored.schema, cells, declared, options))
    except (pa.ArrowException, EOFError, IndexError, OSError, ValueError, struct.error) as error:
        raise InputError(f"The Arrow file is damaged: {error}") from None


def _in_file(content: bytes) -> Iterator[Any]:
    """The messages that the footer lists, which are those that a reader will follow."""
    [length] = struct.unpack_from("<I", content, len(content) - 10)
    footer, whole = _FlatTable.root(content[-10 - length : -10]), pa.py_buffer(content)
    for field in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for offset, *_ in footer.structs(field, 3):
            yield pa.ipc.read_message(whole.slice(offset))


def _unpacked_bytes(message: Any) -> int:
    if message.type not in ("record batch", "dictionary"):
        return 0
    batch = _FlatTable.root(message.metadata).table(_MESSAGE_HEADER)
    batch = batch.table(_DICTIONARY_DATA) if message.type == "dictionary" else batch
    is_packed, size = batch.target(_BATCH_COMPRESSION), 0
    for offset, length in batch.structs(_BATCH_BUFFERS, 2):
        stated = struct.unpack_from("<q", message.body, offset) if is_packed and length else ()
        size += max(0, length, *stated)
    lengths = (length for length, _ in batch.structs(_BATCH_NODES, 2))
    return max(size, sum(max(CELL_BYTES * length, _ARRAY_BYTES) for length in lengths))


def _viewed_bytes(array: Any) -> int:
    """The length of all the strings of an array of views, any number of which may share bytes."""
    array = getattr(array, "storage", array)
    array = getattr(array, "dictionary", array)
    if array.type not in (pa.string_view(), pa.binary_view()) or not len(array):
        return 0
    return int(np.frombuffer(array.buffers()[1], "<u4", 4 * len(array))[::4].sum())
