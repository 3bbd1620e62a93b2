"""What may follow a response after `|`. Any subclass of `Addition` in a module here is one."""

import inspect

from bayesd.inference.formulas.additions.addition import Addition
from bayesd.inference.registry import definitions

ADDITIONS: dict[str, type[Addition]] = {
    entry.function: entry
    for entry in definitions(__name__)
    if inspect.isclass(entry) and issubclass(entry, Addition) and entry.function
}
