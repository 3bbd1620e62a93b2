"""Lets one formula both compute with arrays and be traced into an expression.

A formula that is written with NumPy's functions and operators needs nothing more: NumPy hands those
to a tracer by its own protocols. A function whose insides cannot be traced is marked `primitive`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, cast


class Traced(ABC):
    """A stand-in for an array, which records what is computed from it."""

    @abstractmethod
    def primitive(self, name: str, *operands: Any, **options: Any) -> Any:
        """Records a call of the primitive of that name. It is one of the operands itself."""


def primitive[F: Callable[..., Any]](name: str, function: F) -> F:
    """Returns the function, changed so that a traced operand records the call under this name."""

    @wraps(function)
    def dispatch(*operands: Any, **options: Any) -> Any:
        for operand in operands:
            if Traced in type(operand).__mro__:  # Several times quicker than asking an ABC.
                return operand.primitive(name, *operands, **options)
        return function(*operands, **options)

    return cast(F, dispatch)
