"""The common effects of a formula as a matrix, on a sample of rows, for pilot fits."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from inference.arrays import Array
from inference.formulas import pilot
from inference.formulas.coding import Effect
from inference.formulas.links import Units
from inference.formulas.priors import prior_sd
from inference.formulas.variables import Variable, VariableReader

# These keep a pilot to a few milliseconds. An effect that would pass the first is left out.
_MOST_COLUMNS = 100
_MOST_CELLS = 50_000


class Design:
    def __init__(self, effects: Sequence[Effect], reader: VariableReader, offset: Array) -> None:
        self._effects, self._reader, self._offset = effects, reader, offset[reader.sampled]

    def least_sds(
        self, targets: Sequence[pilot.Target], units: Units
    ) -> dict[frozenset[Variable], Array]:
        """For each effect, by its members: a prior sd that leaves it to the data."""
        if not targets or not self._blocks:
            return {}
        defaults = {effect: prior_sd(effect, self._effects, units.step) for effect in self._blocks}
        sds = [np.resize(defaults[e], block.shape[1]) for e, block in self._blocks.items()]
        design = np.hstack([*self._blocks.values()])
        rows = slice(_MOST_CELLS // design.shape[1])
        start = self._offset + units.centre
        found = [
            pilot.least_sds(
                target.at(self._reader.sampled[rows]), design[rows], start[rows], np.hstack(sds)
            )
            for target in targets
        ]
        parts = np.split(np.max(found, axis=0), np.cumsum([len(each) for each in sds])[:-1])
        return {
            effect.members: part.reshape(-1, *effect.shape).max(axis=0)
            for effect, part in zip(self._blocks, parts, strict=True)
        }

    def residuals(self, values: Array) -> Array:
        """By least squares. They are NaN outside the sample, and if too few rows are spare."""
        residuals = np.full(len(values), np.nan)
        sample = values[self._reader.sampled] - self._offset
        design = np.hstack([np.ones((len(sample), 1)), *self._blocks.values()])
        design = np.nan_to_num(design / np.linalg.norm(design, axis=0), posinf=0, neginf=0)
        usable = np.isfinite(sample)
        coefficients, _, rank, _ = np.linalg.lstsq(design[usable], sample[usable])
        if usable.sum() > rank + 1:
            residuals[self._reader.sampled] = sample - design @ coefficients
        return residuals

    @cached_property
    def _blocks(self) -> dict[Effect, Array]:
        blocks, room = {}, _MOST_COLUMNS
        for effect in sorted(self._effects, key=lambda each: len(each.categories)):
            if (block := self._block(effect, room)) is not None:
                blocks[effect] = block
                room -= block.shape[1]
        return blocks

    def _block(self, effect: Effect, room: int) -> Array | None:
        """Its columns, by level and then by the columns of its bases."""
        pairs = zip(effect.categories, effect.references, strict=True)
        factors = [self._reader.indicators(*pair, most=room) for pair in pairs]
        block = np.ones((len(self._offset), 1))
        for factor in [*factors, *(numeric.sample for numeric in effect.numerics)]:
            if factor is None or block.shape[1] * factor.shape[1] > room:
                return None
            block = (block[:, :, None] * factor[:, None, :]).reshape(len(block), -1)
        return block
