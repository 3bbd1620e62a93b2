"""NetCDF-4 files, through h5py: xarray takes ten times as long, and is not safe in threads.

It uses h5py's low-level calls, as its objects cost more than a small fit's numbers do.
"""

import io
import math
import mmap
from collections.abc import Buffer
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5ds, h5g, h5l, h5p, h5s, h5t

from bayesd.schemas.archive import Archive, Group, Labelled

MEDIA_TYPE = "application/x-netcdf"
SIGNATURE = b"\x89HDF"
# How the NetCDF library marks a dimension that has no coordinate values.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable.{:10d}"
_LONGEST_NUMBERED = 1_000_000
_COPIED_BYTES = 2**23
_UTF8_NAME = h5p.create(h5p.LINK_CREATE)
_UTF8_NAME.set_char_encoding(h5t.CSET_UTF8)
_UNTIMED = h5p.create(h5p.DATASET_CREATE)
_UNTIMED.set_obj_track_times(False)
_ORDERED = h5p.create(h5p.GROUP_CREATE)
_ORDERED.set_obj_track_times(False)
_ORDERED.set_link_creation_order(h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
_ORDERED.set_attr_creation_order(h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
_SCALAR = h5s.create(h5s.SCALAR)
_TEXT = h5py.string_dtype()


@cache
def _types(dtype: np.dtype) -> tuple[h5t.TypeID, h5t.TypeID]:
    """In the file, and in memory."""
    return h5t.py_create(dtype, logical=True), h5t.py_create(dtype)


class _Output(io.FileIO):
    """Keeps a failure from HDF5, which would crash on it, or drop it and leave a gap."""

    failure: OSError | None = None

    def write(self, content: Buffer, /) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


def write(archive: Archive, path: Path) -> None:
    """Raises `OSError` unless every byte was written."""
    with _Output(path, "w+") as output:
        try:
            write_to(archive, output)
        finally:
            if output.failure:
                raise output.failure


def write_to(archive: Archive, target: BinaryIO) -> None:
    with h5py.File(target, "w", track_order=True, alignment_interval=8) as file:
        root = h5g.open(file.id, b"/")
        for name, value in archive.attributes.items():
            _write_attribute(root, name, value)
        for name, group in archive.groups.items():
            _write_group(h5g.create(root, name.encode(), gcpl=_ORDERED), group)


def _write_attribute(target: h5g.GroupID | h5d.DatasetID, name: str, text: str) -> None:
    stored, held = _types(_TEXT)
    h5a.create(target, name.encode(), stored, _SCALAR).write(np.array(text, _TEXT), held)


def _write_group(target: h5g.GroupID, group: Group) -> None:
    scales = {}
    for variable in group.variables.values():
        for dim, length in zip(variable.dims, variable.values.shape, strict=True):
            if dim not in scales:
                scales[dim] = _write_dimension(target, dim, length, group.coords.get(dim))
    # All are declared, then filled, then labelled, so that their numbers lie end to end.
    arrays = {name: _storable(variable.values) for name, variable in group.variables.items()}
    datasets = [_create(target, name, own.shape, own.dtype) for name, own in arrays.items()]
    for dataset, values in zip(datasets, arrays.values(), strict=True):
        _fill(dataset, values)
    for dataset, variable in zip(datasets, group.variables.values(), strict=True):
        if variable.values.dtype == bool:  # NetCDF has no such type; this is xarray's convention.
            _write_attribute(dataset, "dtype", "bool")
        for axis, dim in enumerate(variable.dims):
            h5ds.attach_scale(dataset, scales[dim], axis)


def _write_dimension(
    target: h5g.GroupID, name: str, length: int, labels: tuple[str, ...] | None
) -> h5d.DatasetID:
    if labels is None and (name == "byte" or length > _LONGEST_NUMBERED):
        scale = _create(target, name, (length,), np.dtype("f4"))
        h5ds.set_scale(scale, _BARE_DIMENSION.format(length).encode())
        return scale
    values = np.arange(length) if labels is None else _storable(np.array(labels, dtype=object))
    _fill(scale := _create(target, name, values.shape, values.dtype), values)
    h5ds.set_scale(scale, name.encode())
    return scale


def _create(
    target: h5g.GroupID, name: str, shape: tuple[int, ...], dtype: np.dtype
) -> h5d.DatasetID:
    kind, space = _types(dtype)[0], h5s.create_simple(shape)
    return h5d.create(target, name.encode(), kind, space, dcpl=_UNTIMED, lcpl=_UTF8_NAME)


def _storable(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:  # HDF5 ends a string at a NUL.
        texts = [text.replace("\0", "\ufffd") for text in values.flat]
        return np.array(texts, dtype=_TEXT).reshape(values.shape)
    return values.view(np.int8) if values.dtype == bool else values


def _fill(dataset: h5d.DatasetID, values: np.ndarray) -> None:
    if values.nbytes > _COPIED_BYTES and not values.flags.c_contiguous:
        _write_in_parts(h5py.Dataset(dataset), values)
    else:
        dataset.write(h5s.ALL, h5s.ALL, np.asarray(values, order="C"), _types(values.dtype)[1])


def _write_in_parts(dataset: h5py.Dataset, values: np.ndarray, at: tuple[int, ...] = ()) -> None:
    """Draws lie in another order in memory, and a reordered copy of all would double it."""
    step = _COPIED_BYTES // values[0].nbytes
    for start in range(0, len(values), step or 1):
        if step:
            dataset[*at, start : start + step] = values[start : start + step]
        else:
            _write_in_parts(dataset, values[start], (*at, start))


class NotPlain(ValueError):
    """The file uses more of HDF5 than `write` does. The message is a clause that says what."""


def read(source: Path, *, mapped: bool = False) -> Archive:
    """The values and attributes, without the names of dimensions, which bayesd does not need.

    HDF5 only says where each array lies, so nothing is unpacked and no other file is opened. If
    `mapped`, the arrays' bytes are read when they are used, and the file must never change.
    """
    with h5py.File(source, "r", locking=False) as file:
        places = {
            name: _places(h5g.open(file.id, name.encode())) for name in _members(file["/"].id)
        }
        attributes = dict(file.attrs)
    release = None
    if mapped:
        with source.open("rb") as opened:  # Writable, or numba would compile its kernels again.
            mapping = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_COPY)
        content = np.frombuffer(mapping, np.uint8)
        release = partial(mapping.madvise, mmap.MADV_DONTNEED)
    else:
        content = np.fromfile(source, np.uint8)
    if sum(place.nbytes for own in places.values() for place in own.values()) > len(content):
        raise NotPlain("declares arrays that are larger than itself")
    groups = {
        name: Group({key: Labelled((), place.within(content)) for key, place in own.items()})
        for name, own in places.items()
    }
    return Archive(groups, attributes, release)


class _Place(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def within(self, content: np.ndarray) -> np.ndarray:
        values = content[self.offset :][: self.nbytes].view(self.dtype).reshape(self.shape)
        return values.astype(bool) if self.dtype == np.int8 else np.require(values, None, "A")


def _members(group: h5g.GroupID) -> list[str]:
    names = list(h5py.Group(group))
    if any(group.links.get_info(name.encode()).type != h5l.TYPE_HARD for name in names):
        raise NotPlain("holds a soft or external link")
    return names


def _places(group: h5g.GroupID) -> dict[str, _Place]:
    places = {}
    for name in _members(group):
        dataset = h5d.open(group, name.encode())
        storage = dataset.get_create_plist()
        if storage.get_external_count() or storage.get_layout() == h5d.VIRTUAL:
            raise NotPlain("keeps an array in external or virtual storage")
        if storage.get_layout() != h5d.CONTIGUOUS:
            raise NotPlain("holds an array that is chunked or compressed")
        if not h5a.exists(dataset, b"CLASS"):  # Which marks a dimension.
            place = places[name] = _Place(dataset.get_offset() or 0, dataset.shape, dataset.dtype)
            if place.dtype.kind not in "fiub":
                raise NotPlain("holds an array of other things than numbers")
            if place.nbytes != dataset.get_storage_size():
                raise NotPlain("holds an array whose shape and bytes disagree")
    return places
