"""What a function with options, tables or a memory of the fit has to work with."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Constant, GraphError, Node
from bayesd.inference.language.syntax import Call, Expression, Text, Vector
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.schemas.errors import listing


@dataclass(frozen=True)
class SpecialCall:
    """A function of the language that is given its call, and not its arguments' nodes."""

    name: str
    build: Callable[[IndexContext, Call], Node]
    """Raises `GraphError` or `InputError` for arguments that do not suit it."""


@dataclass(frozen=True)
class Options:
    """A call's named arguments. Its methods raise `GraphError` for one of the wrong kind."""

    translator: IndexContext
    given: Mapping[str, Expression]

    @classmethod
    def of(cls, translator: IndexContext, call: Call, *known: str) -> "Options":
        """Reads a call's keywords, which must be among these."""
        return cls(translator, bind(replace(call, arguments=()), [], known))

    def choice(self, key: str, allowed: Collection[str]) -> str:
        """Returns a word in quotes. The first that is allowed is the default."""
        word = self.given.get(key)
        if word and not (isinstance(word, Text) and word.value in allowed):
            raise GraphError(f"'{key}' is one of {listing(allowed)}, in quotes.")
        return word.value if isinstance(word, Text) else next(iter(allowed))

    def choices(self, key: str, allowed: Collection[str]) -> list[str]:
        """Returns one such word or a list of them, as a list."""
        words = self.given.get(key)
        if not isinstance(words, Vector):
            return [self.choice(key, allowed)]
        return [replace(self, given={key: word}).choice(key, allowed) for word in words.items]

    def numbers(self, key: str, *default: float) -> list[float]:
        """Returns one fixed number or a list of them, as a list."""
        if key not in self.given:
            return list(default)
        node = self.translator.node(self.given[key])
        if not isinstance(node, Constant) or node.rank > 1 or not np.isfinite(node.value).all():
            raise GraphError(f"'{key}' must be fixed numbers.")
        return list(np.atleast_1d(node.value).tolist())

    def flag(self, key: str, *, default: bool) -> bool:
        """Returns true or false."""
        if (found := self.numbers(key, default)) not in ([0], [1]):
            raise GraphError(f"'{key}' is true or false.")
        return bool(found[0])


def coordinates(translator: IndexContext, call: Call, most: int) -> Node:
    """Returns a call's unnamed arguments, which must be columns, as one vector in each row."""
    columns = [translator.node(argument) for argument in call.arguments]
    if not 0 < len(columns) <= most or any(c.varies or c.rank or not c.rows for c in columns):
        raise GraphError(f"this takes 1 to {most} columns of numbers, from the data alone.")
    return algebra.stack(columns)
