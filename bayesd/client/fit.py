"""A job, and the questions that can be asked of its fit."""

import io
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from copy import copy
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

from bayesd.client import notebook, progress, tables
from bayesd.client.addresses import address
from bayesd.client.cells import part_label, stated
from bayesd.client.errors import Conflict, Error, InvalidRequest, JobFailed, Json, warn_of
from bayesd.client.models import with_sampling
from bayesd.client.results import File, Result
from bayesd.client.tables import Table

if TYPE_CHECKING:
    import httpx
    import pandas as pd
    import xarray as xr

    from bayesd.client.connection import Connection

POSTED = ("predict", "query", "effects", "survival", "kfold", "backtest")
"""The result routes whose options are a body."""
QUICK_SECONDS = 0.5
"""A fit that ends sooner needs no bar, and a bar is drawn again as often."""


def index_of(data: Table | None) -> "pd.Index[Any] | None":
    """The labels of a pandas frame's rows."""
    index: Any = getattr(data, "index", None)
    return index if hasattr(index, "nlevels") else None


class Fit:
    """A job on the service, from `Client.fit` or `Client.job`.

    Each method waits for the job, and passes its `options` to the route of the same name. A result
    by row has the index of the frame that was given. A table's `attrs` hold the rest of its reply,
    and the reply's warnings are also issued as `ResultWarning`.
    """

    def __init__(
        self, service: "Connection", job: Json, shows_progress: bool, index: Any = None
    ) -> None:
        self._service, self._job, self._shows_progress = service, job, shows_progress
        self._index = index
        self._part: str | None = None

    @property
    def id(self) -> str:
        return str(self._job["id"])

    @property
    def name(self) -> str | None:
        name: str | None = self._job["name"]
        return name

    @property
    def job(self) -> Result:
        """The job as it is now, with its `statements`, `plan`, `seed` and `dropped_rows`."""
        if self._is_unfinished or self._job.get("callback"):  # Its delivery follows the end.
            self._look(0)
        if self._part is None:
            return Result(self._job)
        return Result(self._service.send("GET", address(self.id), {"part": self._part}).json())

    @property
    def status(self) -> str:
        """queued, running, succeeded, failed or canceled."""
        if self._is_unfinished:
            self._look(0)
        return str(self._job["status"])

    @property
    def converged(self) -> bool:
        """Whether the draws passed every check."""
        return bool(self._shown(self.wait()._job)["converged"])

    @property
    def warnings(self) -> list[Result]:
        """Each with its `code`, `message`, `parameters` and `remedy`."""
        return [Result(each) for each in self.ask("summary").warnings]

    @property
    def _is_unfinished(self) -> bool:
        return self._job["status"] in ("queued", "running")

    def _look(self, seconds: float) -> None:
        self._job = self._service.send("GET", address(self.id), {"wait": seconds}).json()

    def wait(self, timeout: float | None = None) -> Self:
        """Returns once the job has succeeded.

        Raises `JobFailed` if it ends otherwise, and `TimeoutError` after `timeout` seconds, which
        leaves it running.
        """
        if self._is_unfinished:
            self._follow(time.monotonic() + (float("inf") if timeout is None else timeout))
        if problem := self._job["error"]:
            message = f"Job {self.id} failed: {problem['detail']}"
            raise JobFailed(message, status=problem["status"], errors=problem["errors"])
        if self._job["status"] == "canceled":
            raise JobFailed(f"Job {self.id} was canceled, so it has no results.")
        return self

    def _follow(self, deadline: float) -> None:
        from bayesd.client.connection import WAIT_SECONDS

        def look(seconds: float) -> None:
            self._look(max(0, min(seconds, deadline - time.monotonic())))
            if self._is_unfinished and time.monotonic() >= deadline:
                state = f"{self._job['status']}. {progress.waiting_for(self._job)}"
                raise TimeoutError(f"Job {self.id} is still {state}".rstrip())

        look(QUICK_SECONDS)
        with (
            progress.bar()
            if self._shows_progress and self._is_unfinished
            else nullcontext() as show
        ):
            while self._is_unfinished:
                if show:
                    show(self._job)
                look(QUICK_SECONDS if show else WAIT_SECONDS)

    def _finish(self) -> Self:
        """For whoever has just started the job, and so would want an interrupt to stop it."""
        try:
            self.wait()
        except KeyboardInterrupt as interrupt:
            with suppress(Error):  # It may just have ended.
                self.cancel()
                interrupt.add_note(f"Canceled job {self.id}.")
            raise
        self._warn_unless_converged()
        return self

    def cancel(self) -> None:
        """Stops the job. Raises `Conflict` if it has succeeded or failed."""
        self._job = self._service.send("POST", address(self.id, "cancel")).json()

    def delete(self) -> None:
        """Removes the job with its data and results, and stops it if need be."""
        if self._part is not None:
            raise InvalidRequest("A part cannot be deleted alone. Delete the whole fit.")
        self._service.send("DELETE", address(self.id))

    def part(self, label: object) -> Self:
        """One part of a fit that was made with `by`, to be asked all that a fit can be.

        With several columns, the label is a tuple of their values.
        """
        part = copy(self)
        part._part = part_label(label)
        return part

    def _reply(self, route: str, data: Table | None, options: Json) -> "httpx.Response":
        path = address(self.wait().id, *route.split("/", 1))
        part = self._part if (label := options.pop("part", None)) is None else part_label(label)
        query = {"part": part, "format": options.pop("format", None)}
        with tables.sent(self._service, data, options.pop("read", None)) as table:
            if route in POSTED:
                return self._service.result("POST", path, query, stated(**options) | table)
            return self._service.result("GET", path, query | options | table)

    def ask(self, route: str, /, data: Table | None = None, **options: Any) -> Result:
        """The reply of any result route, such as "ppc", whole and with no warning issued."""
        if options.get("format") not in (None, "json"):
            raise TypeError(f"For a file, call download({route!r}, format={options['format']!r}).")
        return Result(self._reply(route, data, options).json())

    def download(self, route: str, /, data: Table | None = None, **options: Any) -> File:
        """The reply of any result route as a file, as with `format="csv"` or `"parquet"`."""
        reply = self._reply(route, data, options)
        self._warn_unless_converged()
        return File(reply.content, reply.headers["content-type"].partition(";")[0])

    def _warn_unless_converged(self) -> None:
        if not self._job["converged"] and not (summary := self.ask("summary")).converged:
            warn_of(summary)

    def _result(self, route: str, data: Table | None = None, **options: Any) -> Result:
        warn_of(reply := self.ask(route, data, **options))
        return reply

    def _by_row(self, reply: Result, *fields: str) -> Result:
        """Lines up the fields that are lists by fitted row. A part's rows are not the frame's."""
        from bayesd.client import frames

        for field in (each for each in fields if reply.get(each) and self._part is None):
            columns = reply[field] if isinstance(reply[field], dict) else {field: reply[field]}
            frame = frames.by_fitted_row(columns, self._index, self._job["dropped_rows"])
            if frame is not None:
                reply[field] = frame if isinstance(reply[field], dict) else frame[field]
        return reply

    def summary(self, **options: Any) -> "pd.DataFrame":
        """The estimates, indexed by parameter; with `by`, by part and parameter."""
        from bayesd.client import frames

        return frames.summary(self._result("summary", **options))

    def parts(self) -> "pd.DataFrame":
        """For a fit that was made with `by`: each part's `converged`, `warnings` and `error`."""
        from bayesd.client import frames

        if not (reply := self.ask("summary")).get("parts"):
            raise InvalidRequest("The fit has no parts. Fit it with `by`.")
        return frames.parts(reply)

    def draws(self, **options: Any) -> "pd.DataFrame":
        """A column for each parameter, indexed by chain and draw."""
        from bayesd.client import frames

        return frames.draws(self._result("draws", **options))

    def predict(self, data: Table | None = None, **options: Any) -> "pd.DataFrame":
        """For each row, the mean (`expected_`) and one new observation (`predictive_`).

        With `aggregate`, it gives the totals instead, indexed by group.
        """
        from bayesd.client import frames

        reply = self._result("predict", data, **options)
        if options.get("aggregate") is not None:
            return frames.totals(reply)
        return frames.predictions(reply, index_of(data), ahead=options.get("horizon") is not None)

    def forecast(
        self, future: Table | int | None = None, *, horizon: int | None = None, **options: Any
    ) -> "pd.DataFrame":
        """Continues each series for `horizon` steps, indexed by time, or over future rows."""
        if isinstance(future, int | Integral):
            return self.predict(horizon=future, **options)
        if future is None and horizon is None:
            raise TypeError("Give a horizon, or the future rows.")
        return self.predict(future, horizon=horizon, **options)

    def effects(
        self, variable: str, values: Sequence[Any] | None = None, **options: Any
    ) -> "pd.DataFrame":
        """What changing a column does: `.loc["predictions"]`, `.loc["contrasts"]` and slopes."""
        from bayesd.client import frames

        return frames.effects(self._result("effects", variable=variable, values=values, **options))

    def query(
        self,
        expressions: str | Sequence[str] | Mapping[str, str],
        data: Table | None = None,
        **options: Any,
    ) -> "pd.DataFrame":
        """The posterior of expressions, indexed by their text or by the names given."""
        from bayesd.client import frames

        reply = self._result("query", data, expressions=_named(expressions), **options)
        return frames.noted(frames.by_name(reply.results, "expression"), reply, "results")

    def survival(self, data: Table, times: Sequence[float], **options: Any) -> "pd.DataFrame":
        """The chance to outlast each time, indexed by row and time, and the median time."""
        from bayesd.client import frames

        reply = self._result("survival", data, times=times, **options)
        return frames.survival(reply, index_of(data))

    def diagnostics(self, **options: Any) -> Result:
        """How well the sampler did."""
        return self._result("diagnostics", **options)

    def ppc(self, **options: Any) -> Result:
        """Data simulated from the fit, against the real data."""
        return self._by_row(self._result("ppc", **options), "observed", "residuals", "loo_pit")

    def loo(self, **options: Any) -> Result:
        """Predictive accuracy by leave-one-out cross-validation."""
        return self._by_row(self._result("loo", **options), "pointwise")

    def waic(self, **options: Any) -> Result:
        """Predictive accuracy by WAIC."""
        return self._by_row(self._result("waic", **options), "pointwise")

    def kfold(self, **options: Any) -> Result:
        """Predictive accuracy by refitting."""
        return self._by_row(self._result("kfold", **options), "pointwise", "folds")

    def backtest(self, horizon: int | None = None, **options: Any) -> Result:
        """The accuracy of forecasts from `k` earlier origins; `by_horizon` is a table."""
        from bayesd.client import frames

        reply = self._result("backtest", horizon=horizon, **options)
        return Result(reply, by_horizon=frames.table(reply.by_horizon).set_index("horizon"))

    def sensitivity(self, **options: Any) -> Result:
        """How far each parameter leans on the prior."""
        return self._result("sensitivity", **options)

    def evidence(self, **options: Any) -> Result:
        """The marginal likelihood."""
        return self._result("evidence", **options)

    def bayes_factor(self, parameter: str, **options: Any) -> Result:
        """The evidence against the null hypothesis that a parameter is `value`."""
        return self._result("bayes-factor", parameter=parameter, **options)

    def plot(self, kind: str, **options: Any) -> File:
        """A picture, such as "forest", "regression", "ppc" or "trace"."""
        if isinstance(other := options.get("overlay"), Fit):
            if other._part not in (None, self._part):
                raise InvalidRequest("A part can be laid only over the same part of another fit.")
            options["overlay"] = other.id
        return self.download(f"plots/{kind}", **options)

    def report(self, **options: Any) -> File:
        """One HTML file with the verdict, the estimates, the model and its checks."""
        return self.download("report", **options)

    def export(self) -> File:
        """The fit as a file that `Client.import_fit` takes to another service."""
        return self.download("export")

    def to_arviz(self, **options: Any) -> "xr.DataTree":
        """The fit as InferenceData, in memory."""
        import xarray as xr

        file = io.BytesIO(self.download("netcdf", **options).content)
        with xr.open_datatree(file, engine="h5netcdf") as tree:
            return tree.load()

    def update(
        self,
        data: Table,
        *,
        read: Mapping[str, Any] | None = None,
        wait: bool = True,
        **options: Any,
    ) -> "Fit":
        """A new fit of the old rows and these together. `options` are as for `Client.fit`."""
        path, added = address(self.wait().id, "update"), index_of(data)
        query = {"wait": QUICK_SECONDS * wait, "part": self._part}
        with tables.sent(self._service, data, read) as table:
            body = with_sampling(options) | table
            job = self._service.send("POST", path, query, body, once=True).json()
        is_known = self._index is not None and added is not None and self._part is None
        index = self._index.append(added) if is_known else None
        fit = Fit(self._service, job, self._shows_progress, index)
        return fit._finish() if wait else fit

    def _shown(self, job: Json) -> Json:
        """The job, or the chosen part as one."""
        if self._part is None or job["status"] != "succeeded":
            return job
        try:
            return self.job
        except Conflict as error:
            return job | {"status": "failed", "converged": False, "error": {"detail": str(error)}}

    def __repr__(self) -> str:
        named = stated(name=self.name, part=self._part)
        words = "".join(f" {field}={text!r}" for field, text in named.items())
        return f"<Fit {self.id}{words}: {notebook.verdict(self._shown(self._job))}>"

    def _repr_html_(self) -> str:
        from bayesd.client import frames

        is_fitted = self.status == (job := self._shown(self._job))["status"] == "succeeded"
        return notebook.as_html(job, frames.summary(self.ask("summary")) if is_fitted else None)


def _named(expressions: str | Sequence[str] | Mapping[str, str]) -> Mapping[str, str]:
    """A name is one line of up to 200 characters."""
    if isinstance(expressions, Mapping):
        return expressions
    texts = [expressions] if isinstance(expressions, str) else expressions
    names = (" ".join(text.split()) for text in texts)
    return {
        name if len(name) <= 200 and name.isprintable() else f"expression {place + 1}": text
        for place, (name, text) in enumerate(zip(names, texts, strict=True))
    }
