"""What `by=` makes of a smooth or a process: a curve for each level, or one times a number."""

from dataclasses import dataclass

from bayesd.inference.formulas.algebra import Atom
from bayesd.inference.formulas.covariates import (
    Categorical,
    Contrasted,
    Covariate,
    CovariateReader,
    Graded,
    Logical,
    Numeric,
    in_data,
)
from bayesd.inference.formulas.priors import remoteness, typical_change
from bayesd.inference.formulas.script import quoted, subscript
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression, Name
from bayesd.inference.model.building.categories import category_of
from bayesd.inference.tables.names import spell


@dataclass(frozen=True)
class Copies:
    """One function for all rows, one for each level of some categories, or one times a column."""

    suffix: str = ""
    """What follows the term's name."""
    declared: str = ""
    """The index on the left of a statement."""
    by_row: str = ""
    """The index that gives each row its own."""
    factors: tuple[str, ...] = ()
    number: Numeric | None = None
    """What it is the slope of. An indicator is no such number."""

    @property
    def change(self) -> float:
        """A typical change in what multiplies it."""
        return float(typical_change(self.number)) if self.number else 1

    @property
    def remoteness(self) -> float:
        """How many such changes lie between the data and zero."""
        return remoteness(self.number) if self.number and self.number.spread else 0


def copies_of(by: Expression | None, reader: CovariateReader) -> list[Copies]:
    """Returns what `by` asks for. Raises `GraphError` or `InputError` if it is of no such kind."""
    if not by:
        return [Copies()]
    if not isinstance(by, Name | Call):
        raise GraphError("'by' is a column; arithmetic goes inside I(...).")
    suffix = f":{reader.source.quote(by).strip('`')}"
    if isinstance(by, Call) and by.function == "interaction":
        names = [each for each in by.arguments if isinstance(each, Name | Call)]
        if by.keywords or not 0 < len(names) == len(by.arguments):
            raise GraphError("write by=interaction(g, h), of columns alone.")
        return [_by_level(suffix, [reader.group(Atom((False, ""), "", a)) for a in names])]
    match _covariate(by, reader):
        case Contrasted(levels=levels) if (own := category_of(by)) and own.coding == "poly":
            # As in mgcv, these are differences from the first level, which has none.
            declared = f"[C({spell(levels.column)}, reference={quoted(levels.reference)})]"
            return [Copies(suffix, declared, f"[{in_data(levels.column)}]")]
        case Logical(levels=(false, true)):
            pairs = ("false", false), ("true", true)
            return [Copies(f"{suffix}_{word}", factors=(own.text,)) for word, own in pairs]
        case (
            Categorical(column=column)
            | Contrasted(levels=Categorical(column=column))
            | Logical(levels=Categorical(column=column))
        ):
            return [_by_level(suffix, [column])]
        case Numeric(shape=()) as number if not isinstance(number, Graded) and number.cells.any():
            return [Copies(suffix, factors=(number.text,), number=number)]
    raise GraphError("'by' needs categories, or one number in each row and not only zeros.")


def _covariate(by: Name | Call, reader: CovariateReader) -> Covariate:
    name = reader.source.quote(by).strip("`")
    [found] = reader.covariates([Atom((True, name), name, by)], []).values()
    return found


def _by_level(suffix: str, columns: list[str]) -> Copies:
    declared = subscript([f"C({spell(column)})" for column in columns])
    return Copies(suffix, declared, subscript(list(map(in_data, columns))))
