"""One file of routes for each resource."""

from service.routes import health, jobs, plots, results, workflow

ROUTERS = [jobs.router, results.router, workflow.router, plots.router, health.router]
