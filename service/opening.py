"""Opens what a job has stored, or the part of it that a request has chosen."""

from dataclasses import replace

from bayesd.inference.coherence import is_coherent
from bayesd.inference.fit import Fit
from bayesd.inference.many.batch import Batch, Stored, selected, single, stored_in
from bayesd.inference.many.labels import respelt
from bayesd.inference.tables.dating import dated_like
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.jobs import Size
from bayesd.service.context import Context
from bayesd.service.submitted import submission_of_stored
from bayesd.store.fits import read_fit
from bayesd.store.jobs import JobRow


def _whole(context: Context, row: JobRow) -> Stored:
    return context.fits.get(row.id, lambda: read_fit(context, row, stored_in, is_coherent))


def open_job(context: Context, row: JobRow) -> Stored:
    return selected(_whole(context, row), row.part)


def open_fit(context: Context, row: JobRow) -> Fit:
    """Raises `InputError` for a job with parts, unless one is chosen."""
    return single(open_job(context, row))


def size_of(context: Context, row: JobRow) -> Size:
    """That of the chosen part, if there is one."""
    size = Size(**(row.submission or {})["size"])
    if row.part is None or not isinstance(batch := _whole(context, row), Batch):
        return size
    entry = batch.entries[batch.label(row.part)]
    steps = entry.rows if size.steps else None
    return Size(rows=entry.rows, steps=steps, parameters=entry.parameters, draws=size.draws)


def require_rows_of_part(context: Context, row: JobRow, table: Table) -> None:
    """Raises `InputError` if the rows name other parts than the chosen one."""
    if row.part is None or not isinstance(batch := _whole(context, row), Batch):
        return
    if not table.columns.keys() & batch.by:
        return
    fitted = Table.from_bytes(batch.part(row.part).task.data)
    table = dated_like(table, fitted)
    for name in filter(table.columns.__contains__, batch.by):
        own = fitted[name].held[0]
        if others := [label for label in table[name].held if respelt(label, [fitted[name]]) != own]:
            raise InputError(
                f"In this part '{name}' is '{own[:200]}', but some rows have {listing(others)}. "
                "Send only its own rows.",
                ("data", name),
            )


def as_part(context: Context, row: JobRow) -> JobRow:
    """The row as it would be if its part had been fitted alone."""
    fit = open_fit(context, row)
    outcome = fit.outcome((row.outcome or {})["timings"])
    source = {"source": (row.submission or {}).get("source")}
    return replace(row, submission=submission_of_stored(fit).model_dump() | source, outcome=outcome)
