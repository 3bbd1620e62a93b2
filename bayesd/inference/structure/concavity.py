"""Finds where a density is log-concave, and so has one mode."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Node, parameters_of
from bayesd.inference.model.distributions.domains import REAL, VECTOR
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.structure.latent_gaussian import is_affine
from bayesd.inference.structure.summands import laws_of

_SLIGHT_PULL, _SLIGHT_SHORTFALL = 0.4, 0.25


class Argument(NamedTuple):
    """An argument of a law, on its link scale; or a term of `target +=`."""

    node: Node
    names: list[str]
    """Of the parameters that it depends on."""
    concave: bool
    """Whether the law's log density is concave in it."""


def arguments_of(model: Model) -> list[Argument]:
    """Returns all through which the parameters act."""
    found = [(node, False) for node in model.potentials]
    for law, _ in laws_of(model):
        family = law.family if isinstance(law, Distribution) else None
        for each in law.inputs():
            link = family.links.get(each.name) if family else None
            node = algebra.apply(link, each.node) if link else each.node
            found.append((node, bool(family and each.name in family.log_concave_in)))
    return [Argument(node, parameters_of(node), concave) for node, concave in found if node.varies]


def is_log_concave(variable: Variable, arguments: Iterable[Argument]) -> bool:
    """Whether a variable's full conditional is log-concave, given the model's `arguments_of`."""
    prior, name = variable.prior, variable.name
    if not isinstance(prior, Distribution) or prior.support not in (REAL, VECTOR):
        return False
    # A density that is log-concave in its location is so in its value.
    return (not prior.proper or "mu" in prior.family.log_concave_in) and all(
        concave and is_affine(node, name) for node, names, concave in arguments if name in names
    )


def is_plain_regression(model: Model, defaults: Collection[str]) -> bool:
    """Whether its coefficients are jointly log-concave, given a scale or shape that rows share.

    All priors must be proper and fixed. A shape's likelihood may level off, so only one of the
    `defaults`, whose tails are light, will do as its prior. With a scale or shape there may still
    be two modes: see `may_explain_away`.
    """
    variables, laws = model.variables.values(), [own.law for own in model.observations.values()]
    if any(own.parents or own.discrete or not own.prior.proper for own in variables):
        return False
    if model.potentials or not all(
        isinstance(law, Distribution) and law.family.log_concave_in for law in laws
    ):
        return False
    arguments = arguments_of(model)
    scales = {law.nodes[-1] for law in laws if law.traits.location_scale}
    coefficients = coefficients_in(arguments)
    others = [own for own in variables if own.name not in coefficients]
    return (
        all(is_affine(a.node, *a.names) if a.concave else not a.node.rows for a in arguments)
        and all(is_log_concave(model.variables[name], arguments) for name in coefficients)
        and all(
            own.name in defaults or (own.node in scales and isinstance(own.prior, Distribution))
            for own in others
        )
    )


def coefficients_in(arguments: Iterable[Argument]) -> set[str]:
    """Returns the parameters of the arguments in which their laws are log-concave."""
    return {name for own in arguments if own.concave for name in own.names}


def may_explain_away(pull: float, shortfall: float, variance: float) -> bool:
    """Whether a plain regression may have a second mode, at another value of its scale.

    Where priors and data disagree, one mode follows the data, and one follows the priors and takes
    the misfit for noise. At the mode that is known, `pull` is the sd of the log prior, `shortfall`
    how far it is below its value at the coefficients' prior locations, and `variance` that of the
    log of the scale, which is 1 / 2n for n rows. For a normal mean, a mode that follows the prior
    has a pull of over 1/2, and one that follows the data has a rival only at a shortfall past 2n.
    """
    return not (pull < _SLIGHT_PULL and shortfall * variance < _SLIGHT_SHORTFALL)
