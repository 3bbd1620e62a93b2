"""One file of routes for each resource."""

from service.routes import health, jobs, results

ROUTERS = [jobs.router, results.router, health.router]
