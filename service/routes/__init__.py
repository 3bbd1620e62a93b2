"""One file of routes for each resource."""

from bayesd.service import web
from bayesd.service.routes import (
    callbacks,
    datasets,
    health,
    jobs,
    plots,
    results,
    transfer,
    workflow,
)

ROUTERS = [
    jobs.router,
    transfer.router,
    results.router,
    workflow.router,
    plots.router,
    datasets.router,
    callbacks.router,
    health.router,
    web.router,
]
