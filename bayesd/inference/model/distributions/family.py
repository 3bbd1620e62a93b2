"""The record that defines a family of distributions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.nodes import Node
from bayesd.inference.graph.operations import NUMPY
from bayesd.inference.model.distributions.domains import REAL, Domain
from bayesd.inference.model.distributions.traits import Traits

type Formula = Callable[..., Any]
type Arguments = Mapping[str, Node]


@dataclass(frozen=True, eq=False)
class Family:
    """A family of distributions: its arguments, support, formulas and traits.

    If PyMC has a distribution of this name, the keys of `arguments` must be its keywords, as
    `nuts` then uses PyMC's density. Otherwise `nuts` uses `log_density`.

    The formulas take arrays, in the order of `arguments`, and need not guard against values outside
    the support or against arguments outside their domains.
    """

    name: str
    arguments: Mapping[str, Domain]
    support: Domain
    log_density: Formula
    """(x, *arguments): the normalised log density or mass, with `links` applied to arguments."""
    draw: Formula | None
    """(rng, size, *arguments); None for an improper density."""
    mean: Formula | None
    """(*arguments); NaN where there is no mean."""
    log_tail: Formula | None = None
    """(xp, upper, x, *arguments): the log of P(X > x) if `upper`, and else of P(X <= x).

    It is computed in logs throughout, with the array library `xp`, so all back ends share it.
    """
    positional: Sequence[str] = ()
    """The order of unnamed arguments, where it is not that of `arguments`."""
    defaults: Mapping[str, float] = field(default_factory=dict)
    alternatives: Sequence[Callable[..., Arguments]] = ()
    """Other parameterisations: each takes nodes by keyword and gives some of `arguments`."""
    links: Mapping[str, str] = field(default_factory=dict)
    """Arguments that densities and tails want on the scale of a link, to keep their digits."""
    log_concave_in: Sequence[str] = ()
    """Arguments in which the log density is concave, on the scale of their links."""
    bounds: Callable[[Arguments], tuple[Node | None, Node | None]] | None = None
    """The ends of a support that depends on the arguments."""
    event: Callable[[Arguments], Shape] | None = None
    """The shape of one multivariate value."""
    ranks: Mapping[str, int] = field(default_factory=dict)
    """How many axes one value has, for the keywords of `alternatives` that are not numbers."""
    general: Callable[[Arguments], "tuple[Family, Arguments] | None"] | None = None
    """The conjugate family of which it is a case, with these arguments, if it is one."""
    marginal: Callable[[Arguments, int], "tuple[Family, Arguments]"] | None = None
    """The distribution of the entry at one place of its vector, whatever the others are."""
    traits: Traits = field(default_factory=Traits)

    def function(self, kind: str) -> Formula:
        """Returns the NumPy function for a `Statistic` of this kind, other than a draw."""
        if kind in ("log_cdf", "log_survival"):
            return partial(self.guarded_tail, NUMPY, kind == "log_survival")
        return self.guarded() if kind == "log_density" else getattr(self, kind)

    def guarded_tail(self, xp: Any, upper: bool, x: Any, *arguments: Any) -> Any:
        """Returns `log_tail` at any x, with -inf where an argument is outside its domain."""
        assert self.log_tail is not None
        support, ends = self.support, []
        if support.lower is not None:
            has_atom = support.discrete or support.lower in support.atoms
            ends.append((x < support.lower if has_atom else x <= support.lower, upper))
        if support.upper is not None:
            ends.append((x >= support.upper, not upper))
        for outside, _ in ends:  # A point of every support stands in, to keep gradients finite.
            x = xp.where(outside, 0.5, x)
        tail = self.log_tail(xp, upper, x, *arguments)
        for outside, certain in ends:
            tail = xp.where(outside, 0.0 if certain else -np.inf, tail)
        for value, (name, domain) in zip(arguments, self.arguments.items(), strict=True):
            if name not in self.links and domain.lower is not None:
                is_closed = domain.contains(np.array(float(domain.lower)))
                valid = value >= domain.lower if is_closed else value > domain.lower
                valid = valid & (value <= (domain.upper or np.inf))
                tail = xp.where(valid, tail, -np.inf)
        return tail

    def guarded(self, known: Sequence[Array | None] = ()) -> Formula:
        """Returns the log density as a function that is -inf for an operand outside its domain.

        `known` holds the operands that are the same in every call, and None for the others; those
        that are valid are not checked again. Real and linked arguments are not checked at all.
        """
        domains = [
            self.support,
            *(REAL if n in self.links else d for n, d in self.arguments.items()),
        ]
        watched = [
            (place, domain)
            for place, (domain, value) in enumerate(zip_longest(domains, known))
            if domain is not REAL and (value is None or not domain.contains(value).all())
        ]
        return partial(_guarded, self.log_density, watched)

    def simulate(self, rng: np.random.Generator, size: Shape, *arguments: Array) -> Array:
        """Returns draws of shape `size`, which are NaN where an argument is outside its domain."""
        assert self.draw is not None
        valid: Any = np.True_
        usable = []
        for argument, domain in zip(arguments, self.arguments.values(), strict=True):
            inside = domain.contains(argument)
            if not inside.all():
                valid = valid & inside
                if not inside.any():
                    return np.full(size, np.nan)
                # NumPy would refuse the whole batch, so a valid value stands in.
                argument = np.where(_spread(inside, domain.rank), argument, argument[inside][0])
            usable.append(argument)
        draws = np.asarray(self.draw(rng, size, *usable), dtype=float)
        return draws if valid.all() else np.where(_spread(valid, self.support.rank), draws, np.nan)


def _spread(mask: Array, rank: int) -> Array:
    return mask.reshape(mask.shape + (1,) * rank)


def _guarded(formula: Formula, watched: Sequence[tuple[int, Domain]], *operands: Array) -> Any:
    density = formula(*operands)
    for place, domain in watched:
        inside = domain.contains(operands[place])
        if not inside.all():
            density = np.where(inside, density, -np.inf)
    return density
