"""Uploaded tables: the options that settle how one is read, and what was understood of it."""

from typing import Annotated, Any, Literal

from pydantic import Field

from bayesd.schemas.base import Reply, Request
from bayesd.schemas.data import Dates

MOST_READ_ROWS = 100_000

_Words = list[Annotated[str, Field(max_length=1000)]]


class ReadOptions(Request):
    """None is needed, unless a message asks for it."""

    delimiter: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = Field(
        None, description="What separates the cells of a text file."
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark: `point` for 1,234.5 and `comma` for 1.234,5."
    )
    dates: Dates = None
    encoding: str = Field("utf-8", max_length=40, description="Such as `cp1252` or `utf-16`.")
    header: int | None = Field(
        None, ge=0, lt=2**31, description="The line of column names, from 1; 0 if there is none."
    )
    skip: int | None = Field(
        None, ge=0, le=100, description="How many rows below the header are units or notes."
    )
    footer: int | None = Field(
        None, ge=0, le=1000, description="How many of the last rows are totals or notes."
    )
    totals: Literal["drop", "keep"] | None = Field(
        None, description="Whether the rows that look like totals are left out, or are data."
    )
    sheet: str | None = Field(None, max_length=200, description="The name of a workbook's sheet.")
    na: _Words = Field([], max_length=100, description="More ways to write a missing cell.")
    text: _Words = Field([], max_length=10_000, description="Columns to keep as they are written.")
    number: _Words = Field([], max_length=10_000, description="Numbers that look like codes.")


class UploadQuery(ReadOptions):
    temporary: bool = Field(False, description="Give it an id of its own, and delete it in a day.")


class DatasetColumn(Reply):
    name: str
    type: Literal["number", "boolean", "date", "text", "unreadable"]
    missing: int = Field(description="How many rows have no value.")
    levels: int | None = Field(None, description="How many distinct labels a text column has.")
    examples: list[float | str] = Field(description="The first few distinct values.")
    labels: list[str] | None = Field(
        None, description="All distinct values in a model's order: up to 200 words, or 12 numbers."
    )
    family: str | None = Field(None, description="One to try first, if it were the response.")
    problem: str | None = Field(None, description="Why no model can use an unreadable column.")
    note: str | None = Field(None, description="What reading has changed, or left out.")


class Contents(Reply):
    rows: int = Field(description="The length of the longest column.")
    columns: list[DatasetColumn]


class Dataset(Contents):
    id: str = Field(description="Send it as `dataset`, in place of `data`.")


class ReadTable(Contents):
    data: dict[str, Any] = Field(description="All rows, to be sent as a request's `data`.")


class DatasetPage(Reply):
    datasets: list[Dataset] = Field(description="Newest first.")
    next: str | None = Field(description="The address of the next page, if there is one.")


class FirstRowsQuery(Request):
    limit: int = Field(100, ge=1, le=1000)


class FirstRows(Reply):
    data: dict[str, Any] = Field(description="The readable columns; a missing cell is null.")
