"""`gp(x)` and `gp(x, z)`: a Gaussian process."""

from dataclasses import dataclass
from typing import override

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import scale_text
from bayesd.inference.formulas.script import Declaration
from bayesd.inference.formulas.terms.copies import Copies
from bayesd.inference.formulas.terms.curved import CurvedTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building.calls.processes import diameter
from bayesd.inference.model.distributions.domains import POSITIVE
from bayesd.inference.numerics.gaps import occupied_share

# The prior's share beyond each of the data's least and greatest distance, and the widest ratio.
_TAIL, _WIDEST = 0.01, 100
_MOST_LOPSIDED = 100


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(CurvedTerm):
    """A stationary, isotropic process with an sd and a length scale, as a sum of waves."""

    function = "gp"

    cov: Expression | None = None
    k: Expression | None = None
    c: Expression | None = None
    scale: Expression | None = None
    iso: Expression | None = None
    gr: Expression | None = None
    """In brms it only saves time."""

    @override
    def write_copies(self, predictor: LinearPredictor, copies: Copies, unit: float) -> None:
        script, reader = predictor.script, predictor.reader
        if self.iso and self.columns[1:] and not reader.cells(self.iso).all():
            raise GraphError("gp has one length scale. For columns in other units, write t2(x, z).")
        call = self.call(predictor, "waves", "k", "c", "scale")
        points = script.scope.cells(self.basis(predictor, call).operands[0])
        if (spans := np.ptp(points, axis=0)).max() > _MOST_LOPSIDED * spans.min():
            scaled = ", ".join(f"scale({reader.source.quote(own)})" for own in self.columns)
            raise GraphError(
                f"one column spans {spans.max() / spans.min():,.0f} times the other, so with one "
                f"length scale the process could not follow both. Write gp({scaled}), or t2()."
            )
        lengths = _length_prior(points / script.scope.frozen[call]["unit"])
        kernel = f", cov={reader.source.quote(self.cov)}" if self.cov else ""
        for outcome in predictor.outcomes:
            name = self.name(predictor, copies, outcome)
            sigma, length = (
                script.parameter(
                    Declaration(f"{name}_{own}", copies.declared, domain=POSITIVE), prior
                )
                for own, prior in (
                    ("sigma", f"HalfStudentT(3, {scale_text(unit)})"),
                    ("length", lengths),
                )
            )
            sds = f"spectrum({call}, {length}, sigma={sigma}{kernel})"
            weights = script.draw(
                f"{name}_waves", copies.declared, f"Normal(0, {sds}, hidden=true)"
            )
            predictor.add(outcome, [f"{call} @ {weights}{copies.by_row}", *copies.factors])


def _length_prior(points: Array) -> str:
    """As in brms: an inverse gamma that keeps between the least and the greatest distance.

    A few far rows do not raise its lower end.
    """
    from scipy.spatial import KDTree  # Few models need it.

    distinct, most = np.unique(points, axis=0), diameter(points)
    least = KDTree(distinct).query(distinct[:10_000], 2)[0][:, 1].min()
    shapes = np.geomspace(0.1, 200, 600)
    lows, highs = (special.gammaincinv(shapes, share) for share in (_TAIL, 1 - _TAIL))
    shape = np.interp(
        -np.log(min(most / least, _WIDEST / occupied_share(points))), -np.log(highs / lows), shapes
    )
    return (
        f"InverseGamma({scale_text(shape)}, {scale_text(most * special.gammaincinv(shape, _TAIL))})"
    )
