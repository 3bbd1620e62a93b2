"""Whether the service is alive, and whether it can work."""

from fastapi import APIRouter

from schemas.errors import Problem, UnavailableError
from schemas.jobs import Health
from service.context import Shared
from store.jobs import QUEUES
from store.queue import reachable

router = APIRouter(tags=["service"])


@router.get("/health")
async def health() -> Health:
    """The API process is alive."""
    return Health()


@router.get("/ready", responses={503: {"model": Problem, "description": "What is missing."}})
def ready(context: Shared) -> Health:
    """A job sent now would be run: the broker answers, and each queue has a worker."""
    if unserved := [queue for queue in QUEUES if queue not in context.jobs.served_queues()]:
        raise UnavailableError(f"No worker serves these queues yet: {', '.join(unserved)}.")
    if not reachable(context.broker):
        raise UnavailableError("The broker cannot be reached.")
    return Health()
