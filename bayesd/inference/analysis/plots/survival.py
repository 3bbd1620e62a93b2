"""The predictive check of a response that is censored on one side: survival curves."""

import numpy as np

from bayesd.inference.analysis.plots.canvas import BLUE, INK, Sheet
from bayesd.inference.analysis.plots.curves import padded
from bayesd.inference.arrays import Array

COMPLETED = "Each censored value is drawn from the fit, given its bound."
_STEPS = 400


def survival(title: str, observed: Array, side: Array, copies: Array, *, whole: bool) -> Sheet:
    """Draws the Kaplan-Meier estimate over the copies' own curves, for censoring on one side."""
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
