"""Distributions with their arguments: the right-hand side of `~`.

A law answers with nodes, so a mixture or a censored law needs no code in either back end.
"""

from bayesd.inference.model.laws.censored import Censored
from bayesd.inference.model.laws.cox import Cox
from bayesd.inference.model.laws.density import Density
from bayesd.inference.model.laws.distribution import Distribution
from bayesd.inference.model.laws.law import Argument, Bounds, Change, Law
from bayesd.inference.model.laws.mixture import Mixture
from bayesd.inference.model.laws.truncated import Truncated

__all__ = [
    "Argument",
    "Bounds",
    "Censored",
    "Change",
    "Cox",
    "Density",
    "Distribution",
    "Law",
    "Mixture",
    "Truncated",
    "innermost",
]


def innermost(law: Law) -> Law:
    """Returns a law without any censoring or truncation around it."""
    return innermost(law.base) if isinstance(law, Censored | Truncated) else law
