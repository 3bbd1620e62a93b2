"""The replies that are not tables."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class Result(dict[str, Any]):
    """A reply of the service, whose fields are also attributes: `loo["elpd"]` is `loo.elpd`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"The reply has no field '{name}'.") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Dataset(Result):
    """A table that the service holds: its `id`, `rows` and `columns`. It may stand for data."""


@dataclass(frozen=True)
class File:
    """A plot, a report or an exported fit. A notebook shows a plot."""

    content: bytes = field(repr=False)
    media_type: str

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.content)

    def _repr_png_(self) -> bytes | None:
        return self.content if self.media_type == "image/png" else None

    def _repr_svg_(self) -> str | None:
        return self.content.decode() if self.media_type == "image/svg+xml" else None
