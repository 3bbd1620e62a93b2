"""The log: one JSON object a line, on standard error, with nothing that a user has sent.

Any message that a library composes, and any exception's text, may quote a model or its data. So
of those, only the place is logged.
"""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

log = logging.getLogger("bayesd")
subject: ContextVar[dict[str, Any]] = ContextVar("subject")
"""The ids of the request and job in hand, which go on every line."""

# Their messages are fixed templates, and the arguments are left out.
_TEMPLATED = ("celery", "kombu", "multiprocessing", "uvicorn")


def note(**fields: Any) -> None:
    """Adds to the lines of the request or job in hand."""
    subject.get({}).update(fields)


def log_failure_to_start(error: Exception) -> None:
    """With the exception's text, which quotes no request, as the process has yet to serve one."""
    log.error("The process could not start. %s: %s", type(error).__name__, error, exc_info=error)


def _causes(error: BaseException | None) -> list[dict[str, Any]]:
    causes: list[dict[str, Any]] = []
    while error and len(causes) < 5:
        frames = traceback.walk_tb(error.__traceback__)
        cause: dict[str, Any] = {
            "type": type(error).__name__,
            "stack": [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames],
        }
        causes.append(cause | ({"errno": error.errno} if isinstance(error, OSError) else {}))
        error = error.__cause__ or error.__context__
    return causes


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
        }
        if record.name == log.name:
            line["message"] = record.getMessage()
        else:
            is_template = record.name.startswith(_TEMPLATED) and isinstance(record.msg, str)
            line["message"] = record.msg.strip() if is_template else "A library reported something."
            line["source"] = f"{record.name} {record.module}:{record.lineno}"
        line |= subject.get({})
        if record.exc_info:
            line["exception"] = _causes(record.exc_info[1])
        return orjson.dumps(line).decode()


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    handler.addFilter(lambda record: record.name == log.name or record.levelno >= logging.WARNING)
    logging.basicConfig(handlers=[handler], force=True)
    logging.lastResort = handler  # For loggers that keep to themselves.
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # A log that cannot be written would print the message raw.
    log.setLevel(level.upper())
