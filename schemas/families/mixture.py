"""A finite mixture of families, with brms's names for its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from bayesd.schemas.families.family import Auxiliary, ResponseFamily

type Component = tuple[ResponseFamily, str]
"""A family and its link."""

# `mu2` and `theta2` have a formula or a value as other parameters do, but no prior of this kind.
_OF_THE_MIXTURE = Auxiliary("", 0, "identity")


@dataclass(frozen=True)
class MixtureFamily(ResponseFamily):
    """Its `auxiliaries` are those of its components, numbered from 1: `mu1`, `sigma1`, `theta1`."""

    components: Sequence[Component] = field(kw_only=True)
    ordered: bool = field(kw_only=True)
    """Whether the components' intercepts rise, taken at the means of the predictors."""

    @classmethod
    def of(cls, components: Sequence[Component], *, ordered: bool) -> Self:
        """Returns the mixture of some families."""
        auxiliaries = {}
        for number, (family, _) in enumerate(components, 1):
            own = {"mu": _OF_THE_MIXTURE, **family.auxiliaries, "theta": _OF_THE_MIXTURE}
            for key, each in own.items():
                names = (f"{name}{number}" for name in each.names)
                auxiliaries[f"{key}{number}"] = each.called(*names)
        kinds = {family.response for family, _ in components}
        return cls(
            f"Mixture({{theta}}, [{', '.join(family.likelihood for family, _ in components)}])",
            ("identity",),
            "trials" if "trials" in kinds else "mixed" if len(kinds) > 1 else kinds.pop(),
            auxiliaries,
            components=components,
            ordered=ordered,
        )
