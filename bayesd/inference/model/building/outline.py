"""What each statement defines and needs, read from the syntax and the names of the columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any, Literal

from bayesd.inference.language import syntax
from bayesd.inference.language.syntax import Name, Source, Statement, as_name, offer
from bayesd.inference.model.building.arguments import literal_label, split_options
from bayesd.inference.model.building.categories import declared_category
from bayesd.inference.model.building.censoring import column_of_ends
from bayesd.inference.model.building.expressions import Placed
from bayesd.inference.model.building.missing import Excused, refuse_plain_use, true_value_calls
from bayesd.inference.model.building.timing import lagged_names
from bayesd.inference.model.model import SCALES
from bayesd.inference.tables.names import source_of, spell
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError, listing

type Role = Literal["parameter", "observation", "derived", "potential"]

INFERRING = ("missing", "error")
"""The options by which an observation's true values are inferred."""

_LEFT_SIDES = (
    "the left side must be a name, name[column], or a transformed column such as log(y). "
    "For a vector, give shape=."
)
# Names are compared in pairs, which takes microseconds each.
_MOST_COMPARISONS = 50_000


@dataclass(frozen=True, eq=False)
class Definition:
    """A statement, with the name that it defines and the role that this has in the model."""

    role: Role
    name: str
    statement: Statement
    groups: tuple[str, ...] = ()
    """`school` in `effect[school] ~ ...`."""
    references: tuple[str | None, ...] = ()
    """For a fixed effect, `b[C(region, reference="east")] ~ ...`: one for each of `groups`."""
    scale: str | None = None
    """`log` in `log(earn) ~ ...`."""
    parts: tuple["Definition", ...] = ()
    """For `[y, z] ~ ...`: the observation of each column."""

    @property
    def defined(self) -> list[str]:
        """Its name or, if it observes several columns, theirs."""
        return [part.name for part in self.parts or [self]]

    @property
    def mentions(self) -> list[Name]:
        """The names on its right-hand side."""
        return self.statement.right.names

    @cached_property
    def _inferring(self) -> dict[str, syntax.Expression]:
        is_observed = self.role == "observation"
        return split_options(self.statement.right, INFERRING)[1] if is_observed else {}

    @property
    def has_gaps(self) -> bool:
        """Whether it is an observation with `missing=true`, whose column may lack values."""
        if not (option := self._inferring.get("missing")):
            return False
        if (word := (literal_label(option) or "").lower()) not in ("true", "false", "1", "0"):
            raise self.statement.source.error("missing= is true or false.", option.start)
        return word in ("true", "1")

    @property
    def error(self) -> syntax.Expression | None:
        """For an observation with `error=`: the sd of each measurement."""
        return self._inferring.get("error")

    @property
    def infers(self) -> bool:
        """Whether it is an observation whose true values are inferred."""
        return self.has_gaps or self.error is not None


class Outline:
    """The definitions of a model, and the columns that they use.

    Construction raises `InputError` for a name defined twice, a model without a parameter or
    without use for its data, and a name that seems to be taken for the wrong thing.
    """

    def __init__(self, statements: Sequence[Statement], table: Table) -> None:
        self._table = table
        self.definitions = [_define(statement, table) for statement in statements]
        self._require_distinct()
        self.named = {d.name: d for d in self.definitions if d.role in ("parameter", "derived")}
        self.inferring = {name: d for d in self.definitions if d.infers for name in d.defined}
        calls = {
            d: [(c.function, x.name) for c, x in true_value_calls(d.statement.right)]
            for d in (self.definitions if self.inferring else ())
        }
        self._true_values = {d: [x for _, x in own] for d, own in calls.items()}
        self.imputed = {x for own in self._true_values.values() for x in own}
        """The columns whose true values a statement reads."""
        self.mismeasured = {x for own in calls.values() for f, x in own if f == "me"}
        """Those of them that are predictors alone, as `me()` reads them."""
        mentioned = [name for definition in self.definitions for name in definition.mentions]
        used = [name for d in self.definitions if d.role == "observation" for name in d.defined]
        used += [source_of(group) for d in self.definitions for group in d.groups if group in table]
        used += [name.name for name in mentioned if self.is_column(name)]
        used += filter(None, (table.time, table.series))
        self.columns = list(dict.fromkeys(used))
        self._require_no_misspelt_response({name.name for name in mentioned})
        self._require_data_and_parameters()
        self._require_no_captured_parameter()

    @cached_property
    def complete_columns(self) -> list[str]:
        """The columns that need a value in every row: all but the upper ends of intervals."""
        calls = (d.statement.right for d in self.definitions if d.role == "observation")
        ends = [
            column_of_ends(value)
            for call in calls
            if isinstance(call, syntax.Call) and call.function == "Censored"
            for key, value in call.keywords
            if key == "upper"
        ]
        if not (gapped := {end.name for end in ends if end}):
            return self.columns
        for d in self.definitions:
            others = (n.name for n in d.mentions if not any(n is end for end in ends))
            gapped -= {d.name, *d.groups, *others}
        return [name for name in self.columns if name not in gapped]

    def is_column(self, name: Name) -> bool:
        """Whether a name stands for a column, and not for a value of the model that hides it."""
        return name.name in self._table and (name.in_data or name.name not in self.named)

    def excused(self) -> Excused:
        """Returns the columns that may have gaps. Raises `InputError` for one used as it stands."""
        own = {name: name for name, definition in self.inferring.items() if definition.has_gaps}
        if not own:
            return own
        incomplete, plain = self._table.gaps(own), set()
        for d in self.definitions:
            columns = list(filter(self.is_column, d.mentions))
            refuse_plain_use(d.statement.source, d.statement.right, columns, incomplete)
            plain |= {*d.groups, *(name.name for name in columns if name is not d.error)}
        errors = {name: self.inferring[name].error for name in own}
        bare = {e.name: name for name, e in errors.items() if isinstance(e, Name)}
        return {sd: name for sd, name in bare.items() if sd not in plain} | {
            name: name for name in own if not any(name in d.groups for d in self.definitions)
        }

    def needs(self, definition: Definition) -> list[Definition]:
        """Returns the definitions of the parameters, derived and true values that one mentions."""
        names = (name.name for name in definition.mentions if not name.in_data)
        named = [self.named[name] for name in dict.fromkeys(names) if name in self.named]
        inferred = dict.fromkeys(self._true_values.get(definition, ()))
        return named + [self.inferring[name] for name in inferred if name in self.inferring]

    def reached_from(self, definitions: Iterable[Definition]) -> list[Definition]:
        """Returns these definitions, and those of the derived values that they need in turn."""
        reached = list(definitions)
        seen = set(reached)
        for definition in reached:
            fresh = [d for d in self.needs(definition) if d.role == "derived" and d not in seen]
            seen.update(fresh)
            reached += fresh
        return reached

    @cached_property
    def in_density(self) -> set[Definition]:
        """The definitions that enter the density: all but derived values that are only reported."""
        return set(self.reached_from(d for d in self.definitions if d.role != "derived"))

    def in_force(self, frozen: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the frozen values that hold for other rows too: not those only reported.

        Nor do those that are marked `relearn`.
        """

        def calls(definitions: Iterable[Definition]) -> set[str]:
            parts = ((d, part) for d in definitions for part in d.statement.right.walk())
            return {d.statement.source.quote(p) for d, p in parts if isinstance(p, syntax.Call)}

        thawed = calls(set(self.definitions) - self.in_density) - calls(self.in_density)
        thawed |= {
            text for text, own in frozen.items() if isinstance(own, dict) and "relearn" in own
        }
        return {text: value for text, value in frozen.items() if text not in thawed}

    @cached_property
    def in_order(self) -> list[Definition]:
        """The definitions in topological order. Raises `InputError` for a cycle.

        Ties go by name, so that the order of the statements changes no draw.
        """
        definitions = sorted(self.definitions, key=lambda d: (d.name, d.statement.source.text))
        try:
            return list(TopologicalSorter({d: self._after(d) for d in definitions}).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            path = " -> ".join(definition.name for definition in cycle[:12])
            raise cycle[0].statement.source.error(f"this depends on itself: {path}.") from None

    @cached_property
    def _upstream(self) -> dict[Definition, list[Definition]]:
        """In a model with a lag: the derived values that each definition is computed from."""
        if not any(
            lagged_names(d.statement.right) for d in self.definitions if d.role == "derived"
        ):
            return {}
        return {d: self.reached_from(self.needs(d)) for d in self.definitions}

    def _after(self, definition: Definition) -> list[Definition]:
        """A lag may refer to a value that depends on it. Others wait for that whole circle."""
        if not self._upstream:
            return self.needs(definition)
        lagged = lagged_names(definition.statement.right)
        direct = {name.name for name in definition.mentions if id(name) not in lagged}

        def is_in_circle(other: Definition) -> bool:
            return (
                other.role == definition.role == "derived" and definition in self._upstream[other]
            )

        return [d for d in self._upstream[definition] if d.name in direct or not is_in_circle(d)]

    def _require_distinct(self) -> None:
        seen: dict[tuple[str, bool], Definition] = {}
        for definition in (part for d in self.definitions for part in d.parts or [d]):
            first = seen.setdefault((definition.name, definition.role == "observation"), definition)
            if first is not definition and definition.role != "potential":
                earlier = first.statement.source.title
                message = f"'{definition.name}' is already defined, by {earlier}."
                raise definition.statement.source.error(message)

    def _require_no_misspelt_response(self, mentioned: set[str]) -> None:
        """It would be a silent draw from the prior."""
        used = set(self.columns)
        unused = {name.lower()[:100]: name for name in self._table.names if name not in used}
        loose = [
            d for d in self.named.values() if d.statement.kind == "~" and d.name not in mentioned
        ]
        for definition in loose:
            name, candidates = definition.name, islice(unused, _MOST_COMPARISONS // len(loose))
            if near := get_close_matches(name.lower()[:100], candidates, 1, 0.75):
                raise definition.statement.source.error(
                    f"'{name}' is not in the data. Did you mean '{unused[near[0]]}'? "
                    f"If it is a parameter, write 'param {spell(name)} ~ ...'."
                )

    def _require_data_and_parameters(self) -> None:
        roles = {definition.role for definition in self.definitions}
        if self._table.names and "observation" not in roles and not self._target_uses_data():
            raise InputError(
                "No statement observes the data: the name on the left of a '~' must be one of "
                f"{listing(self._table.names)}. To draw from the prior, send no data.",
                ("model", "statements"),
            )
        if "parameter" not in roles:
            raise InputError(
                "The model has no parameter: every name on the left of a '~' is in the data. "
                "For a parameter that shares a column's name, write 'param name ~ ...'.",
                ("model", "statements"),
            )

    def _require_no_captured_parameter(self) -> None:
        """With a stray column `b`, the prior `b ~ Normal(0, 1)` would silently become data."""
        idle = {
            d.name: d
            for d in self.definitions
            if d.role == "observation" and d.name not in self.named and not self.needs(d)
        }
        for definition in self.definitions:
            for name in definition.mentions:
                if not name.in_data and (captured := idle.get(name.name)):
                    written = spell(name.name)
                    raise captured.statement.source.error(
                        f"'{name.name}' is a column of the data, so this is no prior, and as a "
                        f"likelihood it has no parameter. Write 'param {written} ~ ...' for a "
                        f"parameter, or data.{written} in the other statements for the column."
                    )

    def _target_uses_data(self) -> bool:
        reached = [definition for definition in self.definitions if definition.role == "potential"]
        seen = set(reached)
        for definition in reached:
            if any(map(self.is_column, definition.mentions)):
                return True
            fresh = [needed for needed in self.needs(definition) if needed not in seen]
            seen.update(fresh)
            reached += fresh
        return False


def _define(statement: Statement, table: Table) -> Definition:
    left, source = statement.left, statement.source
    if statement.kind == "+=":
        return Definition("potential", "", statement)
    if statement.kind == "~" and isinstance(left, syntax.Vector):
        return _joint(statement, left, table)
    scale = None
    if statement.kind == "~" and isinstance(left, syntax.Call) and len(left.children()) == 1:
        if left.function not in SCALES:
            raise source.error(f"a response can be transformed by {', '.join(SCALES)} only.")
        scale, left = left.function, left.children()[0]
    groups, references = _index_of(left, source) if isinstance(left, syntax.Index) else ((), ())
    left = left.base if isinstance(left, syntax.Index) else left
    if not isinstance(left, Name):
        raise source.error(_LEFT_SIDES)
    name = left.name
    if (scale or left.in_data) and name not in table:
        hint = offer(name, table.names)
        raise source.error(f"the data have no column '{name}'.{hint}", left.start)
    if statement.kind.startswith("param") or name not in table:
        role: Role = "derived" if statement.kind.endswith("=") else "parameter"
        return Definition(role, name, statement, groups, references)
    if statement.kind == "=":
        raise source.error(f"'{name}' is a column of the data; give this value another name.")
    if groups:
        raise source.error(
            f"'{name}' is a column of the data, so it takes no index. For a parameter of the same "
            f"name, write 'param {source.quote(statement.left)} ~ ...'."
        )
    return Definition("observation", name, statement, scale=scale)


def _joint(statement: Statement, left: syntax.Vector, table: Table) -> Definition:
    parts: list[Definition] = []
    for item in left.items:
        part = _define(replace(statement, left=item), table)
        if part.role != "observation" or part.parts or len(left.items) < 2:
            hint = "" if part.name in table else offer(part.name, table.names)
            raise statement.source.error(
                "a list on the left holds two or more columns of the data. For a parameter that is "
                f"a vector, give one name.{hint}",
                item.start,
            )
        if any(part.name == earlier.name for earlier in parts):
            raise statement.source.error(f"'{part.name}' is listed twice.", item.start)
        parts.append(part)
    name = f"[{', '.join(spell(part.name) for part in parts)}]"
    return Definition("observation", name, statement, parts=tuple(parts))


def _index_of(left: syntax.Index, source: Source) -> tuple[tuple[str, ...], tuple[str | None, ...]]:
    """The columns of a declared index and, if any is in `C()`, the reference of each."""
    columns, references = [], []
    for item in left.items:
        with Placed(source, item.start):
            column, reference = declared_category(item) or (as_name(item), None)
        if column is None:
            raise source.error(_LEFT_SIDES, item.start)
        columns.append(column.name)
        references.append(reference)
    is_fixed = any(as_name(item) is None for item in left.items)
    return tuple(columns), tuple(references) if is_fixed else ()
