"""Censored values are only bounds. Taken at face value, they make a right model look wrong."""

import numpy as np

from inference.analysis.plots.canvas import BLUE, INK, Sheet
from inference.analysis.plots.curves import padded
from inference.arrays import Array
from inference.fit import Fit
from inference.model import algebra
from inference.model.compaction import fused
from inference.model.evaluator import Program, Rows, from_data
from inference.model.laws import Censored
from inference.model.model import Observation

COMPLETED = "Each censored value is drawn from the fit, given its bound."
# Censored cells times draws that are spent on finding values beyond the bounds.
_ENTRIES = 2**22
_DRAWS = (30, 1000)
_STEPS = 400


def sides(fit: Fit, observation: Observation) -> Array:
    """For each cell: 1 if its value is at least the one recorded, -1 if at most, and else 0."""
    law, shape = observation.law, (observation.rows, *observation.value.shape)
    if not isinstance(law, Censored):
        return np.zeros(shape, dtype=int)
    right, left = (
        np.broadcast_to(from_data(algebra.broadcast(flag, shape[1:]), fit.model.table), shape)
        for flag in (law.right, law.left)
    )
    return np.where(right, 1, np.where(left, -1, 0))


def completed(fit: Fit, observation: Observation, rng: np.random.Generator) -> Array:
    """The observed values, each censored one drawn from the fit given its bound.

    One stays at its bound if no draw passes it.
    """
    table, side = fit.model.table, sides(fit, observation)
    values = from_data(observation.value, table).astype(float)
    if len(at := np.unique(np.nonzero(side)[0])):
        draws = fit.posterior.spread(int(np.clip(_ENTRIES // side[at].size, *_DRAWS)))
        program = Program(fused([observation.draw()]), table, Rows(table, at))
        for block, [simulated] in program.blocks(draws, rng):
            bound, toward = values[at[block]], side[at[block]]
            beyond = (toward[:, None] != 0) & (toward[:, None] * (simulated - bound[:, None]) >= 0)
            chosen = np.take_along_axis(simulated, beyond.argmax(axis=1, keepdims=True), 1)[:, 0]
            values[at[block]] = np.where(beyond.any(axis=1), chosen, bound)
    return values


def survival(title: str, observed: Array, side: Array, copies: Array, *, whole: bool) -> Sheet:
    """Kaplan and Meier's estimate over the copies' own curves, for censoring on one side."""
    from scipy import stats

    sign = side[side != 0][0]  # Censoring on the left is the same, seen in a mirror.
    # A count of at least k is one of more than k - 1.
    lasted = sign * observed - (whole & (side != 0))
    estimate = stats.ecdf(stats.CensoredData.right_censored(lasted, side != 0)).sf
    start = padded((lasted.min(), lasted.max()), 0.02)[0]
    grid = np.linspace(start, lasted.max(), _STEPS)
    shares = [1 - np.searchsorted(np.sort(sign * c), grid, "right") / len(c) for c in copies]
    sheet = Sheet.grid(title, height=3.5)
    [panel] = sheet.panels
    lines = panel.step(sign * grid, np.transpose(shares), BLUE, where="post", alpha=0.25, lw=0.8)
    [own] = panel.step(sign * grid, estimate.evaluate(grid), INK, where="post", linewidth=2)
    sheet.legend = {"observed (Kaplan-Meier)": own, f"{len(copies)} simulated data sets": lines[0]}
    sheet.notes = [
        "If the model describes the data, the dark line looks like one of the others. It allows "
        "for censoring, and is less sure where few rows are left."
    ]
    panel.set(ylabel=f"share {'above' if sign > 0 else 'below'} this value", ylim=(0, 1.02))
    return sheet
