"""The marginal likelihood of a fit's model, and Bayes factors against a point null."""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.point_null import NULL, find_entry, null_model
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.formulas.prior_keys import PriorKeys
from bayesd.inference.methods.importance import unnormalised
from bayesd.inference.methods.marginal_likelihood import MarginalLikelihood, integrate
from bayesd.inference.model.model import Model, Variable, improper_priors
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined
from bayesd.inference.run import JUDGED_DRAWS, Run
from bayesd.schemas.errors import FitError, InputError, listing
from bayesd.schemas.evidence import BayesFactor, BayesFactorQuery, Evidence, EvidenceQuery
from bayesd.schemas.fit import Sampling
from bayesd.schemas.results import Caution

SCALE = "Jeffreys (1961), in the words of Lee and Wagenmakers (2013)"
_THRESHOLDS = np.log([3, 10, 30, 100]).tolist()
_WORDS = ("anecdotal", "moderate", "strong", "very strong", "extreme")
# With a larger error in the log, a Bayes factor could be read a whole step of the scale amiss.
_GREATEST_SE = 0.25

type _Integrals = tuple[MarginalLikelihood, list[MarginalLikelihood]]
"""A model's own, and its prior's if that is needed."""


def strength(log_bayes_factor: float) -> str:
    """Returns the word on Jeffreys's scale for a log Bayes factor of either sign."""
    return _WORDS[bisect(_THRESHOLDS, abs(log_bayes_factor))]


def evidence(view: FitView, query: EvidenceQuery, context: QuestionContext) -> Evidence:
    """Returns the log marginal likelihood of the fit's model, with its numerical error.

    Raises `InputError` if a prior is improper, there are no data, or it cannot be computed.
    """
    _require_evidence(view)
    above, below = _own_integrals(view, query, context)
    value, se, faults = _combined([above], below)
    return Evidence(
        **_verdict(view, faults, view.model.variables.values()),
        log_evidence=value,
        se=se,
        estimator=above.estimate.estimator,
    )


def bayes_factor(view: FitView, query: BayesFactorQuery, context: QuestionContext) -> BayesFactor:
    """Returns the Bayes factor against the null that one parameter has a given value.

    It is the Savage-Dickey ratio, computed as one evidence over another, which stays right far in
    the tail. Raises `InputError` if either model has no evidence.
    """
    _require_evidence(view)
    null = null_model(view.model, query.parameter, query.value)
    full, full_mass = _own_integrals(view, query, context)
    try:
        nested, nested_mass = _integrals(null, view.rng("null", query.seed), context)
    except FitError:
        raise InputError(
            "The model has no density with that value, as with a noise of zero. For the scale of "
            "correlated effects, fit the null model and /compare the two by 'evidence'.",
            ("query", "value"),
        ) from None
    value, se, faults = _combined([full, *nested_mass], [nested, *full_mass])
    tested, _ = find_entry(view.model, query.parameter)
    claim = f"{query.parameter} = {query.value:.15g}"
    return BayesFactor(
        **_verdict(view, faults, [tested]),
        parameter=query.parameter,
        value=query.value,
        log_bf10=value,
        se=se,
        bf10=np.exp(value) if value < 709 else None,
        reading=f"{strength(value)} evidence {'against' if value > 0 else 'for'} {claim}",
        scale=SCALE,
    )


def _require_evidence(view: FitView) -> None:
    model = view.model
    if cluster := view.task.recipe.sampling.cluster:
        raise InputError(
            f"The evidence takes the rows to be independent, and these are clustered by "
            f"'{cluster}'. Fit with the method 'auto' and a group effect, (1|{cluster})."
        )
    if flat := improper_priors(model):
        raise InputError(
            f"The prior of {listing(flat)} is improper, so the evidence has no value. Give each "
            "parameter a proper prior that says what you believe: the answer will depend on it."
        )
    if not model.has_likelihood:
        hint = " A term of 'target +=' is a likelihood only if it has a value for each row."
        message = "This model observes no data, so there is no evidence for it."
        raise InputError(message + hint * bool(model.potentials))


def _own_integrals(view: FitView, query: EvidenceQuery, context: QuestionContext) -> _Integrals:
    """The evidence and every Bayes factor of a fit need the same ones."""
    rng = view.rng("evidence", query.seed)
    return view.remember(
        ("integrals", query.seed), lambda: _integrals(view.model, rng, context, _exact_draws(view))
    )


def _exact_draws(view: FitView) -> Posterior | None:
    enough = view.posterior.draws >= 2 * JUDGED_DRAWS
    return view.posterior if view.converged and enough and not view.is_approximate else None


def _prior_of(model: Model) -> Model | None:
    """The model without its data, if that may not integrate to 1."""
    told = {name: each for name, each in model.observations.items() if name == NULL}
    prior = replace(model, observations=told, potentials=model.prior_potentials)
    return prior if told or prior.potentials or unnormalised(model) else None


def _integrals(
    model: Model, rng: np.random.Generator, context: QuestionContext, draws: Posterior | None = None
) -> _Integrals:
    run, prior = Run(model, Sampling(), rng, context.monitor), _prior_of(model)
    try:
        with np.errstate(all="ignore"):
            return integrate(run, draws), [integrate(replace(run, model=prior))] if prior else []
    except Declined as reason:
        raise InputError(f"The evidence cannot be computed, as {reason}.") from None


def _combined(
    above: list[MarginalLikelihood], below: list[MarginalLikelihood]
) -> tuple[float, float, list[Caution]]:
    """The log of a ratio of products, its error, and the reasons to doubt it."""
    logs = [sum(each.estimate.log_evidence or 0 for each in side) for side in (above, below)]
    se = float(np.linalg.norm([each.estimate.se or 0 for each in above + below]))
    if np.isnan(logs[0] - logs[1]):
        raise InputError("The model's density is undefined there.", ("query", "value"))
    faults = [fault for each in above + below for fault in each.faults]
    if not se <= _GREATEST_SE:
        faults.append(
            Caution(
                code="imprecise",
                message=f"The numerical error is about {se:.2g}, and may well be more.",
                remedy="Fit again with more draws, or compare the models by /loo.",
            )
        )
    return logs[0] - logs[1], se, faults


def _default_priors(view: FitView, variables: Iterable[Variable]) -> list[Caution]:
    recipe, roots = view.task.recipe, [each.name for each in variables if not each.parents]
    if "defaults" in recipe.model_fields_set or not recipe.formula:
        names = [name for name in roots if name in recipe.defaults]
    else:  # It was stored without that list, when every key was a name.
        keys = PriorKeys(recipe.formula.priors)
        names = [name for name in roots if not keys.matching([name])]
    if not names:
        return []
    return [
        Caution(
            code="default_priors",
            message=f"The answer depends on the width of the default prior of {listing(names)}. "
            "A formula's defaults are wide, and most are scaled from these same data.",
            parameters=names,
            remedy="Fit again with 'priors' that say what you believed before you saw the data.",
        )
    ]


def _verdict(view: FitView, faults: list[Caution], tested: Iterable[Variable]) -> dict[str, Any]:
    note = Caution(
        code="unnormalised",
        message="What `target +=` adds by row counts as likelihood, with whatever constant it "
        "leaves out.",
        remedy="Compare only models whose added terms keep their constants, or leave out the same.",
    )
    notes = [note] * any(term.rows for term in view.model.potentials)
    fields = view.verdict_with(faults + notes + _default_priors(view, tested))
    return fields | {"converged": view.converged and not faults}
