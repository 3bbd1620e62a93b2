"""Uploading, listing and removing tables."""

from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from inference.reading import describe, read_table
from schemas.datasets import Dataset, ReadOptions
from schemas.jobs import DatasetPage, PageQuery
from service.bodies import read_body
from service.context import Shared
from service.views import next_page
from store.datasets import DatasetRow

router = APIRouter(prefix="/datasets", tags=["datasets"])

_Id = Annotated[str, Path(alias="id")]
_FILE = {
    "description": "The bytes of a CSV, TSV, Parquet, xlsx or JSON file.",
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


class UploadQuery(ReadOptions):
    temporary: bool = Field(False, description="Give it an id of its own, and delete it in a day.")


def _view(row: DatasetRow) -> Dataset:
    return Dataset(id=row.id, **row.contents)


@router.post("", status_code=201, openapi_extra={"requestBody": _FILE})
async def upload(
    context: Shared, request: Request, response: Response, options: Annotated[UploadQuery, Query()]
) -> Dataset:
    """Store a table, and say how it was understood."""
    content = await read_body(request, context.settings)

    def store() -> DatasetRow:
        table = read_table(content, options, context.settings)
        contents = describe(table).model_dump(mode="json")
        return context.datasets.add(table.to_bytes(), contents, options.temporary)

    row = await to_thread(store)
    response.headers["Location"] = f"/datasets/{row.id}"
    return _view(row)


@router.get("")
def list_datasets(context: Shared, query: Annotated[PageQuery, Query()]) -> DatasetPage:
    """List datasets, newest first."""
    rows = context.datasets.page(query.before, query.limit + 1)
    following = next_page("/datasets", query, [row.number for row in rows])
    return DatasetPage(datasets=[_view(row) for row in rows[: query.limit]], next=following)


@router.get("/{id}")
def get_dataset(context: Shared, dataset: _Id) -> Dataset:
    """The table's rows and column types."""
    return _view(context.datasets.find(dataset))


@router.delete("/{id}", status_code=204)
def delete_dataset(context: Shared, dataset: _Id) -> None:
    """Remove a table. The fits that were made from it, or are queued, keep their own copy."""
    context.datasets.delete(dataset)
