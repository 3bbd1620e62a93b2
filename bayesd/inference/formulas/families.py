"""Reads a request's `family` and `link`: a name, or a call as in R, `binomial("probit")`."""

from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.parser import parse_expression
from bayesd.inference.language.syntax import Call, Name, Source, Text
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.expressions import Placed
from bayesd.schemas.errors import InputError, did_you_mean, listing
from bayesd.schemas.families import RESPONSE_FAMILIES
from bayesd.schemas.families.family import ResponseFamily
from bayesd.schemas.limits import Limits


def family_and_link(text: str, link: str | None, limits: Limits) -> tuple[ResponseFamily, str]:
    """Returns the family that a text names, and its link. Raises `InputError` if unknown."""
    source, name = Source(text, ("model", "family"), "the family"), text
    with Placed(source, None):
        if "(" in text and isinstance(call := parse_expression(source, limits), Call):
            name, link = call.function, _link_in(call, link)
        if not (family := RESPONSE_FAMILIES.get(name.lower())):
            known = list(RESPONSE_FAMILIES)
            hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
            raise GraphError(f"there is no such family.{hint}")
    if link and link not in family.links:
        raise InputError(f"The links of {name} are {listing(family.links)}.", ("model", "link"))
    return family, link or family.links[0]


def _link_in(call: Call, beside: str | None) -> str | None:
    match bind(call, ["link"], ["link"]).get("link"):
        case None:
            return beside
        case Text(link) | Name(link) if beside in (None, link):
            return link
    raise GraphError('give one link, in quotes: binomial(link="probit").')
