"""Moving a fit from one service to another."""

import hashlib
import os
import shutil
import time
import uuid
from asyncio import to_thread
from pathlib import Path
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Header, Query, Request, Response

from bayesd.schemas.errors import InputError
from bayesd.schemas.jobs import ImportQuery, Job
from bayesd.schemas.limits import Limits
from bayesd.schemas.results import Patience
from bayesd.service.answers import PENDING, LargeFile, ResultRoute, finished_fit, respond
from bayesd.service.context import Context, FoundJob, Shared
from bayesd.service.examination import UNREADABLE
from bayesd.service.intake import SMALL_BYTES, Body, file_body, received, take_turn
from bayesd.service.opening import open_fit
from bayesd.service.submission import earlier_job
from bayesd.service.views import job_response
from bayesd.store import netcdf
from bayesd.store.confinement import run_apart
from bayesd.store.documents import encode
from bayesd.store.files import draft_in
from bayesd.store.fits import verified_file
from bayesd.store.integrity import checksum
from bayesd.store.jobs import JobRow
from bayesd.store.logs import note

_EXAMINE = "import sys; from bayesd.service.examination import main; main(*sys.argv[1:])"

router = APIRouter(tags=["jobs"], route_class=ResultRoute)


@router.get(
    "/jobs/{id}/export",
    response_class=Response,
    responses=PENDING | {200: {"content": {netcdf.MEDIA_TYPE: {}}}},
)
async def export_job(
    context: Shared, row: FoundJob, query: Annotated[Patience, Query()]
) -> Response:
    """The whole fit, with its model and data, as one file for /jobs/import."""
    row = await finished_fit(context, row, time.monotonic() + query.wait)
    if row.part is not None:
        return respond(await to_thread(lambda: encode(open_fit(context, row).to_archive())))
    path = await to_thread(verified_file, context, row)
    return LargeFile(path, media_type=netcdf.MEDIA_TYPE, filename=f"{row.id}.nc")


@router.post(
    "/jobs/import",
    status_code=201,
    response_model=Job,
    openapi_extra=file_body("What /jobs/{id}/export gave."),
)
async def import_job(
    context: Shared,
    request: Request,
    query: Annotated[ImportQuery, Query()],
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="A retry with the same key adds nothing.")
    ] = None,
) -> Response:
    """Add an exported fit as a job that has succeeded, with no refit."""
    async with received(request, context.settings) as body:
        # However small the file is, its examination takes a process.
        await take_turn(max(body.size, SMALL_BYTES + 1), body.held)
        row = await to_thread(_add, context, body, query.name, idempotency_key or None)
    note(job=row.id)
    return await job_response(context, row, 201)


def _add(context: Context, body: Body, name: str | None, key: str | None) -> JobRow:
    body.file.seek(0)
    if not body.file.read(8).startswith(netcdf.SIGNATURE):
        raise InputError("The body must be the file that GET /jobs/{id}/export gives, as it is.")
    fingerprint = _fingerprint(body, name) if key else None
    if earlier := earlier_job(context, key, fingerprint):
        return earlier
    context.require_disk(body.size)
    job = uuid.uuid4().hex
    try:
        with context.files.writing(job, file := f"{job}.nc") as path:
            told = _examined(body, path, context.settings)
            if (size := path.stat().st_size) > body.size:  # The file may have been compressed.
                context.require_disk(size)
            told |= {"file": file, "file_bytes": size, "file_checksum": checksum(path)}
    except InputError:
        context.files.remove_all(job)
        raise
    row = context.jobs.add_succeeded(
        id=job, name=name, idempotency_key=key, fingerprint=fingerprint, **told
    )
    if row is None:  # A retry with the same key came in between.
        context.files.remove_all(job)
    return row or _add(context, body, name, key)


def _fingerprint(body: Body, name: str | None) -> str:
    body.file.seek(0)
    digest = hashlib.sha256(orjson.dumps(name))
    while part := body.file.read(SMALL_BYTES):
        digest.update(part)
    return digest.hexdigest()


def _examined(body: Body, target: Path, limits: Limits) -> dict[str, Any]:
    """The columns of the fit's row, once its file has been written to `target`."""
    with draft_in(target.parent) as source:
        body.file.seek(0)
        with source.open("wb") as copy:
            shutil.copyfileobj(body.file, copy)
        only_limits = limits.model_dump_json(include=set(Limits.model_fields))
        printed = run_apart(_EXAMINE, source, target, only_limits)
    told: dict[str, Any] = orjson.loads(printed) if printed else {"refusal": UNREADABLE}
    if "refusal" in told:
        raise InputError(told["refusal"])
    if "errno" in told:
        raise OSError(told["errno"], os.strerror(told["errno"] or 0))
    return told
