"""One file of routes for each resource."""

from service.routes import health, jobs, results, workflow

ROUTERS = [jobs.router, results.router, workflow.router, health.router]
