"""Reads a request's `family` and `link`: a name, or a call as in R, `binomial("probit")`."""

from dataclasses import replace

from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.parser import parse_expression
from bayesd.inference.language.syntax import Call, Expression, Name, Number, Source, Text, Vector
from bayesd.inference.model.building.arguments import bind, literal_label
from bayesd.inference.model.building.expressions import Placed
from bayesd.schemas.errors import InputError, did_you_mean, listing
from bayesd.schemas.families import RESPONSE_FAMILIES
from bayesd.schemas.families.family import ResponseFamily
from bayesd.schemas.families.mixture import Component, MixtureFamily
from bayesd.schemas.limits import Limits

_MOST_COMPONENTS = 20
_MIXABLE = ("real", "amount", "log", "count", "trials")
_ORDERS = {"mu": True, "true": True, "none": False, "false": False}


def family_and_link(text: str, link: str | None, limits: Limits) -> tuple[ResponseFamily, str]:
    """Returns the family that a text names, and its link. Raises `InputError` if unknown."""
    source = Source(text, ("model", "family"), "the family")
    with Placed(source, None):
        if "(" not in text or not isinstance(call := parse_expression(source, limits), Call):
            return _named(text, link)
        if call.function.lower() != "mixture":
            return _called(call, link)
        if link:
            raise GraphError('each component has its own link: mixture(gamma("log"), nmix=2).')
        return _mixture(call), "identity"


def _named(name: str, link: str | None) -> Component:
    if name.lower() == "mixture":
        raise GraphError("a mixture lists its components: mixture(gaussian, gaussian).")
    if not (family := RESPONSE_FAMILIES.get(name.lower())):
        known = [*RESPONSE_FAMILIES, "mixture"]
        hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
        raise GraphError(f"there is no such family.{hint}")
    if link and link not in family.links:
        raise InputError(f"The links of {name} are {listing(family.links)}.", ("model", "link"))
    return family, link or family.links[0]


def _mixture(call: Call) -> MixtureFamily:
    options = bind(replace(call, arguments=()), [], ["nmix", "order"])
    listed = list(map(_component, call.arguments))
    counts = _counts(options.get("nmix"), len(listed))
    if not 2 <= sum(counts) <= _MOST_COMPONENTS:
        raise GraphError(f"a mixture has from 2 to {_MOST_COMPONENTS} components.")
    if len({family.response in ("count", "trials") for family, _ in listed}) > 1:
        raise GraphError("families of counts cannot be mixed with continuous ones.")
    ordered = len({(family.likelihood, *family.constants.items()) for family, _ in listed}) == 1
    if order := options.get("order"):
        word = order.name if isinstance(order, Name) else literal_label(order)
        if (word := (word or "").lower()) not in _ORDERS:
            raise GraphError('order is "mu" or "none".')
        ordered = _ORDERS[word]
    components = [each for each, count in zip(listed, counts, strict=True) for _ in range(count)]
    return MixtureFamily.of(components, ordered=ordered)


def _component(written: Expression) -> Component:
    match written:
        case Name(name) | Text(name):
            family, link = _named(name, None)
        case Call(name) if name.lower() != "mixture":
            family, link = _called(written, None)
        case _:
            raise GraphError('each component is one family, such as gaussian or gamma("log").')
    if family.response not in _MIXABLE:
        raise GraphError(f"{name} cannot be mixed: components give measurements or counts.")
    return family, link


def _counts(nmix: Expression | None, families: int) -> list[int]:
    """How many times each family is a component."""
    if nmix is None:
        return [1] * families
    is_list = isinstance(nmix, Vector) or (isinstance(nmix, Call) and nmix.function == "c")
    items = nmix.children() if is_list else [nmix] * families
    counts = [int(n.value) for n in items if isinstance(n, Number) and n.value.is_integer()]
    if not len(counts) == len(items) == families:
        raise GraphError("nmix is a whole number, or a list with one for each family.")
    return counts


def _called(call: Call, beside: str | None) -> Component:
    """The family of a call such as `Gamma("log")` or `brmsfamily("gamma", link_shape="log")`."""
    order = ["family", "link"] if call.function == "brmsfamily" else ["link"]
    of_others = [key for key, _ in call.keywords if key.startswith("link_")]
    given = {key: _word(own) for key, own in bind(call, order, order + of_others).items()}
    # `Gamma()` is R's own, and its default is not that of brms's "gamma".
    link = given.get("link", beside or ("inverse" if call.function == "Gamma" else None))
    if beside not in (None, link):
        raise GraphError('give one link, in quotes: binomial(link="probit").')
    family, link = _named(given.get("family", call.function), link)
    links = {
        f"link_{name}": own.link
        for key, own in family.auxiliaries.items()
        for name in own.names or (key,)
    }
    for key in of_others:
        if given[key] != links.get(key):
            fixed = listing(f'{each}="{own}"' for each, own in links.items()) or "none"
            raise GraphError(f"the links of other parameters cannot be changed. It has {fixed}.")
    return family, link


def _word(written: Expression) -> str:
    match written:
        case Text(word) | Name(word):
            return word
    raise GraphError('give one link, in quotes: binomial(link="probit").')
