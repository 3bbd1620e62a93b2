"""From `column ~ likelihood` to an observation."""

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Codes, GraphError, Node, Numbers, constant
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building import censoring, checks, hazards, serial
from bayesd.inference.model.building.arguments import labels_of, split_options
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.imputations import require_some_values, with_gaps
from bayesd.inference.model.building.ordinals import category_labels, ordinal_labels
from bayesd.inference.model.building.outline import INFERRING, Definition
from bayesd.inference.model.building.parameters import shape_of
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.building.weights import OPTIONS as WEIGHT_OPTIONS
from bayesd.inference.model.building.weights import weights_of
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.model.laws import Law
from bayesd.inference.model.model import SCALES, Observation
from bayesd.inference.tables.factors import Factor, listed_factor
from bayesd.schemas.errors import listing


def observation_of(definition: Definition, translator: Translator) -> Observation:
    """Returns the observation that a statement defines, checked against its column.

    Raises `GraphError` or `InputError` if the law, its options and the data do not agree.
    """
    name, scope = definition.name, translator.scope
    cells = scope.table[name].cells
    call, options = split_options(
        definition.statement.right, (*WEIGHT_OPTIONS, "shape", "ordered", "labels", *INFERRING)
    )
    call, in_time = split_options(call, serial.OPTIONS)
    if definition.infers:
        require_some_values(name, scope.table)
    complete = scope.stand_ins(name) if definition.has_gaps else scope
    if "ordered" in options:
        raise GraphError(f"'{name}' is in the data, so it cannot be ordered.")
    if "shape" in options and shape_of(translator, options["shape"]) != cells.shape:
        raise GraphError(f"shape= does not match column '{name}'; observed data need none.")
    law = law_of(translator, call, {"steps": constant(cells.shape[-1] - 1 if cells.ndim else 0)})
    if not law.proper:
        raise GraphError(f"'{name}' is in the data, so it needs a proper distribution.")
    categories = _categories(name, law, complete, options.get("labels"))
    if categories and definition.scale:
        raise GraphError(f"'{name}' holds labels, which cannot be transformed.")
    value = _value(name, law, complete, categories)
    weights, frequencies = weights_of(options, translator)
    scale = SCALES[definition.scale] if definition.scale else None
    law = censoring.on_scale(law, scale)
    observation = Observation(
        name, value, fitted_to_rows(name, law, value), scale, weights, categories, frequencies
    )
    if definition.has_gaps:
        observation = with_gaps(observation, scope)
    checks.check_arguments(observation.law, scope)
    checks.check_observed(observation, scope)
    observation = serial.given_the_past(
        hazards.with_baseline(observation, scope), in_time, translator
    )
    observation.log_likelihood()  # Raises here, with the statement, if it cannot be formed.
    return observation


def _categories(name: str, law: Law, scope: Scope, listed: Expression | None) -> Factor | None:
    """The label of each of the values 0, 1, ..., unless the column holds those numbers."""
    table = scope.table
    if not (kind := law.traits.categories):
        if listed:
            takers = (name for name, family in FAMILIES.items() if family.traits.categories)
            raise GraphError(f"labels= goes with {', '.join(takers)}.")
        return None
    if listed:
        labels = list(map(table[name].label_of, labels_of(listed)))
    elif table[name].numbers is not None and name not in scope.levels:
        return None
    elif kind == "ordinal":
        labels = ordinal_labels(table, name, scope.levels)
    else:
        labels = category_labels(table, name, scope.levels, binary=kind == "binary")
    upper = law.bounds()[1]
    assert upper is not None
    if len(labels) != (count := int(scope.cells(upper)[0]) + 1):
        raise GraphError(
            f"{law.name} has {count} categories here, but '{name}' has {len(labels)}: "
            f"{listing(labels)}. 'levels' can list ones that no row holds."
        )
    return listed_factor(name, labels)


def _value(name: str, law: Law, scope: Scope, categories: Factor | None) -> Node:
    shape, event = scope.table[name].cells.shape, law.event
    # A single value, or a column that is one multivariate value, is one row.
    rows, each = (shape[0], shape[1:]) if len(shape) > len(event) else (1, shape)
    if each[len(each) - len(event) :] != event:
        raise GraphError(f"{law.name} has values of shape {list(event)} here; '{name}' does not.")
    if event and len(shape) == len(event) and shape[0] in scope.table.origins:
        raise GraphError(f"'{name}' is one value of {law.name}, so no row of it can be dropped.")
    if categories:
        return Codes((name,), categories, shape=each, rows=rows)
    scope.column(name)
    return Numbers((name,), shape=each, rows=rows)


def fitted_to_rows(name: str, law: Law, value: Node) -> Law:
    """Returns the law with each argument fitted to the rows, and none broadcast against them."""
    for node in law.nodes:
        if node.rows not in (None, value.rows):
            raise GraphError(f"'{name}' has {value.rows} rows, but an argument has {node.rows}.")
    batch = value.shape[: value.rank - len(law.event)]
    law = law.changed(
        lambda n, rank: algebra.by_row(n, value.rows or 1) if n.rank > len(batch) + rank else n
    )
    if len(law.batch) > len(batch) or algebra.common_shape([law.batch, batch]) != batch:
        factor = next((f for node in law.nodes for f in node.factors.values()), None)
        hint = f"by a column: name[{factor.name}]" if factor else "by a number or a column"
        raise GraphError(
            f"'{name}' is {value.describe()}, but an argument has shape {list(law.batch)}. "
            f"Index that vector {hint}."
        )
    return law
