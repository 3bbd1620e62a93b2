"""What the client raises, and what it warns of."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

type Json = dict[str, Any]

# A warning points at the user's own line, past ours and the context managers between them.
_NOT_THE_CALLER = (str(Path(__file__).parent), str(Path(warnings.__file__).with_name("contextlib")))


class Error(Exception):
    """The service refused a request, or could not be reached."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        errors: Sequence[Json] = (),
        request_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or None if there was no reply."""
        self.errors = list(errors)
        """Each fault, with its `message` and its `loc` in the request."""
        self.request_id = request_id
        """By which an operator finds the request in the log."""


class InvalidRequest(Error):
    """The model, data or options cannot be used as they stand, or are past a limit."""


class AccessDenied(Error):
    """The key is missing, unknown or read-only."""


class NotFound(Error):
    """There is no such job, dataset or plot, or its stored file is lost."""


class Conflict(Error):
    """The job has ended in a way that rules the request out."""


class JobFailed(Conflict):
    """The job that was waited for failed, or was canceled."""


class Unavailable(Error):
    """No service answers, or it is full. The same call may work later."""


_BY_STATUS: dict[int, type[Error]] = {
    **dict.fromkeys((400, 405, 413, 415, 422), InvalidRequest),
    **dict.fromkeys((401, 403), AccessDenied),
    **dict.fromkeys((404, 410), NotFound),
    409: Conflict,
    **dict.fromkeys((408, 429, 503), Unavailable),
}


def error_of(problem: Mapping[str, Any], request_id: str | None) -> Error:
    """The exception for one of the service's problems (RFC 9457)."""
    status, faults = problem["status"], problem["errors"]
    message = "\n".join(fault["message"] for fault in faults)
    kind = _BY_STATUS.get(status, Error)
    return kind(message, status=status, errors=faults, request_id=request_id)


class ResultWarning(UserWarning):
    """A warning of the service's about a result, or about how it read a table."""


class ConvergenceWarning(ResultWarning):
    """The draws failed their checks, so the numbers are not to be relied on."""


def warn(message: str, category: type[ResultWarning] = ResultWarning) -> None:
    warnings.warn(message, category, skip_file_prefixes=_NOT_THE_CALLER)


def warn_of(reply: Mapping[str, Any]) -> None:
    """Repeats a reply's warnings as Python's, since a printed table would not show them."""
    lines = [
        f"{each['code']}: {each['message']} {each['remedy']}" for each in reply.get("warnings", ())
    ]
    if reply.get("converged") is False:
        verdict = "The draws failed their checks. Do not rely on these numbers."
        warn("\n".join([verdict, *lines]), ConvergenceWarning)
    else:
        for line in lines:
            warn(line)
