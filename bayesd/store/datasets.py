"""Uploaded tables. A job keeps a copy of its table, so it never depends on one."""

import hashlib
import time
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from bayesd.schemas.errors import Location, NotFoundError
from bayesd.store.database import datasets
from bayesd.store.files import Files
from bayesd.store.integrity import Damage, checksum, reported, verify

TABLE_FILE = "table"
_TEMPORARY = "tmp-"


@dataclass(frozen=True, slots=True)
class DatasetRow:
    number: int
    id: str
    owner: str
    folder: str
    contents: dict[str, Any]
    created_at: float
    checksum: int | None
    file_bytes: int | None

    def verify[T: (bytes, Path)](self, content: T) -> T:
        """Returns its packed table or the file of that, or raises `Damage`."""
        verify(content, self.checksum, self.contents["bytes"])
        if self.checksum is None and not self.id.startswith(_TEMPORARY):  # The id is a hash too.
            packed = content.read_bytes() if isinstance(content, Path) else content
            if _hash(self.owner, packed) != self.id:
                raise Damage
        return content


def _hash(owner: str, content: bytes) -> str:
    digest = hashlib.sha256(f"{owner}\n".encode())
    digest.update(content)
    return digest.hexdigest()[:32]


class Datasets:
    """One owner's."""

    def __init__(self, engine: sa.Engine, files: Files, owner: str) -> None:
        self._engine = engine
        self._files = files
        self._owner = owner

    def _rows(self, statement: sa.Executable) -> list[DatasetRow]:
        with self._engine.connect() as connection:
            return [DatasetRow(*row) for row in connection.execute(statement)]

    def _own(self, dataset: str) -> sa.ColumnElement[bool]:
        return (datasets.c.id == dataset) & (datasets.c.owner == self._owner)

    def add(
        self,
        packed: bytes,
        contents: dict[str, Any],
        temporary: bool = False,
        admit: Callable[[int], None] = lambda _: None,
    ) -> DatasetRow:
        """The id follows from the owner and the table, so a table sent twice is stored once.

        That also mends one whose file is damaged or missing. A temporary one has an id of its
        own, so that deleting it can harm no other upload. `admit` is given the bytes of a
        table that is new, and may refuse it by raising.
        """
        dataset = _TEMPORARY + uuid.uuid4().hex if temporary else _hash(self._owner, packed)
        contents = contents | {"bytes": len(packed)}
        while not (rows := self._rows(datasets.select().where(self._own(dataset)))):
            admit(len(packed))
            # A folder of its own, which the deletion of an earlier upload cannot remove.
            folder = uuid.uuid4().hex
            self._files.write(folder, TABLE_FILE, packed)
            values = {"id": dataset, "owner": self._owner, "folder": folder, "contents": contents}
            try:
                insert = datasets.insert().values(
                    **values,
                    created_at=time.time(),
                    checksum=checksum(packed),
                    file_bytes=len(packed),
                )
                return self._rows(insert.returning(datasets))[0]
            except sa.exc.IntegrityError:  # The same upload came in between.
                self._files.remove_all(folder)
        try:
            self._files.load(rows[0].folder, TABLE_FILE, rows[0].verify)
        except (Damage, FileNotFoundError):
            self._files.write(rows[0].folder, TABLE_FILE, packed)
        return rows[0]

    def find(self, dataset: str, loc: Location = ("path", "id")) -> DatasetRow:
        for row in self._rows(datasets.select().where(self._own(dataset))):
            return row
        raise NotFoundError(f"There is no dataset '{dataset[:200]}'.", loc)

    def size(self, dataset: str) -> int:
        """The bytes of its packed table, or 0 if there is none."""
        rows = self._rows(datasets.select().where(self._own(dataset)))
        return sum(row.contents["bytes"] for row in rows)

    def stored_bytes(self) -> int:
        query = sa.select(sa.func.sum(datasets.c.file_bytes)).where(datasets.c.owner == self._owner)
        with self._engine.connect() as connection:
            return int(connection.scalar(query) or 0)

    def read(self, dataset: str, loc: Location = ("dataset",)) -> bytes:
        """The packed table that a request names. Raises `NotFoundError` or `DamagedError`."""
        row = self.find(dataset, loc)
        with reported(f"The file of dataset {row.id}", "Upload the table again.", loc):
            try:
                return self._files.load(
                    row.folder, TABLE_FILE, lambda p: row.verify(p.read_bytes())
                )
            except FileNotFoundError:
                if self.in_folders([row.folder]):
                    raise
                raise NotFoundError("The dataset has been deleted.", loc) from None

    def page(self, before: int | None, limit: int) -> list[DatasetRow]:
        query = datasets.select().where(datasets.c.owner == self._owner)
        if before is not None:
            query = query.where(datasets.c.number < sa.literal(before, sa.BigInteger))
        return self._rows(query.order_by(datasets.c.number.desc()).limit(limit))

    def delete(self, dataset: str) -> None:
        self._remove(datasets.c.folder == self.find(dataset).folder)

    def delete_temporary(self, before: float) -> None:
        """Those of any owner."""
        self._remove(datasets.c.id.startswith(_TEMPORARY) & (datasets.c.created_at < before))

    def _remove(self, which: sa.ColumnElement[bool]) -> None:
        for row in self._rows(datasets.delete().where(which).returning(datasets)):
            self._files.remove_all(row.folder)

    def in_folders(self, folders: Collection[str]) -> list[DatasetRow]:
        """Those of any owner."""
        return self._rows(datasets.select().where(datasets.c.folder.in_(folders)))
