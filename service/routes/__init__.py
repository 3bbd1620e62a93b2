"""One file of routes for each resource."""

from service import web
from service.routes import datasets, health, jobs, plots, results, workflow

ROUTERS = [
    jobs.router,
    results.router,
    workflow.router,
    plots.router,
    datasets.router,
    health.router,
    web.router,
]
