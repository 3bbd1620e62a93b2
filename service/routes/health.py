"""Whether the service is alive, and whether it can work."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from bayesd.schemas.errors import UnavailableError
from bayesd.schemas.jobs import Health
from bayesd.service import problems
from bayesd.service.context import Shared
from bayesd.store.database import OUTAGES
from bayesd.store.queue import broker_fault

router = APIRouter(tags=["service"])


@router.get("/health")
async def health() -> Health:
    """The API process is alive."""
    return Health()


@router.get("/ready", responses={503: problems.described("What is missing.")})
def ready(context: Shared) -> Health:
    """A first job would start at once: storage and broker work, and each queue's worker is warm."""
    try:
        # A worker that was killed along with the last API still looks alive for a lease.
        unserved = context.workers.unserved_queues(since=context.started_at)
    except OUTAGES:
        raise UnavailableError("The database cannot be reached.") from None
    if fault := broker_fault(context.broker):  # First, since it also keeps workers from serving.
        raise UnavailableError(fault)
    if unserved:
        raise UnavailableError(f"No worker serves these queues yet: {', '.join(unserved)}.")
    try:
        context.files.check()
    except OSError:
        raise UnavailableError("The store of files is full or cannot be reached.") from None
    return Health()


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(context: Shared) -> Response:
    """Queue depth, waits, durations and outcomes, for Prometheus."""
    return Response(context.metrics.render(), media_type=CONTENT_TYPE_LATEST)
