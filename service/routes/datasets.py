"""Uploading, listing and removing tables."""

from asyncio import to_thread
from contextlib import ExitStack
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Path, Query, Request, Response

from bayesd.inference.tables.dating import with_dates
from bayesd.inference.tables.table import Column, Table
from bayesd.reading import as_data, cells_of, describe, read_table
from bayesd.schemas.datasets import (
    Dataset,
    DatasetPage,
    FirstRows,
    FirstRowsQuery,
    ReadOptions,
    ReadTable,
    UploadQuery,
)
from bayesd.schemas.jobs import PageQuery
from bayesd.schemas.limits import Limits
from bayesd.service.answers import respond
from bayesd.service.context import Shared
from bayesd.service.intake import file_body, received, take_turn
from bayesd.service.views import next_page
from bayesd.store.datasets import DatasetRow
from bayesd.store.documents import encode

router = APIRouter(prefix="/datasets", tags=["datasets"])

_Id = Annotated[str, Path(alias="id")]
_FILE = file_body("The bytes of a CSV, TSV, Parquet, Arrow, xlsx or JSON file.")


def _view(row: DatasetRow) -> Dataset:
    return Dataset(id=row.id, rows=row.contents["rows"], columns=row.contents["columns"])


@router.post("", status_code=201, openapi_extra=_FILE)
async def upload(
    context: Shared, request: Request, response: Response, options: Annotated[UploadQuery, Query()]
) -> Dataset:
    """Store a table, and say how it was understood."""

    def store(content: bytes, limits: Limits) -> Dataset:
        table = read_table(content, options, limits)
        contents = describe(table).model_dump(mode="json")
        row = context.datasets.add(
            table.to_bytes(), contents, options.temporary, context.require_disk
        )
        return Dataset(id=row.id, **contents)

    async with received(request, context.settings) as body:
        dataset = await body.unpack(store, context.settings)
    response.headers["Location"] = context.address(f"/datasets/{dataset.id}")
    return dataset


@router.post("/read", response_model=ReadTable, openapi_extra=_FILE)
async def read_dataset(
    context: Shared, request: Request, options: Annotated[ReadOptions, Query()]
) -> Response:
    """Read a table as an upload would, and return its rows in place of storing them."""

    def read(content: bytes, limits: Limits) -> Response:
        return respond(encode(as_data(read_table(content, options, limits))))

    async with received(request, context.settings) as body:
        return await body.unpack(read, context.settings)


@router.get("")
def list_datasets(context: Shared, query: Annotated[PageQuery, Query()]) -> DatasetPage:
    """List datasets, newest first."""
    rows = context.datasets.page(query.before, query.limit + 1)
    following = next_page(context, "/datasets", query, [row.number for row in rows])
    return DatasetPage(datasets=[_view(row) for row in rows[: query.limit]], next=following)


@router.get("/{id}")
def get_dataset(context: Shared, dataset: _Id) -> Dataset:
    """The table's rows and column types."""
    return _view(context.datasets.find(dataset))


@router.get("/{id}/rows")
async def first_rows(
    context: Shared, dataset: _Id, query: Annotated[FirstRowsQuery, Query()]
) -> FirstRows:
    """The table's first rows, as they were read."""

    def read() -> FirstRows:
        table, _ = with_dates(Table.from_bytes(context.datasets.read(dataset, ("path", "id"))))
        return FirstRows(data={name: _cells(c, query.limit) for name, c in table.columns.items()})

    with ExitStack() as held:
        await take_turn(await context.read(context.datasets.size, dataset), held)
        return await to_thread(read)


def _cells(column: Column, most: int) -> Any:
    first = column.take(np.arange(min(most, column.rows))) if column.rows else column
    return cells_of(first.as_written())


@router.delete("/{id}", status_code=204)
def delete_dataset(context: Shared, dataset: _Id) -> None:
    """Remove a table. The fits that were made from it, or are queued, keep their own copy."""
    context.datasets.delete(dataset)
