"""The checks that every method's draws must pass, whatever it has checked itself."""

from bayesd.inference.checks import borders, second_modes
from bayesd.inference.run import Detailed, Trace
from bayesd.schemas.results import Caution


def failures(trace: Trace) -> list[Caution]:
    """The trace's own, after any that name a cause which no sampler could have noticed."""
    own, model = trace.failures, trace.model
    codes = {each.code for each in own}
    is_exact = trace.independent and trace.method == "exact"
    # These claim a maximum, not a posterior.
    is_point = trace.method in ("map", "mle") or (isinstance(trace, Detailed) and trace.holds_fixed)
    if is_exact or is_point or {"improper", "not_finite"} & codes:
        return own
    found = borders.check(model, trace.posterior, diverged="divergences" in codes)
    # Weighted proposals follow a search along every axis; a chain may have had none.
    found += second_modes.check(model, trace.posterior, singly=trace.pareto_k is None)
    return found + [each for each in own if each.code not in {fault.code for fault in found}]
