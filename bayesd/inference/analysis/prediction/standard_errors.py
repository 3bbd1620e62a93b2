"""The known standard errors of a meta-analysis, which a study that is only imagined lacks."""

import numpy as np

from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.graph.nodes import Apply, Node, Numbers, columns_of
from bayesd.inference.tables.table import Column

NO_ERROR = Column(np.array(1e-150))
"""The limit of zero, which is itself no scale. Its square is still positive."""


def standard_errors(view: ModelView) -> set[str]:
    """Returns the columns that only give responses their known standard errors, or variances."""
    found: set[str] = set()
    others: set[str] = set()
    for response in view.responses.values():
        law = response.uncensored_law
        known = _known_part(law.nodes[-1]) if law.traits.location_scale and not law.event else None
        found.update(columns_of(*filter(None, [known])))
        others.update(response.columns, columns_of(*(law.nodes[:-1] if known else law.nodes)))
    return found - others


def _known_part(scale: Node) -> Node | None:
    """The `s` of a scale such as `s`, `sqrt(s)` or `sqrt(s^2 + tau^2)`."""
    match scale:
        case Numbers(shape=()):
            return scale
        case Apply("sqrt" | "square", operands=(inner,)):
            return _known_part(inner)
        case Apply("+", operands=(first, second)) if first.varies != second.varies:
            known, fitted = (second, first) if first.varies else (first, second)
            is_variance = isinstance(fitted, Apply) and fitted.operation == "square"
            is_apart = {*columns_of(known)}.isdisjoint(columns_of(fitted))
            return _known_part(known) if is_variance and is_apart else None
    return None
