"""Distributions with their arguments: the right-hand side of `~`.

A law answers with nodes, so a mixture or a censored law needs no code in either back end.
"""

from bayesd.inference.model.laws.censored import Censored
from bayesd.inference.model.laws.distribution import Distribution
from bayesd.inference.model.laws.law import Argument, Bounds, Change, Law
from bayesd.inference.model.laws.mixture import Mixture
from bayesd.inference.model.laws.truncated import Truncated

__all__ = [
    "Argument",
    "Bounds",
    "Censored",
    "Change",
    "Distribution",
    "Law",
    "Mixture",
    "Truncated",
]
