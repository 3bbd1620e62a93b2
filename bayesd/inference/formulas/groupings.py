"""What stands after the bar of a group term: columns, `gr(...)` or `mm(...)`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.algebra import Algebra, Atom, Interaction
from bayesd.inference.formulas.covariates import CovariateReader, in_data
from bayesd.inference.formulas.script import subscript
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression, Name, Vector
from bayesd.inference.model.building.arguments import bind, literal_label
from bayesd.inference.model.building.further_tables import covariance, named_table
from bayesd.inference.model.building.scope import CONSTANTS, Scope
from bayesd.inference.tables.names import spell

_OPTIONS = {
    "gr": ("by", "cor", "id", "cov", "dist"),
    "mm": ("weights", "scale", "cor", "id", "cov", "dist"),
}


@dataclass(frozen=True)
class Population:
    """The levels that have effects, and how those are distributed over them."""

    name: str
    """`school`, `school:class` or `mm(a, b)`."""
    columns: tuple[str, ...]
    by: str | None
    """The column whose categories each have their own sds and correlations."""
    table: str | None
    """The further table that holds the covariance between the levels."""
    student: bool

    @property
    def index(self) -> str:
        """The index on the left of a statement of its effects."""
        return subscript(list(map(spell, self.columns)))

    @property
    def stratum_index(self) -> str:
        """The index on the left of a statement of its sds or correlations."""
        return f"[C({spell(self.by)})]" if self.by else ""

    @property
    def is_plain(self) -> bool:
        """Whether the levels' effects are independent draws of one normal distribution."""
        return not (self.by or self.table or self.student)


@dataclass(frozen=True)
class Membership:
    """One group that each row belongs to, as the statements write it."""

    places: list[str]
    factors: list[str]
    """Its weight, unless that is 1."""


@dataclass(frozen=True)
class Grouping:
    """The groups of a term and its options, as far as they can be read without the data."""

    members: tuple[Interaction, ...] = field(compare=False)
    """Each group that a row belongs to. Only `mm` has several."""
    _unordered: tuple[frozenset[Atom], ...]
    """Those as they are compared, since `a:b` and `b:a` are the same groups."""
    correlated: bool
    link: str | None
    """The id that the terms share whose effects are correlated with these."""
    by: Atom | None = None
    cov: Expression | None = None
    student: bool = False
    weights: tuple[Expression, ...] = ()
    """One for each member, or one matrix."""
    scaled: bool = True

    @classmethod
    def read(
        cls, right: Expression, algebra: Algebra, link: Expression | None, *, correlated: bool
    ) -> list["Grouping"]:
        """Returns the groupings after a bar, of which `a/b` has two. Raises `GraphError`."""
        parts, given = [right], {}
        if isinstance(right, Call) and right.function in _OPTIONS:
            parts = list(right.arguments)
            given = bind(replace(right, arguments=()), [], _OPTIONS[right.function])
            if (len(parts) > 1) != (right.function == "mm") or not parts:
                raise GraphError("write gr(group), or mm(first, second) for several memberships.")
        if link and "id" in given:
            raise GraphError("this term has its id twice.")
        found = [algebra.interactions(part) for part in parts]
        if not all(each and all(each) for each in found) or (
            parts[1:] and any(f[1:] for f in found)
        ):
            raise GraphError("write (terms|column).")
        if (law := literal_label(given["dist"]) if "dist" in given else "gaussian") not in (
            "gaussian",
            "student",
        ):
            raise GraphError("""'dist' is "gaussian" or "student".""")
        if "by" in given and "cov" in given:
            raise GraphError(
                "'by' and 'cov' cannot be combined, as related levels share their sds."
            )
        name = _id_of(link or given.get("id"))
        return [
            cls(
                members,
                tuple(map(frozenset, members)),
                correlated and _flag(given, "cor"),
                name and name + "'" * number,  # In `a/b`, each grouping is linked on its own.
                _column(given["by"], algebra) if "by" in given else None,
                given.get("cov"),
                law == "student",
                _weights(given.get("weights"), len(members)),
                _flag(given, "scale"),
            )
            for number, members in enumerate(zip(*found, strict=True))
        ]

    @property
    def inputs(self) -> list[Expression]:
        """What it reads from the data, apart from its groups."""
        return [*self.weights, *([self.by.expression] if self.by else [])]

    def population(self, reader: CovariateReader, scope: Scope) -> Population:
        """Returns its levels and their distribution. Raises `GraphError` if a table is absent."""
        members = [tuple(map(reader.group, member)) for member in self.members]
        names = [":".join(columns) for columns in members]
        return Population(
            f"mm({', '.join(names)})" if names[1:] else names[0],
            members[0],
            reader.group(self.by) if self.by else None,
            named_table(scope, self.cov)[0] if self.cov else None,
            self.student,
        )

    def memberships(self, reader: CovariateReader) -> list[Membership]:
        """Returns each row's groups and their weights. Raises `GraphError` for unusable weights."""
        places = [[in_data(reader.group(atom)) for atom in member] for member in self.members]
        if not self.weights:
            share = [f"(1 / {len(places)})"] if places[1:] else []
            return [Membership(own, share) for own in places]
        texts = list(map(reader.text, self.weights))
        if len(texts) == 1:
            texts = [f"{texts[0]}[:, {k}]" for k in range(len(places))]
        if self.scaled:
            cells = self._weight_cells(reader)
            reader.refuse((cells < 0).any(axis=1), "a membership's weight is negative")
            reader.refuse(~cells.any(axis=1), "the memberships' weights are all zero")
            texts = [f"({text} / ({' + '.join(texts)}))" for text in texts]
        return [Membership(own, [text]) for own, text in zip(places, texts, strict=True)]

    def gain(self, reader: CovariateReader, scope: Scope) -> float:
        """Returns how far its covariance and unscaled weights stretch an effect, typically."""
        gain = 1.0
        if self.cov:
            gain = np.sqrt(covariance(*named_table(scope, self.cov))[1].diagonal().mean())
        if self.weights and not self.scaled:
            gain *= np.abs(self._weight_cells(reader)).sum(axis=1).mean() or 1
        return gain

    def _weight_cells(self, reader: CovariateReader) -> Array:
        cells = np.column_stack([reader.cells(each, most_axes=1) for each in self.weights])
        if cells.shape[1] != len(self.members):
            raise GraphError("give one weight for each membership: weights=cbind(w1, w2).")
        return cells


def _id_of(written: Expression | None) -> str | None:
    if written is None:
        return None
    if not (name := written.name if isinstance(written, Name) else literal_label(written)):
        raise GraphError("an id is a name or a number, as the p in (1|p|group).")
    return name


def _flag(given: dict[str, Expression], key: str) -> bool:
    if key not in given:
        return True
    value = CONSTANTS.get(own.name) if isinstance(own := given[key], Name) else None
    if value not in (0, 1):
        raise GraphError(f"'{key}' is TRUE or FALSE.")
    return bool(value)


def _column(written: Expression, algebra: Algebra) -> Atom:
    match algebra.interactions(written):
        case [(atom,)]:
            return atom
    raise GraphError("'by' is one column.")


def _weights(written: Expression | None, count: int) -> tuple[Expression, ...]:
    items: Sequence[Expression] = [written] if written else []
    if isinstance(written, Vector) or (isinstance(written, Call) and written.function == "cbind"):
        items = written.children()
        if len(items) != count:
            raise GraphError("give one weight for each membership: weights=cbind(w1, w2).")
    return tuple(items)
