"""What `effects` averages in each row: a response's mean, its probabilities or its log hazard."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayesd.inference.analysis.view.expectation import in_every_row
from bayesd.inference.analysis.view.lifetime import Lifetime
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Constant, Node, columns_of, constant
from bayesd.inference.model.distributions.continuous import EXPONENTIAL, WEIBULL
from bayesd.inference.model.distributions.discrete import NEGATIVE_BINOMIAL
from bayesd.inference.model.laws import Cox, Distribution, innermost
from bayesd.schemas.errors import InputError
from bayesd.schemas.prediction import ContrastScale, EffectsRequest
from bayesd.schemas.results import Caution


@dataclass(frozen=True)
class Outcomes:
    """The values by row of one response."""

    response: ResponseView
    nodes: dict[str | None, Node]
    """By category, if it has those."""
    time: float | None = None
    """For a log hazard, the time at which it holds. A Cox model's is of no one time."""
    warnings: list[Caution] = field(default_factory=list)

    def changed(self, change: Callable[[Node], Node]) -> Self:
        """Returns them with each node rewritten."""
        like = Node(rows=self.response.rows)
        nodes = {name: in_every_row(change(node), like) for name, node in self.nodes.items()}
        return replace(self, nodes=nodes)


def scale_of(view: ModelView, request: EffectsRequest) -> ContrastScale:
    """Returns the scale that was asked for. By default it is the only one that a Cox model has."""
    laws = (innermost(response.law) for response in view.named(request.response))
    default: ContrastScale = (
        "hazard_ratio" if all(isinstance(own, Cox) for own in laws) else "difference"
    )
    return request.scale or default


def outcomes_of(view: ModelView, request: EffectsRequest, scale: ContrastScale) -> list[Outcomes]:
    """Returns those of each response that is asked about. Raises `InputError` if one has none."""
    if scale == "hazard_ratio":
        return [
            _log_hazard(own, request) for own in Lifetime.among(view, request.response, ("scale",))
        ]
    if request.time is not None:
        raise InputError("'time' goes with the scale 'hazard_ratio'.", ("time",))
    return [Outcomes(own, _means(own)) for own in view.predictable(request.response)]


def _means(response: ResponseView) -> dict[str | None, Node]:
    if len(by_label := response.probabilities()) > 2:
        return {**by_label}  # type: ignore[dict-item]
    if by_label:  # Of two, the second says it all.
        return dict([by_label.popitem()])
    mean = response.as_averaged().coded_mean()
    if not mean.rank:
        return {None: mean}
    flat = algebra.reshape(mean, (mean.size,))
    return {str(k): algebra.select(flat, k) for k in range(mean.size)}


def _log_hazard(lifetime: Lifetime, request: EffectsRequest) -> Outcomes:
    response, law, variable = lifetime.response, lifetime.law, request.variable
    if isinstance(cox := innermost(law), Cox):
        if variable in columns_of(cox.baseline, cox.stratum):
            raise InputError(
                f"Each '{variable}' has a baseline hazard of its own, so there is no one ratio "
                "between them. Compare their curves with /survival.",
                ("variable",),
            )
        return Outcomes(response, {None: apply("log", cox.mu)})
    time = _median_time(response) if request.time is None else request.time
    at = constant(lifetime.on_scale(np.array(time)))
    if not (np.isfinite(at.value) and law.support.contains(at.value).all()):
        raise InputError(f"'{response.name}' has no hazard at {time:g}.", ("time",))
    node = apply("-", law.log_density(at), law.log_mass(law.just_below(at), None))
    if response.scale and not law.support.discrete:
        node = apply("+", node, response.scale.log_jacobian(constant(time)))
    is_proportional = isinstance(law, Distribution) and (
        law.family is EXPONENTIAL
        or (law.family is NEGATIVE_BINOMIAL and _is_one(law.arguments["alpha"]))  # Geometric.
        or (law.family is WEIBULL and variable not in columns_of(law.arguments["alpha"]))
    )
    changing = Caution(
        code="not_proportional",
        message=f"Under {law.name}, the hazard ratio of '{variable}' changes with time. This is "
        f"the one at a '{response.name}' of {time:g}.",
        remedy="Give other times as 'time', or compare the mean times on the scale 'ratio'.",
    )
    return Outcomes(response, {None: node}, time, [] if is_proportional else [changing])


def _is_one(node: Node) -> bool:
    return isinstance(node, Constant) and bool(np.all(node.value == 1))


def _median_time(response: ResponseView) -> float:
    counted = (weights := response.cases.weights) > 0
    times = response.observed()[counted]
    return float(np.quantile(times, 0.5, weights=weights[counted], method="inverted_cdf"))
