"""`s(x)`, `s(x, z)` and `t2(x, z)`: penalised smooths, with mgcv's defaults."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import ClassVar, override

import numpy as np

from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import normal_text, scale_text
from bayesd.inference.formulas.script import Declaration, subscript
from bayesd.inference.formulas.terms.copies import Copies
from bayesd.inference.formulas.terms.curved import CurvedTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression, Text
from bayesd.inference.model.distributions.domains import POSITIVE

_INSTEAD = {"re": "(1|group)", "fs": "s(x) + (1 + ns(x, df=4) || group)", "gp": "gp(x)"}


@dataclass(frozen=True, kw_only=True)
class Smooth(CurvedTerm):
    """A trend that is not penalised, and normal coefficients whose sd sets how much it bends."""

    function = "s"
    options: ClassVar[dict[str, str]] = {}

    k: Expression | None = None
    bs: Expression | None = None
    knots: Expression | None = None

    @override
    def write_copies(self, predictor: LinearPredictor, copies: Copies, unit: float) -> None:
        if isinstance(self.bs, Text) and self.bs.value in _INSTEAD:
            raise GraphError(f'for bs="{self.bs.value}", write {_INSTEAD[self.bs.value]}.')
        script = predictor.script
        # A coefficient that varies with x has a level of its own, as no intercept stands in for it.
        options = self.options | ({"center": "false"} if copies.number else {})
        call = self.call(predictor, "smooth", "k", "bs", "knots", **options)
        self.basis(predictor, call)
        # Its size is written out, so that further rows keep it.
        learnt = script.scope.frozen[call]
        sizes = learnt["k"] if learnt["k"][1:] else learnt["k"][0]
        call = self.call(predictor, "smooth", "bs", "knots", k=sizes, **options)
        learnt = script.scope.frozen.setdefault(call, learnt)
        free, *blocks = pairwise(accumulate(learnt["widths"], initial=0))
        for outcome in predictor.outcomes:
            name, parts = self.name(predictor, copies, outcome), []
            if free[1]:
                declaration = Declaration(f"{name}_linear", copies.declared, (free[1],))
                parts.append((free, script.parameter(declaration, normal_text(0, np.array(unit)))))
            scales = unit / np.array(learnt["sizes"][1:])
            shape = (len(blocks),) if blocks[1:] else ()
            sigma = script.parameter(
                Declaration(f"{name}_sigma", copies.declared, shape, domain=POSITIVE),
                f"HalfStudentT(3, {scale_text(scales.reshape(shape))})",
            )
            for number, (start, stop) in enumerate(blocks):
                own = subscript([*[":"] * bool(copies.declared), str(number)]) if shape else ""
                prior = f"Normal(0, {sigma}{own}, shape={stop - start}, hidden=true)"
                bends = script.draw(
                    f"{name}_bends{number if shape else ''}", copies.declared, prior
                )
                parts.append(((start, stop), bends))
            for (start, stop), coefficients in parts:
                product = f"{call}[:, {start}:{stop}] @ {coefficients}{copies.by_row}"
                predictor.add(outcome, [product, *copies.factors])


@dataclass(frozen=True, kw_only=True)
class TensorSmooth(Smooth):
    """A smooth of columns in different units, with an sd for each way in which it can bend."""

    function = "t2"
    options: ClassVar[dict[str, str]] = {"tensor": "true"}
