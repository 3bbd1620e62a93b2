"""Makes small files, and reads them as an upload would."""

import csv
import io

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from bayesd.reading import describe, read_table
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.limits import Limits


def table_of(content, limits=None, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_table(content, ReadOptions(**options), limits or Limits())


def read(content, **options):
    """Every column as a list, with None for a missing cell; an unreadable one raises."""
    table = table_of(content, **options)

    def cells(column):
        if column.codes is None:
            return np.where(np.isnan(column.numbers), None, column.numbers).tolist()
        assert list(column.labels) == sorted(set(column.labels))
        return [None if code < 0 else column.labels[code] for code in column.codes]

    return {name: cells(table[name]) for name in table.names}


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def notes(content, **options):
    columns = describe(table_of(content, **options)).columns
    return {column.name: column.note for column in columns if column.note}


def text(rows, **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue()


def sheet(rows):
    return workbook(data=rows)
