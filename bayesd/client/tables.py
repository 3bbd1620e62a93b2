"""How a user's table reaches the service."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

from bayesd.client.cells import as_json, stated
from bayesd.client.errors import AccessDenied, Error, InvalidRequest, Json, warn
from bayesd.client.results import Dataset

if TYPE_CHECKING:
    import pandas as pd

    from bayesd.client.connection import Connection


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type Table = (
    _ArrowStream
    | Mapping[str, Any]
    | Sequence[Mapping[str, Any]]
    | str
    | os.PathLike[str]
    | bytes
    | IO[bytes]
    | pd.DataFrame
)
"""A frame, columns, records, a `Dataset`, or a file: its path, its bytes or an open one."""

_CATEGORICAL = ("category", "Categorical", "Enum", "dictionary")


def _is_frame(data: Table) -> bool:
    """Whether it has types that JSON would lose."""
    if not isinstance(data, Mapping):
        return hasattr(type(data), "__arrow_c_stream__")
    kinds = (getattr(each, "dtype", getattr(each, "type", "")) for each in data.values())
    return any(str(kind).startswith(_CATEGORICAL) for kind in kinds)


def _is_json(data: Table) -> bool:
    return isinstance(data, Mapping | list | tuple) and not _is_frame(data)


def content_of(data: Table) -> bytes:
    """The bytes of a file that holds the table."""
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser().read_bytes()
    if isinstance(data, bytes | io.IOBase):
        content = data if isinstance(data, bytes) else data.read()
        return content.encode() if isinstance(content, str) else content
    if _is_json(data):
        return as_json(data)
    if not _is_frame(data):
        raise TypeError(
            f"A {type(data).__name__} is no table. Give a pandas, Polars or Arrow one, a dict of "
            "columns, a list of records, or a file's path."
        )
    from bayesd.client.arrow import as_parquet

    return as_parquet(data)


def upload(service: "Connection", content: bytes, options: Mapping[str, Any]) -> Dataset:
    try:
        return Dataset(service.send("POST", "/datasets", options, content).json())
    except InvalidRequest as error:
        if re.search(r"\b[a-z]+=", str(error)):
            error.add_note('Give such an option as read={"NAME": "VALUE"}.')
        raise


def warn_of_notes(dataset: Dataset) -> None:
    for column in dataset.columns:
        if column["note"]:
            warn(f"{column['name']}: {column['note']}")


@contextmanager
def sent(
    service: "Connection", data: Table | None, read: Mapping[str, Any] | None = None
) -> Iterator[Json]:
    """The field of a request that holds the table, or names an upload that lasts as long."""
    if data is None or isinstance(data, Dataset) or (_is_json(data) and not read):
        yield {"dataset": data.id} if isinstance(data, Dataset) else stated(data=data)
        return
    content, dataset = content_of(data), None
    try:
        dataset = upload(service, content, {**(read or {}), "temporary": True})
    except AccessDenied as error:
        if error.status != 403 or not _is_frame(data) or read:
            raise
    if dataset is None:  # A read-only key may ask about rows, but not store them.
        from bayesd.client.arrow import as_columns

        yield {"data": as_columns(content)}
        return
    try:
        warn_of_notes(dataset)
        yield {"dataset": dataset.id}
    finally:
        with suppress(Error):  # The service deletes it in time.
            service.send("DELETE", f"/datasets/{dataset.id}", retries=0)
