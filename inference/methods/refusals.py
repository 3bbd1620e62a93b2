"""Why a method that was asked for by name does not apply to a model."""

from inference.model.model import Model
from schemas.errors import InputError, listing

LOC = ("sampling", "method")


def refusal(method: str, reason: str, instead: str = "Use the method 'auto'.") -> InputError:
    return InputError(f"The method '{method}' does not apply: {reason}. {instead}", LOC)


def require_continuous(model: Model, method: str) -> None:
    if discrete := [name for name, variable in model.variables.items() if variable.discrete]:
        raise refusal(method, f"it needs a smooth density, and {listing(discrete)} is discrete")


def improper_priors(model: Model) -> list[str]:
    return [name for name, variable in model.variables.items() if not variable.prior.proper]
