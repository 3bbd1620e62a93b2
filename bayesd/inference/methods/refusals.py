"""Why a method that was asked for by name does not apply to a model."""

from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.model import Model
from bayesd.inference.optimise.optimum import MOST_OPTIMISED
from bayesd.schemas.errors import InputError, listing

LOC = ("sampling", "method")


def refusal(method: str, reason: str, instead: str = "Use the method 'auto'.") -> InputError:
    """Returns the error that a method does not apply, for a reason that is given as a clause."""
    return InputError(f"The method '{method}' does not apply: {reason}. {instead}", LOC)


def require_continuous(model: Model, method: str) -> None:
    """Raises the method's refusal if the model has a discrete parameter."""
    if discrete := [name for name, variable in model.variables.items() if variable.discrete]:
        raise refusal(method, f"it needs a smooth density, and {listing(discrete)} is discrete")


def require_known_values(model: Model, method: str) -> None:
    """Raises the refusal of a method that would maximise over the true values of single rows."""
    vectors = (own.vector.name for own in model.imputations.values())
    if unknown := [name for name in vectors if name in model.variables]:
        raise refusal(
            method,
            f"it would give {listing(unknown)} the values that fit best, which inflates slopes and "
            "shrinks sds however many rows there are",
            "Use the method 'auto', which averages over them.",
        )


def require_small(model: Model, method: str) -> None:
    """Raises the method's refusal if the model has more than `MOST_OPTIMISED` dimensions."""
    if (dimension := Space(model.variables.values(), model.table).dimension) > MOST_OPTIMISED:
        reason = f"it takes up to {MOST_OPTIMISED} dimensions, and this model has {dimension:,}"
        raise refusal(method, reason)
