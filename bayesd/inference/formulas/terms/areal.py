"""`car(W, gr=area, type="bym2")`: effects of the regions of a map, alike among neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from bayesd.inference.formulas.algebra import Atom
from bayesd.inference.formulas.covariates import in_data
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import WIDTH, scale_text
from bayesd.inference.formulas.script import Declaration, label_list
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression, Name, Text
from bayesd.inference.model.building.further_tables import graph_of, named_table, neighbours
from bayesd.inference.model.distributions.domains import POSITIVE, PROBABILITY
from bayesd.inference.tables.names import spell

# The first is brms's default. Its `esicar` differs from `icar` only in how it is computed.
_TYPES = ("escar", "icar", "esicar", "bym2")


@dataclass(frozen=True)
class Areal(FormulaTerm):
    """A conditional autoregression: proper, intrinsic, or BYM2 (Riebler et al. 2016)."""

    function = "car"
    position = 2

    M: Expression
    gr: Expression
    type: Expression | None = None

    @property
    @override
    def inputs(self) -> Sequence[Expression]:
        return [self.gr]

    @override
    def inherited(self) -> None:
        return None

    @override
    def write(self, predictor: LinearPredictor) -> None:
        script, kind = predictor.script, self.type.value if isinstance(self.type, Text) else None
        if (self.type and kind not in _TYPES) or not isinstance(self.gr, Name | Call):
            raise GraphError('write car(W, gr=column, type="icar"), or "bym2" or "escar".')
        table, pairs = named_table(script.scope, self.M)
        parts = _further_parts(neighbours(table, pairs))
        column = predictor.reader.group(Atom((False, ""), "", self.gr))
        index, near = f"[{spell(column)}]", spell(table)
        scale = f"HalfNormal({scale_text(WIDTH * predictor.scale.step)})"
        for outcome in predictor.outcomes:
            name = f"{predictor.prefix}car({table}){f'_{outcome}' if outcome else ''}"
            sigma = script.parameter(Declaration(f"{name}_sigma", domain=POSITIVE), scale)
            prior, rho = f"ICAR({near}, {'scaled=true, ' * (kind == 'bym2')}hidden=true)", ""
            if kind not in ("icar", "esicar"):
                rho = script.parameter(Declaration(f"{name}_rho", domain=PROBABILITY), "Beta(1, 1)")
                prior = prior if kind == "bym2" else f"CAR({near}, {rho}, hidden=true)"
            field = script.draw(f"{name}_field", index, prior)
            smooth = f"{sigma} * sqrt({rho}) * {field}" if kind == "bym2" else f"{sigma} * {field}"
            if parts:
                apart = script.parameter(Declaration(f"{name}_part_sigma", domain=POSITIVE), scale)
                prior = f"Normal(0, {apart}, labels={label_list(parts)})"
                smooth += f" + by_part({script.draw(f'{name}_part', '', prior)}, {near}, {field})"
            if kind == "bym2":
                effects = script.draw(name, index, f"Normal({smooth}, {sigma} * sqrt(1 - {rho}))")
            else:
                effects = script.derive(name, smooth)
            predictor.add(outcome, [f"{effects}[{in_data(column)}]"])


def _further_parts(pairs: Sequence[tuple[str, str]]) -> list[str]:
    """The first region of each connected part but the largest, whose level is the intercept.

    Nothing joins one part to another, so the steps between neighbours say nothing of their levels.
    An island's one effect is its level already.
    """
    regions = sorted({label for pair in pairs for label in pair})
    if not regions:
        return []
    _, firsts, sizes = np.unique(
        graph_of(pairs, regions).components, return_index=True, return_counts=True
    )
    sizes[sizes.argmax()] = 0
    return [regions[first] for first in firsts[sizes > 1]]
