"""The properties of a distribution that methods exploit. None may ask for its name instead."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import Node


class Kernel(NamedTuple):
    """The shape of a density in one quantity. A prior is conjugate to terms of its own kernel."""

    family: Literal["normal", "beta", "gamma", "dirichlet"]
    power: float = 1
    """For a gamma: the power of the quantity in which the log density is `a log t - b t`."""


NORMAL_KERNEL, BETA_KERNEL = Kernel("normal"), Kernel("beta")
GAMMA_KERNEL, DIRICHLET_KERNEL = Kernel("gamma"), Kernel("dirichlet")

type SufficientStatistics = Callable[[Array, Array, Callable[[str], Array]], Sequence[Array]]
"""From the data, the parameter's multiplier and a reader of the other arguments: what each row
adds to each argument of the conjugate prior."""


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The properties of a family that hold whatever its arguments.

    Each defaults to what allows no shortcut, so a family that omits one is slow, not wrong.
    """

    location_scale: bool = False
    """Whether the last two arguments shift and scale a standard value, so it can be non-centred.
    For a vector, the scale is a Cholesky factor."""
    of_log: bool = False
    """Whether `location_scale` and `gaussian` describe the log of the value."""
    gaussian: bool = False
    scale_mixture: bool = False
    """Whether it is a normal distribution with a random or fixed scale, and so symmetric."""
    folded: bool = False
    """Whether it is the positive half of a symmetric one. Its last argument is the scale."""
    log_concave: bool = False
    """Whether the log density is concave in the value, whatever the arguments."""
    heavy_tailed: bool = False
    """Whether the density falls only as a power, at a scale that is the last argument."""
    meanless: bool = False
    """Whether it has no mean, whatever the arguments."""
    categories: Literal["binary", "nominal", "ordinal", "states"] | None = None
    """What the values 0, 1, ... are, if they may be given as labels."""
    total: str | None = None
    """The argument to which the entries of a value add up."""

    kernel: Kernel | None = None
    """The kernel of the density in its value, which makes it a conjugate prior."""
    conjugate_to: Mapping[str, Kernel] = field(default_factory=dict)
    """The kernel of the likelihood in each argument that has one."""
    sufficient_statistics: SufficientStatistics | None = None
    """What updates a conjugate prior on the one argument in `conjugate_to`, in closed form."""

    normal_stand_in: Callable[..., tuple[Node, Node]] | None = None
    """(*arguments): the mean and sd of a normal distribution that resembles it."""
    variance: Callable[..., Node | float] | None = None
    """(*shape arguments): the variance of a scale mixture's standard value Z, or else NaN."""
    log_mgf: Callable[[Node], Node] | None = None
    """(s > 0): the log of E exp(s Z); NaN or inf where that is infinite."""
