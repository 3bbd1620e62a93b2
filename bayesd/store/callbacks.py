"""The callbacks that are owed, and the secrets that sign them.

A job's row owes its callback from the start, and it falls due by whatever statement ends the job.
So none is lost between the two, and any API process may send it.
"""

import base64
import secrets
import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from bayesd.schemas.jobs import Delivery
from bayesd.store.database import jobs, signing_secrets

SECRET_PREFIX = "whsec_"


def owing(url: str | None) -> dict[str, Any]:
    """The columns of a new job that has this callback, or none."""
    owed = {"callback_url": url, "callback": Delivery().model_dump(), "callback_due_at": 0}
    return owed if url else {}


class Callbacks:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def _run(self, statement: sa.Executable) -> list[Any]:
        with self._engine.connect() as connection:
            result = connection.execute(statement)
            return list(result) if result.returns_rows else []

    def claim(self, most: int, seconds: float) -> list[tuple[str, str]]:
        """The owners and ids of jobs whose callback is due, and now is not for these seconds."""
        now = time.time()
        is_due = (jobs.c.callback_due_at <= now) & jobs.c.finished_at.is_not(None)
        due = sa.select(jobs.c.number).where(is_due).order_by(jobs.c.callback_due_at).limit(most)
        if not (numbers := [number for (number,) in self._run(due)]):  # It writes only if it must.
            return []
        claiming = jobs.update().where(jobs.c.number.in_(numbers), is_due)
        claiming = claiming.values(callback_due_at=now + seconds)
        return self._run(claiming.returning(jobs.c.owner, jobs.c.id))

    def record(self, job: str, delivery: Delivery, due_at: float | None) -> None:
        values = {"callback": delivery.model_dump(), "callback_due_at": due_at}
        owed = (jobs.c.id == job) & jobs.c.callback_due_at.is_not(None)
        self._run(jobs.update().where(owed).values(values))

    def secret(self, owner: str) -> str:
        """It is made when it is first needed. Each owner's differs, so none can sign as another."""
        stored = sa.select(signing_secrets.c.secret).where(signing_secrets.c.owner == owner)
        while not (found := self._run(stored)):
            secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
            with suppress(sa.exc.IntegrityError):  # Another process came first.
                self._run(signing_secrets.insert().values(owner=owner, secret=secret))
        return str(found[0].secret)

    def revoke_secret(self, owner: str) -> None:
        self._run(signing_secrets.delete().where(signing_secrets.c.owner == owner))
