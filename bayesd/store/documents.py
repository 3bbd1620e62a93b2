"""Answers as bytes, to be sent or kept."""

import hashlib
import io
from importlib.metadata import version

from bayesd.schemas.archive import Archive
from bayesd.schemas.base import Reply, Request
from bayesd.schemas.data import WithData
from bayesd.schemas.results import Document
from bayesd.store import netcdf

_RELEASE = version("bayesd")


def key_of(job: str, route: str, request: Request) -> str:
    """The same for requests that ask the same of this release."""
    digest = hashlib.sha256(f"{_RELEASE} {job} {route} ".encode())
    digest.update(request.__pydantic_serializer__.to_json(request, warnings=False))
    if isinstance(request, WithData) and request.has_data:  # An empty table is not no table.
        digest.update(b"with data")
    return digest.hexdigest()


def encode(answer: Reply | Document | Archive) -> Document:
    if isinstance(answer, Reply):
        return Document(answer.__pydantic_serializer__.to_json(answer), "application/json")
    if isinstance(answer, Archive):
        buffer = io.BytesIO()
        netcdf.write_to(answer, buffer)
        return Document(buffer.getvalue(), netcdf.MEDIA_TYPE)
    return answer
