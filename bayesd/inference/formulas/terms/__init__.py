"""Every kind of formula term. Any subclass of `FormulaTerm` that a module here defines is one."""

import inspect

from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.registry import definitions

TERMS: dict[str, type[FormulaTerm]] = {
    entry.__name__: entry
    for entry in definitions(__name__)
    if inspect.isclass(entry) and issubclass(entry, FormulaTerm) and not inspect.isabstract(entry)
}
