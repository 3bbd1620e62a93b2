"""The terms and families of formulas, each in a small model whose data are drawn from its priors.

A module here lists some in a dictionary `FORMS`, from a name to a `Form`. Each is then calibrated,
asked every result route (`test_forms.py`), and timed beside brms (`benchmarks/forms.py`).
"""

import pkgutil
from importlib import import_module

FORMS = {
    name: form
    for module in pkgutil.iter_modules(__path__)
    for name, form in getattr(import_module(f"{__name__}.{module.name}"), "FORMS", {}).items()
}
