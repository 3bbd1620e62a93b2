"""Every distribution of the language. Any `Family` that a module here defines is one."""

from bayesd.inference.model.distributions.family import Family
from bayesd.inference.registry import definitions

FAMILIES = {entry.name: entry for entry in definitions(__name__) if isinstance(entry, Family)}
