"""Finds a formula's default priors among its statements, and replaces them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bayesd.inference.language.parser import parse_statements
from bayesd.inference.language.syntax import Call, Index, Name
from bayesd.inference.model.distributions import FAMILIES
from bayesd.schemas.fit import Recipe
from bayesd.schemas.limits import UNLIMITED


@dataclass(frozen=True)
class DefaultPrior:
    """The statement of a default prior: its place in the list, its text and its distribution."""

    number: int
    text: str
    call: Call


def with_priors(recipe: Recipe, priors: Mapping[str, str]) -> Recipe:
    """Returns a recipe with these priors, by parameter, in place of the defaults of its data.

    Each statement keeps its shape and labels. Other names are ignored.
    """
    statements = list(recipe.statements)
    for name, default in _defaults(
        recipe, lambda call: _has_scale(call) or _has_bounds(call)
    ).items():
        if name in priors:
            text, call = default.text, default.call
            rest = text[call.arguments[-1].end :]
            statements[default.number] = text[: call.start] + priors[name].removesuffix(")") + rest
    return recipe.model_copy(update={"statements": statements})


def scaled_defaults(recipe: Recipe) -> dict[str, DefaultPrior]:
    """Returns the default priors whose last argument is a scale, by parameter."""
    return _defaults(recipe, _has_scale)


def _defaults(recipe: Recipe, is_wanted: Callable[[Call], bool]) -> dict[str, DefaultPrior]:
    found = {}
    for number, statement in enumerate(parse_statements(recipe.statements, UNLIMITED)):
        left, call = statement.left, statement.right
        match left.base if isinstance(left, Index) else left:
            case Name(name) if name in recipe.defaults and statement.kind in ("~", "param"):
                if isinstance(call, Call) and is_wanted(call):
                    found[name] = DefaultPrior(number, statement.source.text, call)
    return found


def _has_bounds(call: Call) -> bool:
    family = FAMILIES.get(call.function)
    return bool(family and family.bounds and call.arguments)


def _has_scale(call: Call) -> bool:
    family = FAMILIES.get(call.function)
    return bool(family and (family.traits.gaussian or family.traits.folded) and not family.event)
