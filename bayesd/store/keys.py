"""API keys. Each is 256 random bits, so a plain hash is enough to keep it from being recovered."""

import hashlib
import secrets
import time
from dataclasses import dataclass

import sqlalchemy as sa

from bayesd.store.database import keys

_ID_LENGTH = 12


@dataclass(frozen=True, slots=True)
class KeyRow:
    digest: str
    owner: str
    read_only: bool
    revoked: bool
    created_at: float

    @property
    def id(self) -> str:
        return self.digest[:_ID_LENGTH]


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


class Keys:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def add(self, owner: str, *, read_only: bool = False) -> str:
        """The new key, which cannot be had again."""
        key = f"bayesd_{secrets.token_urlsafe(32)}"
        values = {"digest": digest_of(key), "owner": owner, "read_only": read_only}
        with self._engine.connect() as connection:
            connection.execute(
                keys.insert().values(**values, revoked=False, created_at=time.time())
            )
        return key

    def all(self) -> list[KeyRow]:
        with self._engine.connect() as connection:
            rows = connection.execute(keys.select().order_by(keys.c.created_at))
            return [KeyRow(*row) for row in rows]

    def revoke(self, key_id: str) -> bool:
        which = sa.func.substr(keys.c.digest, 1, _ID_LENGTH) == key_id
        with self._engine.connect() as connection:
            return connection.execute(keys.update().where(which).values(revoked=True)).rowcount > 0
