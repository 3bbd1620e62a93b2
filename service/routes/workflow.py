"""The routes that are not one question about one fit: checking, updating and comparing."""

import hashlib
import time
from asyncio import to_thread
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response

from bayesd.inference.analysis import comparison, preview, ranking
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.tabulation import tabulated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.many.division import Divided, divide
from bayesd.inference.preparation import prepare
from bayesd.schemas.base import Request
from bayesd.schemas.criticism import (
    Backtest,
    BacktestRequest,
    Check,
    CompareRequest,
    Comparison,
    Folds,
    KfoldRequest,
)
from bayesd.schemas.errors import InputError
from bayesd.schemas.evidence import Evidence, EvidenceQuery
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.jobs import Job
from bayesd.schemas.prediction import UpdateRequest
from bayesd.schemas.results import (
    CriterionQuery,
    Loo,
    LooQuery,
    Patience,
    Result,
    TablePatience,
    Waic,
)
from bayesd.service.answers import (
    AS_TABLE,
    PENDING,
    ResultRoute,
    content_of,
    finished_fit,
    obtain,
    respond,
)
from bayesd.service.callbacks import allowed_url
from bayesd.service.context import Context, FoundJob, Shared, narrowed
from bayesd.service.opening import open_fit, require_rows_of_part, size_of
from bayesd.service.submission import Accepted, earlier_job, require_room, submit
from bayesd.service.views import job_response
from bayesd.store.documents import encode
from bayesd.store.jobs import JobRow

# A comparison's refits of one job: their number, the rows that they read in all, and their number
# under a method that takes seconds for each.
_MOST_REFITS, _REFITTED_ROWS, _FEW_REFITS = 50, 500_000, 5
_DOUBTFUL_K = 0.5
_SLOW_METHODS = ("nuts", "smc", "advi")

router = APIRouter(tags=["workflow"], route_class=ResultRoute)


@router.post("/check", response_model=Check)
def check(context: Shared, body: FitRequest) -> Response:
    """Check a model without fitting it, and simulate from its priors."""
    if body.callback:
        allowed_url(body.callback, context.settings)
    table, seed = context.table(body), body.sampling.seed or 0
    if body.by:
        reply = _check_parts(body, divide(body, table, context.settings), seed)
    else:
        reply = preview.check(*prepare(body, table, context.settings), seed)
    reply.dropped_lines = table.lines_of(reply.dropped_rows)
    return respond(encode(reply))


def _check_parts(body: FitRequest, divided: Divided, seed: int) -> Check:
    reply, parts = preview.check(divided.task, divided.model, seed), divided.parts.division.labels
    reply.plan = f"Each of {len(parts):,} parts is fitted apart. This shows the first. {reply.plan}"
    reply.rows, reply.dropped_rows = divided.rows, divided.parts.division.dropped_rows
    reply.unused_columns = [name for name in reply.unused_columns if name not in body.by]
    return reply


@router.post(
    "/jobs/{id}/update",
    response_model=Job,
    responses={202: {"model": Job, "description": "The new job has not ended within `wait`."}},
)
async def update(
    context: Shared,
    row: FoundJob,
    body: UpdateRequest,
    query: Annotated[Patience, Query()],
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="Makes a retry safe if `@name` has moved.")
    ] = None,
) -> Response:
    """Start a job that fits the old rows and these new ones together."""
    deadline = time.monotonic() + query.wait
    row = await finished_fit(context, narrowed(row, body.part), deadline)
    new = await to_thread(_start_update, context, row, body, idempotency_key)
    new = await context.settle(new, deadline - time.monotonic())
    return await job_response(context, new, 200 if query.wait and new.finished else 202)


def _start_update(context: Context, row: JobRow, body: UpdateRequest, given: str | None) -> JobRow:
    """The same request joins the same job, unless that one has failed or been canceled."""
    asked = body.model_dump_json(exclude_unset=True, warnings=False) + (row.part or "")
    fingerprint = hashlib.sha256(asked.encode()).hexdigest()
    key = given or f"update {row.id} {fingerprint}"
    while earlier := earlier_job(context, key, fingerprint):
        if given or earlier.status not in ("failed", "canceled"):
            return earlier
        key = f"update {earlier.id} again"
    require_room(context)
    view, table = FitView(open_fit(context, row)), context.table(body)
    require_rows_of_part(context, row, table)
    task, model = updated(view, body, table, context.settings)
    return submit(context, Accepted.of(task, model).following(row), body.name, key, fingerprint)


@router.post("/compare", response_model=Comparison, responses=PENDING | AS_TABLE)
async def compare(
    context: Shared, body: CompareRequest, query: Annotated[TablePatience, Query()]
) -> Response:
    """Rank fits of the same rows by how well they predict, or by their evidence."""
    deadline, question = time.monotonic() + query.wait, _scoring(body)
    rows = [await context.read(context.find, reference) for reference in body.jobs]
    if len({row.id for row in rows}) < len(rows):
        raise InputError("The same job is named twice.", ("jobs",))
    if any(row.has_parts for row in rows):  # A part may be set against a fit of its rows alone.
        rows = [narrowed(narrowed(r, query.part), body.part) if r.has_parts else r for r in rows]
    else:
        narrowed(narrowed(rows[0], query.part), body.part)
    rows = [await finished_fit(context, row, deadline) for row in rows]
    warnings = await to_thread(
        lambda: comparison.require_comparable(
            ((row.id, FitView(open_fit(context, row))) for row in rows),
            body.response,
            body.criterion,
        )
    )

    async def scored[Score: Result](
        kind: type[Score], route: str, asked: Sequence[tuple[JobRow, Request]]
    ) -> list[ranking.Entrant[Score]]:
        # All are started before any is waited for, so that workers can share them.
        started = [await to_thread(obtain, context, row, route, own) for row, own in asked]
        scores = [await content_of(context, work, deadline) for work in started]
        pairs = zip(asked, map(kind.model_validate_json, scores), strict=True)
        return [ranking.Entrant(row.id, row.name, score) for (row, _), score in pairs]

    async def by_loo() -> Comparison:
        """Only a fit in which importance sampling is in doubt is scored again, by a worker."""
        plain = LooQuery(response=body.response, pointwise=True)
        entrants = await scored(Loo, "loo", [(row, plain) for row in rows])
        failed = [row for row, own in zip(rows, entrants, strict=True) if _is_doubtful(own.score)]
        again = await scored(
            Loo, "loo", [(row, _with_refits(context, plain, row)) for row in failed]
        )
        latest = {entrant.job: entrant for entrant in entrants + again}
        return await to_thread(ranking.by_prediction, list(latest.values()), "loo")

    asked = [(row, question) for row in rows]
    if body.criterion == "loo":
        reply = await by_loo()
    elif body.criterion == "evidence":
        reply = await to_thread(ranking.by_evidence, await scored(Evidence, "evidence", asked))
    elif body.criterion == "backtest":
        tested = await scored(Backtest, "backtest", asked)
        reply = await to_thread(ranking.by_prediction, tested, "backtest")
    else:
        entrants = await scored(Waic, body.criterion, asked)
        reply = await to_thread(ranking.by_prediction, entrants, body.criterion)
    is_doubtful = any(warning.code == "waic_variance" for warning in reply.warnings)
    if reply.best and is_doubtful and (await by_loo()).best != reply.best:
        ranking.withhold(reply, "WAIC failed its check, and LOO does not confirm its winner.")
    reply.warnings += warnings
    return respond(encode(reply) if query.format == "json" else tabulated(reply, query.format))


def _is_doubtful(score: Loo) -> bool:
    """Rows with effects of their own are misjudged even where a k is a little under its bound."""
    return bool(score.pareto_k.rows) or (score.pareto_k.max or 0) > _DOUBTFUL_K


def _with_refits(context: Context, query: LooQuery, row: JobRow) -> LooQuery:
    """As many as a comparison may make unasked."""
    size = size_of(context, row)
    is_slow = (row.outcome or {}).get("method") in _SLOW_METHODS
    most = _FEW_REFITS if is_slow else min(_MOST_REFITS, _REFITTED_ROWS // max(size.rows, 1))
    return query.model_copy(update={"refit": True, "max_refits": most})


def _scoring(body: CompareRequest) -> Request:
    folds = {name: value for name, value in body if name in Folds.model_fields}
    if body.criterion == "backtest" and not body.model_fields_set & {"group", "seed"}:
        asked = {"horizon": body.horizon, "k": body.k, "response": body.response}
        return BacktestRequest.model_validate(asked | {"pointwise": True})
    if body.criterion != "backtest" and "horizon" in body.model_fields_set:
        raise InputError('\'horizon\' needs "criterion": "backtest".', ("horizon",))
    if body.criterion == "kfold":
        return KfoldRequest(**folds, response=body.response, pointwise=True)
    if stray := sorted(folds.keys() & body.model_fields_set, key=lambda name: name == "k"):
        raise InputError(f'\'{stray[0]}\' needs "criterion": "kfold".', (stray[0],))
    if body.criterion != "evidence":
        return CriterionQuery(response=body.response, pointwise=True)
    if body.response is not None:
        raise InputError("The evidence is that of all responses together.", ("response",))
    return EvidenceQuery()
