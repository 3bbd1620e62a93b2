"""The questions that suit a model, so that a client need not guess them."""

from bayesd.inference.analysis.exposures import estimated_parts, is_count
from bayesd.inference.analysis.prediction.intervention import as_stated
from bayesd.inference.analysis.row_inputs import row_inputs
from bayesd.inference.analysis.view.lifetime import has_cdf
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.graph.nodes import Codes, columns_of
from bayesd.inference.model.distributions.continuous import EXPONENTIAL, WEIBULL
from bayesd.inference.model.laws import Cox, Distribution, innermost


def effect_variables(view: ModelView) -> list[str]:
    """Returns the columns whose effect on some response's mean is estimated.

    They are in the order of the statements' terms, with groupings last.
    """
    table = view.model.table
    pooled = {id(each.node.factors[-each.node.rank]) for each in view.group_effects}
    terms: list[str] = []
    indices: set[str] = set()  # Of effects that are neither a formula's factor nor pooled: a map's.
    groupings: set[str] = set()
    for response in view.responses.values():
        law = innermost(response.law)
        moving = _moving(view, response) - {*response.whole.columns, table.time, table.series}
        for argument in law.inputs():
            own, stated = set(), as_stated(view, argument.node)
            for read in row_inputs(*estimated_parts(stated, is_count(response))):
                names = moving.intersection(columns_of(read))
                if isinstance(read, Codes) and id(read.factor) in pooled:
                    # A part of a compound label is no cause.
                    groupings |= names if read.factor.width == 1 else set()
                elif isinstance(read, Codes) and not read.factor.closed:
                    indices |= names
                else:
                    own |= names
            terms += filter(own.__contains__, columns_of(stated))
    terms += [
        name for later in (indices, groupings) for name in view.model.columns if name in later
    ]
    return [name for name in dict.fromkeys(terms) if table[name].cells.ndim == 1]


def _moving(view: ModelView, response: ResponseView) -> set[str]:
    """The columns that the outcome of `effects` reads."""
    if isinstance(law := innermost(response.law), Cox):
        return {*columns_of(law.mu)} - {*columns_of(law.baseline, law.stratum)}
    if response.name in view.unpredictable:
        return set()
    return {*columns_of(response.as_averaged().coded_mean())}


def has_lifetime(view: ModelView) -> bool:
    """Whether `survival` applies to a response that is evidently a time to an event."""
    written = (own for name, own in view.responses.items() if name not in view.altered_by_target)
    return any(_is_lifetime(own) and has_cdf(own) for own in written)


def _is_lifetime(response: ResponseView) -> bool:
    law = innermost(response.law)
    if isinstance(law, Cox):
        return True
    if response.is_censored:
        is_logged = response.scale is not None and response.scale.operation == "log"
        is_positive = is_logged or (law.support.lower == 0 and response.is_open_ended)
        side = response.censoring()
        is_detection_limit = side.min() < 0 and side.max() <= 0
        return is_positive and not law.support.discrete and not is_detection_limit
    return isinstance(law, Distribution) and (law.family is WEIBULL or law.family is EXPONENTIAL)
