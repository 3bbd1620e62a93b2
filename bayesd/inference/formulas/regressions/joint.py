"""`mvbind(y, z) ~ x`: responses with one right side, whose errors may be correlated."""

from collections.abc import Sequence
from dataclasses import replace

from bayesd.inference.formulas.additions.sizes import StandardError, Weights
from bayesd.inference.formulas.group_effects import Correlation
from bayesd.inference.formulas.regressions.regression import Regression
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.model.distributions.domains import CORRELATION
from bayesd.schemas.families import RESPONSE_FAMILIES

# The distribution of a row, by that of one response.
_JOINT = {
    RESPONSE_FAMILIES["gaussian"].likelihood: "MvNormal({mu}, sigma={sigma}, corr={corr})",
    RESPONSE_FAMILIES["student"].likelihood: "MvStudentT({nu}, {mu}, sigma={sigma}, corr={corr})",
}


def write_together(regressions: Sequence[Regression]) -> None:
    """Writes the statements of the responses of one formula.

    Normal and Student-t ones are one observation, and any others are independent.
    """
    first = regressions[0]
    if len(regressions) == 1 or first.family.likelihood not in _JOINT:
        for regression in regressions:
            regression.write()
        return
    script, additions = first.script, first.left.additions
    if other := next((a for a in additions if not isinstance(a, StandardError | Weights)), None):
        name = other.function or "Surv"
        raise GraphError(
            f"responses with correlated errors take se() and weights(), but not {name}()."
            " Give each response its own formula."
        )
    each = list(map(_own_arguments, regressions))
    vectors = {key: f"[{', '.join(own[key] for own in each)}]" for key in ("mu", "sigma")}
    common = Regression(replace(first.equation, prefix=""), script)
    others = first.family.auxiliaries.items()
    shared = {key: common.auxiliary(key, own) for key, own in others if key not in vectors}
    names = [regression.equation.name for regression in regressions]
    declaration = Correlation(script.free_name("rescor"), labels=names, domain=CORRELATION)
    corr = script.parameter(declaration, f"LKJCorr({len(names)}, eta=1)")
    likelihood = _JOINT[first.family.likelihood].format(**vectors, **shared, corr=corr)
    for addition in additions:
        likelihood = addition.wrapped(likelihood, first.reader)
    left = ", ".join(regression.left.text for regression in regressions)
    script.observe(f"[{left}]", likelihood)


def _own_arguments(regression: Regression) -> dict[str, str]:
    """Writes a response's mean and sigma. All responses share the family's other parameters."""
    family = replace(
        regression.family, auxiliaries={"sigma": regression.family.auxiliaries["sigma"]}
    )
    return Regression(replace(regression.equation, family=family), regression.script).arguments()
