"""Counts the work that a route does, so that one which is getting nowhere gives way early.

The count is of costs from the table and not of time, so a seed repeats its route on any machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class OverBudget(Exception):
    """More work has been done than the open meter allows."""


@dataclass
class Meter:
    """The nanoseconds that are left."""

    left: float


_METER: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metered(meter: Meter | None) -> Iterator[None]:
    """Within it, this thread's work is charged to the meter; with None, to none."""
    token = _METER.set(meter)
    try:
        yield
    finally:
        _METER.reset(token)


def spend(nanoseconds: float) -> None:
    """Charges work that is about to be done. Raises `OverBudget` if too little is left."""
    if meter := _METER.get():
        meter.left -= nanoseconds
        if meter.left < 0:
            raise OverBudget
