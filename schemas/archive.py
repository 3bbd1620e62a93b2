"""Labelled arrays in groups: the form in which a fit passes between the statistics and its file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Labelled:
    dims: tuple[str, ...]
    values: NDArray[Any]


@dataclass
class Group:
    """A dimension with no entry in `coords` is numbered from 0."""

    variables: dict[str, Labelled] = field(default_factory=dict)
    coords: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass
class Archive:
    groups: dict[str, Group]
    attributes: dict[str, str]
    release: Callable[[], None] | None = None
    """If its arrays are mapped from a file: frees the memory of what has been read of them."""
