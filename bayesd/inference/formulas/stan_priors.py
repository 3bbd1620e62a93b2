"""Priors as brms and Stan spell them, rewritten as the statement language does."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.arrays import Shape
from bayesd.inference.formulas.covariates import rewritten
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.parser import parse_expression
from bayesd.inference.language.syntax import Call, Expression, Source
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.arguments import bind, split_options
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.distributions.domains import Domain
from bayesd.inference.model.laws import Law
from bayesd.inference.tables.spelling import label_of
from bayesd.schemas.limits import UNLIMITED


@dataclass(frozen=True)
class _Spelling:
    """Stan's arguments, and the texts that they fill."""

    arguments: str
    whole: str
    half: str | None = None
    """Its positive half, where `mu` is 0."""


SPELLINGS = {
    "std_normal": _Spelling("", "Normal(0, 1)", "HalfNormal(1)"),
    "normal": _Spelling("mu sigma", "Normal({mu}, {sigma})", "HalfNormal({sigma})"),
    "student_t": _Spelling(
        "nu mu sigma", "StudentT({nu}, {mu}, {sigma})", "HalfStudentT({nu}, {sigma})"
    ),
    "cauchy": _Spelling("mu sigma", "Cauchy({mu}, {sigma})", "HalfCauchy({sigma})"),
    "double_exponential": _Spelling(
        "mu sigma", "Laplace({mu}, {sigma})", "Exponential(scale={sigma})"
    ),
    "logistic": _Spelling("mu sigma", "Logistic({mu}, {sigma})"),
    "lognormal": _Spelling("mu sigma", "LogNormal({mu}, {sigma})"),
    "exponential": _Spelling("beta", "Exponential({beta})"),
    "gamma": _Spelling("alpha beta", "Gamma({alpha}, {beta})"),
    "inv_gamma": _Spelling("alpha beta", "InverseGamma({alpha}, {beta})"),
    "chi_square": _Spelling("nu", "Gamma(({nu}) / 2, 0.5)"),
    "weibull": _Spelling("alpha sigma", "Weibull({alpha}, {sigma})"),
    "beta": _Spelling("alpha beta", "Beta({alpha}, {beta})"),
    "beta_proportion": _Spelling("mu kappa", "Beta(mu={mu}, nu={kappa})"),
    "uniform": _Spelling("alpha beta", "Uniform({alpha}, {beta})"),
    "dirichlet": _Spelling("alpha", "Dirichlet({alpha})"),
    **dict.fromkeys(
        ["lkj", "lkj_corr", "lkj_corr_cholesky"], _Spelling("eta", "LKJCorr(eta={eta})")
    ),
}


def respelt(call: Expression, translator: Translator, domain: Domain, shape: Shape) -> str | None:
    """Returns a prior in the statements' spelling, or None if it is in that already.

    One of Stan's is cut to the parameter's `domain`, and any prior to its `lb` and `ub`. Raises
    `GraphError` or `InputError` for arguments that do not suit it, or if nothing is left of it.
    """
    call, limits = split_options(call, ("lb", "ub"))
    if not isinstance(call, Call) or not (limits or call.function in SPELLINGS):
        return None
    lower, upper = _limit(translator, limits.get("lb"), -1), _limit(translator, limits.get("ub"), 1)

    def text_of(expression: Expression) -> str:
        return rewritten(translator.source, expression, translator.scope.table)

    if not (spelling := SPELLINGS.get(call.function)):
        law_of(translator, call)
        parts = [*map(text_of, call.arguments), *(f"{k}={text_of(v)}" for k, v in call.keywords)]
        return _cut(f"{call.function}({', '.join(parts)})", None, translator, lower, upper)
    keys = spelling.arguments.split()
    if len(given := bind(call, keys, keys)) < len(keys):
        raise GraphError(f"write {call.function}({', '.join(keys)}).")
    nodes = {key: translator.node(value) for key, value in given.items()}
    texts = {key: text_of(value) for key, value in given.items()}
    if call.function == "dirichlet" and not nodes["alpha"].rank:
        texts["alpha"] = f"[{', '.join([texts['alpha']] * max([2, *shape[-1:]]))}]"
    whole = spelling.whole.format(**texts)
    if whole.startswith(("LKJCorr", "Dirichlet")):
        if limits:
            raise GraphError(f"{call.function} takes no bounds.")
        return whole
    is_centred = "mu" not in nodes or not translator.scope.cells(nodes["mu"]).any()
    half = spelling.half.format(**texts) if spelling.half and is_centred else None
    lower = lower if domain.lower is None else max(lower, domain.lower)
    upper = upper if domain.upper is None else min(upper, domain.upper)
    return _cut(whole, half, translator, lower, upper)


def _limit(translator: Translator, written: Expression | None, side: int) -> float:
    if written is None:
        return side * math.inf
    node = translator.node(written)
    if node.rows or node.rank or np.isnan(value := translator.scope.cells(node)[0]):
        raise GraphError("'lb' and 'ub' are each one number.")
    return float(value)


def _cut(whole: str, half: str | None, translator: Translator, lower: float, upper: float) -> str:
    """The plainest text of a distribution between two limits."""
    law = _law(whole, translator)
    first, last = (
        side * math.inf if end is None else side * (side * translator.scope.cells(end)).max()
        for side, end in zip((-1, 1), law.bounds(), strict=True)
    )
    if (start := max(first, lower)) >= (stop := min(last, upper)):
        span = " and ".join(f"{end:g}" for end in (lower, upper))
        raise GraphError(f"this prior has no values between {span}, where the parameter lies.")
    ends = {"lower": (start, first), "upper": (stop, last)}
    cuts = ", ".join(
        f"{key}={label_of(float(new))}" for key, (new, old) in ends.items() if new != old
    )
    if not cuts:
        return whole
    if half and (start, stop) == (0, math.inf):
        return half
    name = whole.partition("(")[0]
    if name in ("Uniform", "Flat", "HalfFlat") and math.isfinite(stop - start) and not law.batch:
        return f"Uniform({label_of(float(start))}, {label_of(float(stop))})"
    if name == "Normal" and not whole.endswith("()"):
        return f"Truncated{whole[:-1]}, {cuts})"
    return f"Truncated({whole}, {cuts})"


def _law(text: str, translator: Translator) -> Law:
    source: Source = replace(translator.source, text=text)
    law = law_of(Translator(translator.scope, source), parse_expression(source, UNLIMITED))
    checks.check_arguments(law, translator.scope)
    return law
