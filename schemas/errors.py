"""The one exception tree, and the problem reply (RFC 9457) that each exception becomes."""

from collections.abc import Iterable
from difflib import get_close_matches
from http import HTTPStatus

from pydantic import Field

from bayesd.schemas.base import Reply

type Location = tuple[str | int, ...]


class Fault(Reply):
    loc: list[str | int] = Field(description="The path to the part of the request at fault.")
    message: str


class Problem(Reply):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault]

    @classmethod
    def of(cls, status: int, faults: list[Fault]) -> "Problem":
        title = HTTPStatus(status).phrase
        return cls(title=title, status=status, detail=faults[0].message, errors=faults)


class BayesdError(Exception):
    """A failure whose message is written for the user."""

    status = 500

    def __init__(self, message: str, loc: Location = ()) -> None:
        super().__init__(message)
        self.message = message
        self.loc = loc

    def problem(self) -> Problem:
        return Problem.of(self.status, [Fault(loc=list(self.loc), message=self.message)])


class UnauthorizedError(BayesdError):
    status = 401


class ForbiddenError(BayesdError):
    status = 403


class NotFoundError(BayesdError):
    status = 404


class JobDeletedError(NotFoundError):
    """The job was there when the request came."""

    def __init__(self) -> None:
        super().__init__("The job has been deleted.", ("path", "id"))


class TooSlowError(BayesdError):
    status = 408


class ConflictError(BayesdError):
    status = 409


class DamagedError(BayesdError):
    """Something that was stored has changed since, or is missing."""

    status = 410


class TooLargeError(BayesdError):
    status = 413


class UnsupportedError(BayesdError):
    status = 415


class InputError(BayesdError):
    """The request is well formed, but cannot be carried out as it stands."""

    status = 422


class FitError(BayesdError):
    """An accepted model could not be fitted."""

    status = 422


class QueueFullError(BayesdError):
    status = 429


class UnavailableError(BayesdError):
    status = 503


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    by_lower_case = {other.lower(): other for other in known}
    near = get_close_matches(name.lower()[:100], by_lower_case, n=1, cutoff=0.7)
    return f" Did you mean '{by_lower_case[near[0]]}'?" if near else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest
