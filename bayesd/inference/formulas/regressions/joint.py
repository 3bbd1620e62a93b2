"""`mvbind(y, z) ~ x`: responses with one right side, whose errors may be correlated."""

from collections.abc import Sequence

from bayesd.inference.formulas.regressions.regression import Regression
from bayesd.inference.graph.nodes import GraphError


def write_together(regressions: Sequence[Regression]) -> None:
    """Writes the statements of the responses of one formula."""
    if regressions[1:] and regressions[0].family.likelihood.startswith(("Normal(", "StudentT(")):
        raise GraphError("correlated errors cannot be fitted; give each response its own formula.")
    for regression in regressions:
        regression.write()
