"""Finds the parameters in which a model is Gaussian, or in which its predictors are affine.

It reads the graph alone, so the spelling of a model makes no difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bayesd.inference.graph.compaction import separate
from bayesd.inference.graph.nodes import Across, Apply, Node, Parameter, parameters_of, walk
from bayesd.inference.model.fields import Field
from bayesd.inference.model.laws import Law, Mixture
from bayesd.inference.model.model import Model, Observation, Variable
from bayesd.inference.model.time.errors import ErrorPart
from bayesd.inference.model.time.history import Historic
from bayesd.inference.model.time.lags import Lag
from bayesd.inference.structure.affine import LONGEST_DENSE_SUM, REARRANGING
from bayesd.inference.structure.squares import Summand, summands_of

_MULTILINEAR = ("+", "-", "negative", "*", "/", "dot", "sum", "gather", "where", *REARRANGING)
_MOST_PREDICTORS = 10
_LINKS = ("exp", "expm1", "invlogit", "softmax", "softplus", "inv_tan_half", "/")


def normal_parts(law: Law) -> tuple[Node, Node] | None:
    """Returns a normal law's mean and its scale or Cholesky factor.

    Returns None for any other law, and for a multivariate one that has more than one covariance.
    """
    if not law.traits.gaussian or law.traits.of_log:
        return None
    mean, scale = law.nodes
    return None if law.event and (scale.rows or scale.rank > 2) else (mean, scale)


def is_gaussian(observation: Observation) -> bool:
    """Whether a response is normal, itself or in its log."""
    law = observation.law
    return bool(normal_parts(law)) or (law.traits.gaussian and law.traits.of_log)


def _can_reweight(prior: Law) -> bool:
    """Whether a prior that is not normal is smooth enough to enter by the acceptance ratio."""
    traits = prior.traits
    return (traits.heavy_tailed or traits.log_concave) and not (traits.gaussian or prior.flat)


def is_curved(observation: Observation) -> bool:
    """Returns whether a likelihood is more than a link function away from being linear."""
    nodes = observation.law.nodes
    if is_gaussian(observation) and curves(nodes[:1]):
        return True
    return any(node.operation not in _LINKS for node in curves(nodes))


def curves(roots: Sequence[Node]) -> list[Apply]:
    """Returns the non-linear steps under these nodes that vary by row and by draw.

    Sums, products and rearrangements of parameters do not count, unless they recur in time.
    """
    reached = walk(roots, lambda n: n.operands if n.rows and n.varies else ())
    return [
        node
        for node in reached
        if node.rows and node.varies and isinstance(node, Apply)
        if node.operation not in _MULTILINEAR
        or (node.operation == "/" and node.operands[1].rows and node.operands[1].varies)
        or (isinstance(node, Historic) and isinstance(node.meaning, Lag | ErrorPart))
    ]


def _has_linear_part(observation: Observation) -> bool:
    """Whether a normal response's scale or mean may be a function of a linear predictor."""
    if observation.law.event:
        return False
    scale = separate(observation.law.nodes[1])[1]
    return bool(curves(observation.law.nodes) or (scale and scale.rows))


@dataclass(frozen=True)
class LatentGaussian:
    """A model's latent Gaussian structure: its latent variables and their hyperparameters.

    Given the hyperparameters, each normal mean, each predictor and each residual is affine in the
    latent variables.
    """

    latent: list[Variable]
    hyperparameters: list[Variable]
    predictors: dict[str, list[Node]]
    """For each response that is not Gaussian in the latent variables: the affine nodes through
    which it sees them."""
    residuals: list[Node]
    """Affine nodes, of whose squares `target +=` or a field adds minus a half."""
    potentials: list[Node]
    """The rest of what those add, which is free of the latent variables."""

    @property
    def reweighted(self) -> list[Variable]:
        """The latent variables whose priors are not normal, and enter by the acceptance ratio."""
        return [variable for variable in self.latent if _can_reweight(variable.prior)]


class _Search:
    """Strikes candidates out until all that remain are affine wherever they appear."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        self.model = model
        self.names = set(names)

    def strike(self, *nodes: Node) -> None:
        self.names.difference_update(parameters_of(*nodes))

    def weight(self, node: Node) -> tuple[int, int]:
        """What is gained by keeping a node's parameters."""
        kept = [self.model.variables[name] for name in parameters_of(node) if name in self.names]
        return sum(v.node.size for v in kept), sum(not _can_reweight(v.prior) for v in kept)

    def require_affine(self, roots: Sequence[Node]) -> None:
        for products in (False, True):  # A scale that is out already settles a product for free.
            found = _affine_parts(roots, self.names)
            for node, affine in found.items():
                inner = [operand for operand in node.operands if operand in found]
                if affine or not all(found[operand] for operand in inner):
                    continue
                operation = node.operation if isinstance(node, Apply) else ""
                if operation == "/":
                    self.strike(node.operands[1])
                elif operation not in ("*", "dot"):
                    self.strike(*inner)
                elif products:
                    self.strike(min(inner, key=self.weight))

    def predictors(self, observation: Observation) -> list[Node]:
        """The largest affine nodes with rows that a response's law is a function of."""
        roots = observation.law.nodes
        found = _affine_parts(roots, self.names)
        outside = walk(roots, lambda node: node.operands if found.get(node) is False else ())
        tops = [node for node in outside if found.get(node)]
        usable = [
            node
            for node in tops
            if node.rows and node.rank < 2 and node.size <= _MOST_PREDICTORS
            if not observation.value.rank
        ]
        if not _are_separate(usable, observation.law):
            usable = [max(usable, key=self.weight)]
        self.strike(*(node for node in tops if node not in usable))
        return usable


def _are_separate(predictors: Sequence[Node], law: Law) -> bool:
    """Whether each models an argument of its own. Two in one place can often swap roles."""
    names = [name for predictor in predictors for name in parameters_of(predictor)]
    arguments = sum(bool(node.rows and node.varies) for node in law.nodes)
    return len(predictors) < 2 or (
        not isinstance(law, Mixture)
        and len(predictors) <= arguments
        and len(set(names)) == len(names)
    )


def is_affine(node: Node, *names: str) -> bool:
    """Whether a node depends on the named parameters, and is affine in them together."""
    return _affine_parts([node], {*names}).get(node, False)


def multiplied(root: Node, names: Sequence[str]) -> bool:
    """Whether any of these parameters is multiplied by another one on its way to the root."""
    found = _affine_parts([root], set(names))
    products = (n for n in found if isinstance(n, Apply) and n.operation in ("*", "/", "dot"))
    return any(
        found[node] and all(operand.varies for operand in node.operands) for node in products
    )


def _affine_parts(roots: Sequence[Node], names: set[str]) -> dict[Node, bool]:
    """For each node that depends on the named parameters: whether it does so affinely."""
    found: dict[Node, bool] = {}
    for node in walk(roots, lambda n: n.operands if n.varies else ()):
        inner = [operand for operand in node.operands if operand in found]
        if isinstance(node, Parameter) and node.name in names:
            found[node] = True
        elif inner:
            found[node] = all(found[operand] for operand in inner) and _keeps_affine(node, inner)
    return found


def _keeps_affine(node: Node, inner: Sequence[Node]) -> bool:
    if not isinstance(node, Apply):
        return isinstance(node, Across) and not node.summed
    first, last = node.operands[0], node.operands[-1]
    match node.operation:
        case "*" | "dot":
            return len(inner) == 1
        case "/":
            return last not in inner
        case "where":
            return not first.varies
        case "gather":
            return not last.varies and not first.rows
    return node.operation in ("+", "-", "negative", "sum", "cumsum", *REARRANGING)


def find_latent_gaussian(model: Model, *, reweight: bool, approximate: bool) -> LatentGaussian:
    """Divides a model's variables into latent ones, of which there may be none, and the rest.

    `reweight` admits latent priors that are not normal; `approximate` admits such likelihoods.
    """

    def candidate(variable: Variable) -> bool:
        prior = variable.prior
        other = reweight and _can_reweight(prior) and not variable.parents
        is_normal = isinstance(prior, Field) or bool(normal_parts(prior))
        return not variable.ordered and (other or prior.flat or is_normal)

    search = _Search(model, [name for name, v in model.variables.items() if candidate(v)])
    observed = model.observations.values()
    non_gaussian = [
        o for o in observed if not is_gaussian(o) or (approximate and _has_linear_part(o))
    ]
    gaussian = [o for o in observed if all(o is not other for other in non_gaussian)]
    search.strike(*(o.law.nodes[1] for o in gaussian))
    summands = [(potential, list(summands_of(potential))) for potential in model.potentials]
    bases = []
    for summand in (summand for _, own in summands for summand in own):
        search.strike(*(factor for _, factor in summand.factors))
        if summand.base and _is_sparse(summand.base) and summand.is_penalty(model):
            bases.append(summand.base)
        else:
            search.strike(summand.value)
    search.strike(*(node for o in non_gaussian if not approximate for node in o.law.nodes))
    while True:
        before = set(search.names)
        means = [*(o.law.nodes[0] for o in gaussian), *bases]
        for name, variable in model.variables.items():
            if name in search.names and (parts := normal_parts(variable.prior)):
                means.append(parts[0])
                search.strike(parts[1])
            elif variable.parents:
                search.strike(*variable.prior.nodes)
        search.require_affine(means)
        if search.names != before:
            continue
        _settle_products(search, non_gaussian)
        predictors = {o.name: nodes for o in non_gaussian if (nodes := search.predictors(o))}
        if search.names == before:
            latent = [v for name, v in model.variables.items() if name in before]
            rest = [v for name, v in model.variables.items() if name not in before]
            residuals, left = _divided(summands, before)
            for variable in latent:
                if isinstance(variable.prior, Field):
                    residuals += variable.prior.residuals(variable.node)
                    left.append(variable.prior.log_normaliser())
            return LatentGaussian(latent, rest, predictors, residuals, left)


def _is_sparse(residual: Node) -> bool:
    """Whether a residual has few terms: it has no curve in the rows, and no wide `@`."""
    varying = walk([residual], lambda n: n.operands if n.varies else ())
    products = (n for n in varying if n.varies and isinstance(n, Apply) and n.operation == "dot")
    is_wide = any(node.operands[0].shape[-1] > LONGEST_DENSE_SUM for node in products)
    return not (is_wide or curves([residual]))


def _divided(
    summands: Sequence[tuple[Node, list[Summand]]], latent: set[str]
) -> tuple[list[Node], list[Node]]:
    """The residuals of the summands that hold latent variables, and the terms that are left."""
    residuals, left = [], []
    for potential, own in summands:
        if latent.isdisjoint(parameters_of(potential)):
            left.append(potential)
            continue
        for summand in own:
            if latent.isdisjoint(parameters_of(summand.value)):
                left.append(summand.node)
            else:
                residuals.append(summand.residual())
    return residuals, left


def _settle_products(search: _Search, observations: Sequence[Observation]) -> None:
    """Inside a predictor, `tau * z` must give up `tau` before the predictor itself can be seen."""
    found = _affine_parts([node for o in observations for node in o.law.nodes], search.names)
    for node, affine in found.items():
        product = isinstance(node, Apply) and node.operation in ("*", "dot")
        if product and not affine and all(operand in found for operand in node.operands):
            non_affine = [
                operand for operand in node.operands if not found[operand] and not operand.rows
            ]
            if non_affine or all(found[operand] for operand in node.operands):
                search.strike(min(non_affine or node.operands, key=search.weight))
