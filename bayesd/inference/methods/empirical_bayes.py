"""Empirical Bayes (Morris 1983): hyperparameters at the maximum of their marginal likelihood.

What lies between them and the data is integrated out: in closed form if it is conjugate or normal,
and by a normal approximation under another likelihood.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array, or_impossible
from bayesd.inference.attempt import Attempt
from bayesd.inference.graph import algebra
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Apply, constant, parameters_of, walk
from bayesd.inference.methods import auto, marginal
from bayesd.inference.methods.approximation import approximate
from bayesd.inference.methods.moments import moment_estimates
from bayesd.inference.methods.point import estimates
from bayesd.inference.methods.refusals import refusal, require_continuous
from bayesd.inference.model.coordinates import POINT
from bayesd.inference.model.distributions.location_scale import CAUCHY, HALF_CAUCHY
from bayesd.inference.model.distributions.traits import NORMAL_KERNEL
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.pinning import pinned
from bayesd.inference.model.posterior import Posterior, element_names
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.optimise import optimum
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.optimise.newton import Density, climb
from bayesd.inference.routes.planner import proposal_routes
from bayesd.inference.routes.route import ProposalRoute
from bayesd.inference.run import Run, Trace
from bayesd.inference.structure.conjugacy import Conjugacy, find_conjugacy
from bayesd.schemas.errors import FitError, listing
from bayesd.schemas.fit import Sampling
from bayesd.schemas.methods import Details

# The search begins at the posterior's mode, which under a flat hyperprior may not exist.
_WIDE = Distribution(CAUCHY, {"alpha": constant(0), "beta": constant(10)})
_WIDE_HALF = Distribution(HALF_CAUCHY, {"beta": constant(10)})
_PAIRS = 32


def _is_normal_vector(variable: Variable) -> bool:
    return variable.node.size > 1 and variable.prior.traits.kernel == NORMAL_KERNEL


def hyperparameters(model: Model) -> list[str]:
    """Returns the names at the top of a hierarchy: `tau` in `Normal(0, tau)` or `tau * z[g]`."""
    variables = model.variables
    found = {parent for variable in variables.values() for parent in variable.parents}
    for node in walk(node for each in model.observations.values() for node in each.law.nodes):
        if isinstance(node, Apply) and node.operation == "*":
            for scale, effect in (node.operands, node.operands[::-1]):
                effects = [variables[name] for name in parameters_of(effect)]
                standard = [_is_normal_vector(v) for v in effects]
                if standard == [True] and scale.entries == 1:
                    found.update(parameters_of(scale))
    return [name for name, variable in variables.items() if name in found and not variable.parents]


def _marginal(model: Model) -> tuple[Conjugacy, list[ProposalRoute[Any]]]:
    """The routes that keep the hyperparameters, and integrate out all that depends on them."""
    names = hyperparameters(model)
    used = find_conjugacy(model)
    names = [name for name in names if name not in {v.name for v in used.unobserved}]
    # A term of zero, as what the target names is never integrated out.
    held = [algebra.apply("*", 0, model.variables[name].node) for name in names]
    variables = {
        name: replace(v, prior=_WIDE if v.prior.flat else _WIDE_HALF)
        if name in names and not v.prior.proper
        else v
        for name, v in model.variables.items()
    }
    potentials = (*model.potentials, *held)
    conjugacy = find_conjugacy(replace(model, variables=variables, potentials=potentials))
    rest = conjugacy.rest

    def integrates(route: ProposalRoute[Any]) -> bool:
        part = route.formulation
        return not part.reweighted and not any(
            v.parents or (v.name not in names and _is_normal_vector(v)) for v in part.left
        )

    return conjugacy, list(filter(integrates, proposal_routes(rest))) if names else []


def check(model: Model, _: Sampling) -> None:
    """Raises `InputError` unless all that depends on some hyperparameters can be integrated out."""
    require_continuous(model, "empirical_bayes")
    if not hyperparameters(model) or not model.observations:
        raise refusal(
            "empirical_bayes",
            "it needs data, and a hyperparameter: one that another parameter's prior depends on",
        )
    if not _marginal(model)[1]:
        raise refusal(
            "empirical_bayes",
            f"what depends on {listing(hyperparameters(model))} cannot be integrated out, as it is "
            "neither conjugate nor a normal coefficient of a linear predictor",
        )


def sample(run: Run) -> Trace:
    """Estimates the hyperparameters, and samples the rest by `auto` with them held there.

    Raises `FitError` if no maximum is found.
    """
    model = run.model
    conjugacy, candidates = _marginal(model)
    names = [name for name in hyperparameters(model) if name in conjugacy.rest.variables]
    attempt = Attempt.by_name(run, conjugacy)
    try:
        target, best = marginal.first_to_serve(
            attempt, candidates, lambda f: _maximum(f, names, run.rng)
        )
    except Declined as reason:
        raise FitError(f"Empirical Bayes failed: {reason}. Use the method 'auto'.") from None
    at = target.space.constrain(best.mode.point[None])
    run.plan.taken(
        "empirical_bayes", f"{listing(names)} were set to the maximum of their marginal likelihood."
    )
    given = pinned(model, {name: constant(at[name][0]) for name in names})
    plain = run.sampling.model_copy(update={"init": None})
    inner = auto.AUTO.sample(replace(run, model=given, sampling=plain))
    fixed = {name: np.repeat(at[name], inner.posterior.draws, axis=0) for name in names}
    values = {**inner.posterior.values, **fixed}
    own = replace(conjugacy.rest, derived={}, order=tuple(names))
    found = estimates(own, target.space, best.mode, best.kind != "edge")
    moments = moment_estimates(model, {name: draws[:1] for name, draws in values.items()})
    trace = Trace(
        "empirical_bayes",
        model,
        Posterior.from_values(model, values, inner.posterior.chains),
        inner.stats,
        independent=True,  # The draws have been judged, without the constants.
        holds_fixed=True,
        acceptance_rates=inner.acceptance_rates,
        faults=inner.failures,
        details=Details(estimates=found, moments=moments, maximum=best.mode.log_density),
    )
    elements = [e for name in names for e in element_names(name, model.variables[name].node)]
    message = (
        f"{listing(elements)} were fixed at their estimates, so the intervals leave out the "
        "uncertainty about them, and are too narrow."
    )
    trace.notes += [approximate(message, elements), *inner.notes]
    if best.kind == "edge":
        remedy = "With few groups a scale is often estimated as zero. Use the method 'auto'."
        trace.faults.append(optimum.no_peak(target.space, best, remedy))
    return trace


def _maximum(
    found: ModeSearch, names: list[str], rng: np.random.Generator
) -> tuple[Target, optimum.Optimum]:
    """Climbs the marginal likelihood from the posterior's modes. Hyperpriors give only a range."""
    target, space = found.target, found.target.space
    priors = algebra.add([target.model.variables[name].log_prior() for name in names])
    unwanted = algebra.apply("+", space.of_point([priors])[0], space.log_jacobian)
    excess = Program([unwanted], target.model.table)
    density, missing = _integrated(target, rng), marginal.log_constant(found, rng)

    def likelihood(points: Array) -> Array:
        heights = density(points) - excess({POINT: points})[0][0] + missing
        return or_impossible(heights)

    modes = [top for m in found.modes for top in climb(likelihood, m.point[None], m.factor)]
    return target, optimum.polish(likelihood, optimum.highest(modes))


def _integrated(target: Target, rng: np.random.Generator) -> Density:
    """The target's density or, if its effects are only nearly normal, their mean log weight.

    That is taken under one fixed noise, and is the Gaussian variational approximation (Ormerod and
    Wand 2012).
    """
    from bayesd.inference.latent.collapsed import Collapsed

    if not isinstance(target, Collapsed) or target.exact:
        return target
    noise = rng.standard_normal((target.hidden, _PAIRS))
    noise = np.c_[noise, -noise] / np.sqrt(np.square(noise).mean(axis=1, keepdims=True))
    return lambda points: target.mean_log_weight(points, noise) + target.hidden / 2
