"""What it means to set one predictor to a value in every row, for effects and for plots."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bayesd.inference.analysis.prediction.variation import Score
from bayesd.inference.analysis.row_inputs import row_inputs
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import (
    Codes,
    Given,
    Node,
    Numbers,
    Parameter,
    RowInput,
    columns_of,
    walk,
    walk_rows,
)
from bayesd.inference.model.time.errors import ErrorPart
from bayesd.inference.model.time.history import Historic, Outcome, Trend, meanings
from bayesd.inference.model.time.lags import Lag, lags_under
from bayesd.inference.model.time.latent import Path
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution


def own_name(variable: str) -> str:
    """Returns the name under which rows keep their own values of a variable that is being set.

    It ends in a space, as no column's does.
    """
    return f"{variable} "


def holding_groups(view: ModelView, nodes: Sequence[Node], variable: str) -> list[Node]:
    """Returns the nodes with each row kept in its group, where the variable only helps to name it.

    With subjects numbered within each arm, `(1|arm:subject)` under another arm is another person.
    Of a variable that is imputed or mismeasured, it is the true value that is set.
    """
    pooled = [each.node.factors[-each.node.rank] for each in view.group_effects]
    compound = {id(factor) for factor in pooled if factor.width > 1}
    imputation = view.model.imputations.get(variable)

    def held(node: Node) -> Node | None:
        if isinstance(node, Historic) and not isinstance(node.meaning, Trend | Outcome):
            return _with_its_causes(view, node, variable)
        if imputation and node is imputation.value:
            return Numbers((variable,), rows=node.rows)
        if isinstance(node, Codes) and id(node.factor) in compound and variable in node.columns:
            columns = tuple(own_name(name) if name == variable else name for name in node.columns)
            return replace(node, columns=columns)
        return None

    return _replaced(nodes, held)


def as_stated(view: ModelView, node: Node) -> Node:
    """Returns the node with each imputed or mismeasured column taken as its own true value."""
    names = {own.value: name for name, own in view.model.imputations.items()}
    return _replaced([node], lambda n: Numbers((names[n],), rows=n.rows) if n in names else None)[0]


def _with_its_causes(view: ModelView, node: Historic, variable: str) -> Node:
    """A binding continues it from its meaning alone, so its operands need only say what it reads.

    Each row stays at its own time, and in its own series.
    """
    causes: list[Node] = []
    if isinstance(node.meaning, Lag):
        lags = lags_under(view.model.nodes)
        causes = [own for lag in lags for own in (lag.source, lag.first) if own]
        carried = (view.responses[name] for name in columns_of(*causes) if name in view.responses)
        causes += [own for response in carried for own in response.law.nodes]
    elif isinstance(node.meaning, ErrorPart) and node.meaning.part == "sd":
        causes = [node.meaning.errors.sigma]
    is_shared = isinstance(node.meaning, Path) and not node.meaning.prior.timeline.series
    placing = filter(None, (view.model.table.time, None if is_shared else view.model.table.series))
    read = [RowInput((own_name(n) if n == variable else n,), rows=node.rows) for n in placing]
    own = (each for each in row_inputs(*causes) if not isinstance(each, Given))
    read += [each for each in own if variable in columns_of(each)]
    return replace(node, operands=tuple(read), varies=True)


def shifting(view: ModelView, nodes: Sequence[Node], variable: str, by: str) -> list[Node]:
    """Returns the nodes with the column `by` added to a variable's true value in each row."""
    value = view.model.imputations[variable].value
    shifted = apply("+", value, Numbers((by,), rows=value.rows))
    return _replaced(nodes, lambda node: shifted if node is value else None)


def _replaced(nodes: Sequence[Node], rule: Callable[[Node], Node | None]) -> list[Node]:
    new: dict[Node, Node] = {}
    for node in walk_rows(nodes):
        operands = tuple(map(new.__getitem__, node.operands)) if node.rows else node.operands
        kept = node if operands == node.operands else replace(node, operands=operands)
        new[node] = rule(node) or kept
    return [new[node] for node in nodes]


def held_paths(
    view: ModelView,
    response: ResponseView,
    variable: str,
    regrouped: Callable[[Node], Node] = lambda node: node,
) -> list[Caution]:
    """Returns a warning if the variable also acts through a group's effect or another response.

    The effect of a group that `regrouped` takes from the population follows the variable.
    """
    nodes = list(map(regrouped, response.law.nodes))
    fitted = (n.name for n in walk(nodes) if isinstance(n, Parameter) and not isinstance(n, Score))
    laws = {name: view.model.variables[name].prior_by_row for name in fitted}
    read = columns_of(*nodes)
    laws |= {name: other.law for name, other in view.responses.items() if name in read}
    for name in response.whole.columns:  # Their sum may be its trials.
        laws.pop(name, None)
    held = [name for name, law in laws.items() if law and variable in columns_of(*law.nodes)]
    held += [own.name for own in meanings(nodes, Path) if variable in own.prior.timeline.columns]
    walks = (own.errors for own in meanings(nodes, ErrorPart) if own.errors.has_walk)
    held += ["its walk"] * any(variable in own.timeline.columns for own in walks)
    if not held:
        return []
    return [
        Caution(
            code="direct_effect",
            message=f"'{variable}' also acts on '{response.name}' through {listing(held)}, "
            "which is held as it is. So this is only the direct effect.",
            remedy="For the total effect, add the paths with /query.",
        )
    ]


def held_interactions(
    nodes: Sequence[Node], variable: str, singled_out: Sequence[str]
) -> list[Caution]:
    """Returns a warning if groups are singled out whose interaction with the variable is held.

    `(1|site) + (1|site:arm)` is a split plot, or an effect that differs from site to site. Their
    averages over all sites agree, but those of one site do not.
    """
    coded = [set(each.columns) for each in row_inputs(*nodes) if isinstance(each, Codes)]
    held = [own - {own_name(variable)} for own in coded if own_name(variable) in own]
    if not (crossed := [own for own in held if own in coded and own & {*singled_out}]):
        return []
    group = ":".join(sorted(crossed[0]))
    return [
        Caution(
            code="direct_effect",
            message=f"Each row keeps its own effect of {group}:{variable}, as in a split plot. So "
            f"what '{variable}' does is not allowed to differ by {group} here.",
            remedy=f"If it does differ, write (1 + {variable}|{group}) in the model, or set the "
            "combinations against each other with /predict or /query.",
        )
    ]
