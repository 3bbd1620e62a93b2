"""Whether the service is alive, and whether it can work."""

from fastapi import APIRouter

from schemas.errors import UnavailableError
from schemas.jobs import Health
from service import problems
from service.context import Shared
from store.queue import reachable

router = APIRouter(tags=["service"])


@router.get("/health")
async def health() -> Health:
    """The API process is alive."""
    return Health()


@router.get("/ready", responses={503: problems.described("What is missing.")})
def ready(context: Shared) -> Health:
    """A job sent now would be run: the broker answers, and each queue has a worker."""
    if unserved := context.jobs.unserved_queues():
        raise UnavailableError(f"No worker serves these queues yet: {', '.join(unserved)}.")
    if not reachable(context.broker):
        raise UnavailableError("The broker cannot be reached.")
    return Health()
