"""Finds the smooths and Gaussian processes in a graph, however its statements spell them."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayesd.inference.graph.nodes import Apply, Codes, Node, columns_of, walk_rows
from bayesd.inference.model.building.calls.processes import Spectrum, Waves
from bayesd.inference.model.building.calls.smooths import Smooth
from bayesd.inference.model.model import Model


@dataclass(frozen=True)
class SmoothTerm:
    """The products of one basis with its coefficients, that one predictor adds up."""

    basis: Apply
    parts: tuple[Node, ...]
    """Each is one number in each row."""

    @property
    def function(self) -> Smooth | Waves:
        """What gives the basis at any points."""
        return self.basis.options["function"]  # type: ignore[no-any-return]

    @property
    def points(self) -> Node:
        """Its columns, as one vector in each row."""
        return self.basis.operands[0]

    @property
    def groups(self) -> Codes | None:
        """The category whose levels each have coefficients of their own, if there is one."""
        return next(
            (
                n
                for n in walk_rows(self.parts)
                if isinstance(n, Codes) and n not in walk_rows([self.basis])
            ),
            None,
        )


def has_process(model: Model) -> bool:
    """Whether a model holds a Gaussian process.

    The data pin its slow waves and leave the fast ones to the prior, so trajectories are long.
    """
    return any(isinstance(n, Spectrum) for v in model.variables.values() for n in v.prior.nodes)


def smooth_terms(roots: Sequence[Node]) -> list[SmoothTerm]:
    """Returns the terms under these nodes."""
    nodes = walk_rows(roots)
    bases: dict[Node, Apply] = {}
    parts: dict[Node, Apply] = {}
    for node in nodes:
        if isinstance(node, Apply) and isinstance(node.options.get("function"), Smooth | Waves):
            bases[node] = node
        elif (basis := next((bases[n] for n in node.operands if n in bases), None)) and node.rank:
            bases[node] = basis
        elif basis and node.varies:
            parts[node] = basis
    # Each node's outermost sum, and how the columns multiply it on the way there.
    places: dict[Node, tuple[Node, tuple[str, ...]]] = {}
    for node in reversed(nodes) if parts else ():
        top, by = places.get(node, (node, ()))
        operation = node.operation if isinstance(node, Apply) else ""
        fixed = [each for each in node.operands if not each.varies]
        if operation == "+" or (operation == "*" and fixed):
            steps = (n.operation for n in walk_rows(fixed) if isinstance(n, Apply))
            by += (*columns_of(*fixed), *steps) if operation == "*" else ()
            places |= dict.fromkeys(node.operands, (top, by))
    found: dict[tuple[Apply, object], list[Node]] = {}
    for part, basis in parts.items():
        levels = {n.columns for n in walk_rows([part]) if isinstance(n, Codes)}
        found.setdefault((basis, (places.get(part, part), *sorted(levels))), []).append(part)
    return [SmoothTerm(basis, tuple(own)) for (basis, _), own in found.items()]
