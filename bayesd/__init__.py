"""A REST service that fits Bayesian models and checks its answers, and its Python client."""

from bayesd.client.client import Client
from bayesd.client.errors import (
    AccessDenied,
    Conflict,
    ConvergenceWarning,
    Error,
    InvalidRequest,
    JobFailed,
    NotFound,
    ResultWarning,
    Unavailable,
)
from bayesd.client.fit import Fit
from bayesd.client.private import serve
from bayesd.client.results import Dataset, File, Result

__all__ = [
    "AccessDenied",
    "Client",
    "Conflict",
    "ConvergenceWarning",
    "Dataset",
    "Error",
    "File",
    "Fit",
    "InvalidRequest",
    "JobFailed",
    "NotFound",
    "Result",
    "ResultWarning",
    "Unavailable",
    "serve",
]
