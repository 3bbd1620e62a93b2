"""Finds the entries of a package, so that a new one needs no line outside its own file."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module


def definitions(package: str) -> Iterator[object]:
    """Yields every top-level value of a package's modules, imported in alphabetical order.

    A value that one module imports from another comes once for each.
    """
    for module in pkgutil.iter_modules(import_module(package).__path__):
        yield from vars(import_module(f"{package}.{module.name}")).values()
