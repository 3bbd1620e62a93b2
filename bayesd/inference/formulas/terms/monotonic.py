"""`mo(x)`: a monotonic effect of ordered categories (Bürkner and Charpentier 2020).

It is a covariate like any other, whose value rises from 0 to the number of steps between its
grades. A simplex says what share of that rise each step has, so its coefficient is the mean step.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import override

from bayesd.inference.formulas.algebra import Atom, Interaction
from bayesd.inference.formulas.coding import CoefficientBlock
from bayesd.inference.formulas.covariates import Covariate, Covariates, Graded, Numeric, rewritten
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.script import Declaration
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.distributions.domains import SIMPLEX
from bayesd.inference.tables.names import spell


class _Simplex(Declaration):
    """The shares of the steps, each labelled by the grade that it leads to."""

    @override
    def checked_prior(self, call: Expression, translator: Translator) -> str:
        law = law_of(translator, call)
        checks.check_arguments(law, translator.scope)
        by_row = any(node.rows for node in law.nodes)
        if law.support is not SIMPLEX or law.batch + law.event != self.shape or by_row:
            raise GraphError(f"'{self.name}' takes a prior such as {_flat(len(self.labels))}.")
        return rewritten(translator.source, call, translator.scope.table)


def with_simplexes(
    predictor: LinearPredictor,
    block: CoefficientBlock,
    coefficients: Declaration,
    place: str,
    outcome: str | None,
) -> CoefficientBlock:
    """Declares the simplexes of a block's monotonic covariates, and returns it in their terms.

    As in brms each coefficient has its own, unless `id` joins them. `place` is the index of each
    row's coefficient. Raises `GraphError` if the block also holds a basis.
    """
    graded = [each for each in block.covariates if isinstance(each, Graded)]
    if graded and block.shape:
        raise GraphError(
            f"in '{block.name[:200]}', mo() can be crossed with numbers and with categories in "
            "treatment coding, but not with a basis or other contrasts. Write I(z^2), or C(g)."
        )
    shaped: dict[Covariate, Covariate] = {}
    for number, each in enumerate(graded, 1):
        own = f"{coefficients.name}_simplex{number if graded[1:] else ''}"
        name = _shared(each, predictor.prefix) or own
        name += "" if outcome is None else f"_{outcome}"
        if len(each.steps) > 1 and not (each.id and predictor.script.defines(name)):
            index = "" if each.id else coefficients.index
            declaration = _Simplex(name, index, (len(each.steps),), each.steps, SIMPLEX)
            predictor.script.parameter(declaration, _flat(len(each.steps)))
        shaped[each] = _shaped(each, spell(name) + ("" if each.id else place))
    return replace(block, covariates=tuple(shaped.get(each, each) for each in block.covariates))


def as_main_effects(
    covariates: Covariates,
    atoms: Iterable[Atom],
    common: Iterable[Interaction],
    prefix: str,
) -> Covariates:
    """Returns the covariates for a term with these atoms, such as `(mo(x)|g)`.

    A monotonic one takes the simplex of its main effect. Raises `GraphError` if that is not among
    the `common` terms.
    """
    shaped = dict(covariates)
    for atom in atoms:
        if isinstance(each := covariates[atom], Graded):
            if (atom,) not in common:
                raise GraphError(
                    f"{each.name} can stand in another term only beside its own main effect, as in "
                    f"{each.name} + ({each.name}|group), and not for a categorical response."
                )
            name = _shared(each, prefix) or f"{prefix}{each.name}_simplex"
            shaped[atom] = _shaped(each, spell(name))
    return shaped


def _shared(graded: Graded, prefix: str) -> str | None:
    return graded.id and f"{prefix}{graded.id}_simplex"


def _shaped(graded: Graded, simplex: str) -> Numeric:
    count = len(graded.steps)
    text = f"{count} * ({graded.text} @ {simplex})" if count > 1 else f"{graded.text}[:, 0]"
    return Numeric(
        graded.name, text, graded.mean, graded.spread, graded.cells, between=graded.between
    )


def _flat(count: int) -> str:
    return f"Dirichlet({[1] * count})"
