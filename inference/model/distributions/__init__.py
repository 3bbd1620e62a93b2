"""Every distribution of the language, each described by one entry."""

from inference.model.distributions import continuous, discrete, multivariate
from inference.model.distributions.family import Family

FAMILIES: dict[str, Family] = {
    entry.name: entry
    for module in (continuous, discrete, multivariate)
    for entry in vars(module).values()
    if isinstance(entry, Family)
}
