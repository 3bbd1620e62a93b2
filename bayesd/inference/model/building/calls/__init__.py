"""Functions that read their own call. Any `SpecialCall` in a module of this package is one."""

from bayesd.inference.model.building.calls.call import SpecialCall
from bayesd.inference.registry import definitions

SPECIAL_CALLS = {e.name: e for e in definitions(__name__) if isinstance(e, SpecialCall)}
