"""Reads a request's list of formulas into one equation for each response."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bayesd.inference.formulas.algebra import summands
from bayesd.inference.formulas.equation import Curve, Equation
from bayesd.inference.formulas.families import family_and_link
from bayesd.inference.formulas.response import LeftSide, left_sides
from bayesd.inference.formulas.right_side import RightSide, right_side
from bayesd.inference.formulas.script import LOC
from bayesd.inference.language import dialects
from bayesd.inference.language.parser import parse_formula, parse_statement
from bayesd.inference.language.syntax import Expression, Name, Source
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.families.family import ResponseFamily
from bayesd.schemas.fit import ModelSource
from bayesd.schemas.limits import Limits

type _Entry = tuple[Source, Expression]


@dataclass
class _Block:
    """A formula of responses, and the entries after it that are about their parameters."""

    source: Source
    lefts: list[LeftSide]
    right: Expression
    family: ResponseFamily
    link: str
    curve_names: Collection[str]
    formulas: dict[str, _Entry] = field(default_factory=dict)
    values: dict[str, _Entry] = field(default_factory=dict)

    @property
    def spellings(self) -> dict[str, str]:
        """The family's key for each name that one of its other parameters may have."""
        pairs = self.family.auxiliaries.items()
        return {name: key for key, own in pairs for name in own.names or (key,)}

    def add(self, name: str, entry: _Entry, *, is_value: bool) -> None:
        keys = [self.spellings.get(each, each) for each in (*self.formulas, *self.values)]
        if self.spellings.get(name, name) in keys:
            raise entry[0].error(f"'{name}' has been given already.")
        (self.values if is_value else self.formulas)[name] = entry


def equations(model: ModelSource, columns: Sequence[str], limits: Limits) -> list[list[Equation]]:
    """Returns each response's equation, with those that `mvbind` joins in one list.

    `columns` are the data's. Raises `InputError` for any fault that shows without their cells.
    """
    blocks: list[_Block] = []
    for source in _sources(model, limits):
        if not (blocks and _joins(blocks[-1], source, columns, limits)):
            family, link = (_nth(model, key, len(blocks)) for key in ("family", "link"))
            blocks.append(
                _block(source, *family_and_link(family or "", link, limits), model, limits)
            )
    for key in ("family", "link"):
        _nth(model, key, len(blocks) - 1, is_last=True)
    responses = [left.column.name for block in blocks for left in block.lefts]
    if twice := next((name for name in responses if responses.count(name) > 1), None):
        raise InputError(f"The response '{twice}' has more than one formula.", LOC)
    if model.nl and not any(set(block.formulas) - set(block.spellings) for block in blocks):
        raise InputError("A curve's parameters each need a formula, as in 'a + b ~ 1'.", LOC)
    return [
        [_equation(block, left, responses, model.priors, columns, limits) for left in block.lefts]
        for block in blocks
    ]


def _sources(model: ModelSource, limits: Limits) -> list[Source]:
    if isinstance(model.formula, str):
        sources = [Source(model.formula, LOC, "the formula")]
    else:
        texts = enumerate(model.formula or ())
        sources = [Source(text, (*LOC, n), f"formula {n + 1}") for n, text in texts]
    length = sum(len(source.text) for source in sources) + sum(map(len, model.priors.values()))
    limits.enforce("max_statements", max(len(model.priors), len(sources)), ("model",))
    limits.enforce("max_model_length", length, ("model",))
    return sources


def _nth(model: ModelSource, key: str, number: int, *, is_last: bool = False) -> str | None:
    """The family or link of a formula of responses, where a list has one for each."""
    given: str | list[str] | None = getattr(model, key)
    if not isinstance(given, list):
        return given
    if number >= len(given) or (is_last and number + 1 < len(given)):
        message = f"As a list, '{key}' needs one entry for each formula of a response."
        raise InputError(message, ("model", key))
    return given[number]


def _block(
    source: Source, family: ResponseFamily, link: str, model: ModelSource, limits: Limits
) -> _Block:
    is_curve = model.nl and source.loc[-1] in (0, LOC[-1])
    left, right = parse_formula(source, limits, is_curve=is_curve)
    names = {name.name for name in right.names} if is_curve else ()
    return _Block(source, left_sides(source, left, family), right, family, link, names)


def _joins(block: _Block, source: Source, columns: Sequence[str], limits: Limits) -> bool:
    """Adds an entry to a block if it is about its parameters, and says whether it was."""
    if is_value := "~" not in source.text and "=" in source.text:
        statement = parse_statement(source, limits)
        left, right = statement.left, statement.right
    else:
        left, right = parse_formula(source, limits)
    names = [
        part.name if isinstance(part, Name) and added else "" for added, part in summands(left)
    ]
    known = [*block.spellings, *(() if is_value else block.curve_names)]
    if not (unknown := [name for name in names if name not in known]):
        for name in names:
            block.add(name, (source, right), is_value=is_value)
        return True
    if len(names) == 1 and not is_value and (not names[0] or names[0] in columns):
        return False
    others = listing(name for name in known if name not in columns) or "none"
    raise source.error(
        f"each further entry is for another response, or for other parameters of the one before "
        f"it, which has {others}.{dialects.for_name(unknown[0])}"
    )


def _equation(
    block: _Block,
    left: LeftSide,
    responses: Sequence[str],
    priors: Mapping[str, str],
    columns: Sequence[str],
    limits: Limits,
) -> Equation:
    prefix = f"{left.column.name}_" if len(responses) > 1 else ""
    taken = {name.name for own in block.lefts for each in own.expressions for name in each.names}
    rest = [name for name in columns if name not in taken]
    sides = {name: right_side(*entry, limits, rest) for name, entry in block.formulas.items()}
    mean: RightSide | Curve
    if block.curve_names:
        own = {name: side for name, side in sides.items() if name not in block.spellings}
        mean = Curve(block.source, block.right, own)
    else:
        # An ordinal response's thresholds are an intercept that cannot be removed.
        is_ordinal = block.family.response == "ordinal"
        mean = right_side(block.source, block.right, limits, rest, keep_intercept=is_ordinal)
    names = dict(_names(block, [key.removeprefix(prefix) for key in priors], columns))
    others = {key: sides[name] for key, name in names.items() if name in sides}
    fixed = {key: block.values[name] for key, name in names.items() if name in block.values}
    for key, auxiliary in block.family.auxiliaries.items():
        is_open = key not in {*others, *fixed} and prefix + names[key] not in priors
        # The response's mean depends on such a parameter too, so it takes the mean's terms.
        if auxiliary.follows_mean and is_open and isinstance(mean, RightSide):
            others |= {key: side} if (side := mean.inherited()).expressions else {}
    return Equation(left, block.family, block.link, mean, names, others, fixed, prefix)


def _names(block: _Block, keys: Sequence[str], columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each other parameter's name: as an entry spells it, or else a key of the priors."""
    stems = {key.partition("_")[0] for key in keys if re.split(r"[:|]", key)[0] not in columns}
    for key, auxiliary in block.family.auxiliaries.items():
        known = auxiliary.names or (key,)
        spelt = [name for name in known if name in block.formulas or name in block.values]
        yield key, (spelt or [name for name in known if name in stems] or known)[0]
