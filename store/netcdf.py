"""NetCDF-4 files, through h5py: xarray takes ten times as long, and is not safe in threads."""

from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from schemas.archive import Archive, Group, Labelled

# How the NetCDF library marks a dimension that has no coordinate values.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable.{:10d}"
_LONGEST_NUMBERED = 1_000_000


def write(archive: Archive, target: Path | BinaryIO) -> None:
    with h5py.File(target, "w", track_order=True, locking=False) as file:
        for name, value in archive.attributes.items():
            file.attrs[name] = value
        for name, group in archive.groups.items():
            _write_group(file.create_group(name, track_order=True), group)


def _write_group(target: h5py.Group, group: Group) -> None:
    scales = {}
    for variable in group.variables.values():
        for dim, length in zip(variable.dims, variable.values.shape, strict=True):
            if dim not in scales:
                scales[dim] = _write_dimension(target, dim, length, group.coords.get(dim))
    for name, variable in group.variables.items():
        dataset = _write_array(target, name, variable.values)
        for axis, dim in enumerate(variable.dims):
            h5py.h5ds.attach_scale(dataset.id, scales[dim].id, axis)


def _write_dimension(
    target: h5py.Group, name: str, length: int, labels: tuple[str, ...] | None
) -> h5py.Dataset:
    if labels is None and (name == "byte" or length > _LONGEST_NUMBERED):
        scale = target.create_dataset(name, (length,), "f4")
        scale.make_scale(_BARE_DIMENSION.format(length))
        return scale
    values = np.arange(length) if labels is None else np.array(labels, dtype=object)
    scale = _write_array(target, name, values)
    scale.make_scale(name)
    return scale


def _write_array(target: h5py.Group, name: str, values: np.ndarray) -> h5py.Dataset:
    if values.dtype == object:  # HDF5 ends a string at a NUL.
        texts = np.array([text.replace("\0", "\ufffd") for text in values.flat], dtype=object)
        return target.create_dataset(
            name, data=texts.reshape(values.shape), dtype=h5py.string_dtype()
        )
    if values.dtype == bool:  # NetCDF has no such type; this is xarray's convention.
        dataset = target.create_dataset(name, data=values.astype(np.int8))
        dataset.attrs["dtype"] = "bool"
        return dataset
    return target.create_dataset(name, data=values)


def read(source: Path) -> Archive:
    """The values and attributes, without the names of dimensions, which bayesd does not need."""
    with h5py.File(source, "r", locking=False) as file:
        groups = {
            name: Group(
                {
                    key: Labelled((), _read_array(item))
                    for key, item in group.items()
                    if not item.is_scale
                }
            )
            for name, group in file.items()
        }
        return Archive(groups, dict(file.attrs))


def _read_array(dataset: h5py.Dataset) -> np.ndarray:
    values = np.asarray(dataset[()])
    return values.astype(bool) if values.dtype == np.int8 else values
