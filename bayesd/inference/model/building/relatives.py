"""The levels that a covariance table relates to those of the data, though no row holds them."""

from collections.abc import Mapping, Sequence

from bayesd.inference.language.syntax import Call
from bayesd.inference.model.building.calls.relations import RELATED
from bayesd.inference.model.building.expressions import Placed
from bayesd.inference.model.building.further_tables import covariance, named_table
from bayesd.inference.model.building.outline import Outline
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.tables.factors import factor_of
from bayesd.inference.tables.spelling import is_numeral
from bayesd.schemas.fit import Levels

# Each costs as much to fit as a level with data, and a table may be of a whole clade or pedigree.
_MOST_UNSEEN = 300


def with_relatives(
    levels: Levels,
    outline: Outline,
    linked: Mapping[tuple[str, ...], Sequence[tuple[str, ...]]],
    scope: Scope,
) -> Levels:
    """Returns the levels with the further ones of each table in `related(z, A)`, unless too many.

    They can then be predicted from their relatives. `linked` has the columns that share an index.
    """
    levels = dict(levels)
    for definition in outline.definitions if scope.table.attached else ():
        for call in definition.statement.right.walk():
            if not (
                isinstance(call, Call) and call.function == RELATED.name and call.arguments[1:]
            ):
                continue
            named = (outline.named.get(name.name) for name in call.arguments[0].names)
            groups = next((d.groups for d in named if d and d.groups and not d.references), ())
            uses = [each for each in linked.get(groups, ()) if each[0] in scope.table]
            if len(groups) != 1 or not uses:
                continue
            with Placed(definition.statement.source, call.start):
                labels = covariance(*named_table(scope, call.arguments[1]))[0]
            held = factor_of(groups[0], scope.table, uses, levels).labels
            unseen = sorted(set(labels) - set(held))
            unseen.sort(key=float if all(map(is_numeral, unseen)) else str)
            if 0 < len(unseen) <= _MOST_UNSEEN:
                levels |= {column: [*held, *unseen] for (column,) in uses}
    return levels
