"""The way in: a client of one service."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, TYPE_CHECKING, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from bayesd.client import tables
from bayesd.client.addresses import address, segment
from bayesd.client.cells import part_label, stated
from bayesd.client.errors import InvalidRequest, Json, warn_of
from bayesd.client.fit import QUICK_SECONDS, Fit, index_of
from bayesd.client.models import Model, fit_request
from bayesd.client.progress import is_watched
from bayesd.client.results import Dataset, File, Result
from bayesd.client.tables import Table

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_URL = "http://127.0.0.1:8000"


class Client:
    """A client of one service, which threads may share. Close it, or use it in a `with`.

    Args:
        url: With any prefix of a proxy. By default BAYESD_URL, or else port 8000 of this machine.
        key: By default BAYESD_API_KEY.
        timeout: The seconds of silence after which a request counts as lost. It limits no job.
        retries: How often a request is repeated if it is lost, or the service is full.
        compress: Whether to use gzip. By default it is used unless the service is on this machine.
        progress: Whether a long fit shows a bar. By default it does in a terminal or a notebook.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float | None = 600,
        retries: int = 6,
        compress: bool | None = None,
        progress: bool | None = None,
    ) -> None:
        from bayesd.client.connection import Connection

        url = str(url or os.environ.get("BAYESD_URL") or DEFAULT_URL)
        key = os.environ.get("BAYESD_API_KEY") if key is None else key
        self._service = Connection(url, key, timeout, retries, compress)
        self._shows_progress = is_watched() if progress is None else progress

    @property
    def url(self) -> str:
        return self._service.url

    def close(self) -> None:
        self._service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client {self.url}>"

    def _fit(self, job: Json, data: Table | None = None) -> Fit:
        return Fit(self._service, job, self._shows_progress, index_of(data))

    @contextmanager
    def _request(
        self, model: Model, data: Table | None, read: Mapping[str, Any] | None, options: Json
    ) -> Iterator[Json]:
        body = fit_request(model, options)
        with ExitStack() as uploads:
            for name, table in (body.pop("tables", None) or {}).items():
                [field] = uploads.enter_context(tables.sent(self._service, table)).values()
                body.setdefault("tables", {})[name] = field
            yield body | uploads.enter_context(tables.sent(self._service, data, read))

    def fit(
        self,
        model: Model,
        data: Table | None = None,
        *,
        family: str | Sequence[str] | None = None,
        priors: Mapping[str, str] | None = None,
        name: str | None = None,
        missing: Literal["error", "drop"] | None = None,
        method: str | None = None,
        seed: int | None = None,
        read: Mapping[str, Any] | None = None,
        wait: bool = True,
        **options: Any,
    ) -> Fit:
        """Fits a model, and waits for it unless `wait` is false. An interrupt cancels the job.

        Args:
            model: A formula, a list of them, or statements.
            data: A pandas, Polars or Arrow table, a dict of columns, records, or a file's path.
            read: How to read a file, as in `{"decimal": "comma"}`.
            options: Any other field of the request, of its `model` or of its `sampling`, such as
                `link`, `levels`, `draws`, `time`, `series`, `by` or `callback`.

        Raises `InvalidRequest` if the model does not suit the data, and `JobFailed` if it cannot be
        fitted. A fit that has not converged is returned, with a `ConvergenceWarning`.
        """
        options |= stated(
            family=family, priors=priors, name=name, missing=missing, method=method, seed=seed
        )
        with self._request(model, data, read, options) as body:
            reply = self._service.send(
                "POST", "/fit", {"wait": QUICK_SECONDS * wait}, body, once=True
            )
        fit = self._fit(reply.json(), data)
        return fit._finish() if wait else fit

    def check(
        self,
        model: Model,
        data: Table | None = None,
        *,
        read: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Result:
        """Checks what `fit` would be given, and simulates from the priors."""
        with self._request(model, data, read, options) as body:
            reply = Result(self._service.send("POST", "/check", body=body).json())
        warn_of(reply)
        return reply

    def job(self, reference: str) -> Fit:
        """The job with that id or, for `@name`, the newest converged one of that name."""
        return self._fit(self._service.send("GET", address(reference)).json())

    def jobs(self, **options: Any) -> Iterator[Fit]:
        """All jobs, newest first, or those of a `name` or a `status`. Pages come as needed."""
        while True:
            page = self.ask("/jobs", **options)
            yield from map(self._fit, page.jobs)
            if not page.next:
                return
            options = dict(parse_qsl(urlsplit(page.next).query, keep_blank_values=True))

    def ask(self, path: str, /, **options: Any) -> Result:
        """The whole reply of a route that changes nothing, such as "/datasets" or "/compare"."""
        if path != "/compare":
            return Result(self._service.send("GET", path, options).json())
        query = {"part": None if (part := options.pop("part", None)) is None else part_label(part)}
        return Result(self._service.result("POST", path, query, stated(**options)).json())

    def compare(self, *fits: Fit | str, **options: Any) -> "pd.DataFrame":
        """Ranks fits of the same rows, best first, by a `criterion` such as "loo" or "backtest".

        The table is indexed by job. Its `attrs` hold the `verdict`, and the `reason` for it.
        """
        from bayesd.client import frames

        if len(parts := {each._part for each in fits if isinstance(each, Fit)} - {None}) > 1:
            raise InvalidRequest(
                "Fits compare only on the same rows, so take one part of them all."
            )
        jobs = [each.wait().id if isinstance(each, Fit) else each for each in fits]
        options = {"jobs": jobs, "part": next(iter(parts), None), **options}
        warn_of(reply := self.ask("/compare", **options))
        return frames.comparison(reply)

    def upload(self, data: Table, **options: Any) -> Dataset:
        """Stores a table for many fits. `options` say how to read a file, as `decimal="comma"`."""
        tables.warn_of_notes(
            dataset := tables.upload(self._service, tables.content_of(data), options)
        )
        return dataset

    def delete(self, dataset: Dataset) -> None:
        """Removes an uploaded table. The fits that were made from it keep their own copy."""
        self._service.send("DELETE", f"/datasets/{segment(dataset.id)}")

    def import_fit(
        self, file: File | str | os.PathLike[str] | bytes | IO[bytes], *, name: str | None = None
    ) -> Fit:
        """Adds a fit that `Fit.export` took from any service, with no refit."""
        content = file.content if isinstance(file, File) else tables.content_of(file)
        reply = self._service.send("POST", "/jobs/import", {"name": name}, content, once=True)
        return self._fit(reply.json()).wait()
