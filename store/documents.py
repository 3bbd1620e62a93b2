"""Answers as bytes, to be sent or kept."""

import io

from schemas.archive import Archive
from schemas.base import Reply
from schemas.results import Document
from store import netcdf


def encode(answer: Reply | Document | Archive) -> Document:
    if isinstance(answer, Reply):
        return Document(answer.__pydantic_serializer__.to_json(answer), "application/json")
    if isinstance(answer, Archive):
        buffer = io.BytesIO()
        netcdf.write(answer, buffer)
        return Document(buffer.getvalue(), "application/x-netcdf")
    return answer
