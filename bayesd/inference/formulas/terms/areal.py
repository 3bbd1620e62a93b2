"""`car(W, gr=area, type="bym2")`: effects of the regions of a map, alike among neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

from bayesd.inference.formulas.algebra import Atom
from bayesd.inference.formulas.covariates import in_data
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import WIDTH, scale_text
from bayesd.inference.formulas.script import Declaration
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression, Name, Text
from bayesd.inference.model.building.further_tables import named_table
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
        table = named_table(script.scope, self.M)[0]
        column = predictor.reader.group(Atom((False, ""), "", self.gr))
        index, neighbours = f"[{spell(column)}]", spell(table)
        for outcome in predictor.outcomes:
            name = f"{predictor.prefix}car({table}){f'_{outcome}' if outcome else ''}"
            sigma = script.parameter(
                Declaration(f"{name}_sigma", domain=POSITIVE),
                f"HalfNormal({scale_text(WIDTH * predictor.scale.step)})",
            )
            prior, rho = f"ICAR({neighbours}, {'scaled=true, ' * (kind == 'bym2')}hidden=true)", ""
            if kind not in ("icar", "esicar"):
                rho = script.parameter(Declaration(f"{name}_rho", domain=PROBABILITY), "Beta(1, 1)")
                prior = prior if kind == "bym2" else f"CAR({neighbours}, {rho}, hidden=true)"
            field = script.draw(f"{name}_field", index, prior)
            if kind == "bym2":
                around = f"Normal({sigma} * sqrt({rho}) * {field}, {sigma} * sqrt(1 - {rho}))"
                effects = script.draw(name, index, around)
            else:
                effects = script.derive(name, f"{sigma} * {field}")
            predictor.add(outcome, [f"{effects}[{in_data(column)}]"])
