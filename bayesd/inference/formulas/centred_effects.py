"""Correlated group effects whose default priors hold where the data lie, and not at zero.

Far from zero, a spread of slopes needs intercepts that are almost perfectly correlated with them.
A uniform prior on that correlation would all but rule such a spread out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import override

from bayesd.inference.formulas.coding import CoefficientBlock
from bayesd.inference.formulas.group_effects import EffectSet
from bayesd.inference.tables.names import spell

AT_MEAN = "_at_mean"
# In sds of the predictor.
_FAR = 3


def centres(blocks: Sequence[CoefficientBlock]) -> list[float]:
    """Returns each block's mean if it is one plain slope that is far from zero, and otherwise 0.

    All are 0 unless the first block is an intercept, and each is one column.
    """
    found = [0.0] * len(blocks)
    if blocks[0].covariates or any(block.shape or block.categories for block in blocks):
        return found
    for place, block in enumerate(blocks):
        own = block.numerics[0] if len(block.numerics) == 1 else None
        if own and 0 < _FAR * (spread := own.cells.std()) < abs(own.mean):
            # To the spread's first figure, so that the statements are easy to read.
            found[place] = round(float(own.mean), -math.floor(math.log10(spread)))
    return found


@dataclass
class CentredEffectSet(EffectSet):
    """Its first effect is the level at the `centres`. What holds at zero is derived from that."""

    centres: Sequence[float] = field(kw_only=True)

    @property
    @override
    def _correlation_name(self) -> str:
        return super()._correlation_name + AT_MEAN

    @override
    def write(self) -> None:
        matrix, script = spell(self._correlation_name), self.script
        super().write()
        level, *slopes = self.effects
        name, shifts = (
            level.name.removesuffix(AT_MEAN),
            list(zip(self.centres[1:], slopes, strict=True)),
        )
        moved = "".join(f" - {centre!r} * {spell(own.name)}" for centre, own in shifts if centre)
        script.derive(name, spell(level.name) + moved)
        loads = f"[{', '.join([level.sigma, *(f'{-c!r} * {own.sigma}' for c, own in shifts)])}]"
        sigma = script.derive(f"{name}_sigma", f"sqrt({loads} @ {matrix} @ {loads})")
        size = len(self.effects)
        rows = [[int(row == column) for column in range(size)] for row in range(1, size)]
        turn = f"[{loads} / {sigma}, {', '.join(map(str, rows))}]"
        # The matrix at the mean lends it its labels.
        turned = f"0 * {matrix} + {turn} @ {matrix} @ transpose({turn})"
        script.derive(
            script.free_name(f"{self._stem}_corr"), f"where(diag({[1] * size}), 1, {turned})"
        )
