"""The shape of a set of draws, as a line or as bars."""

import math
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference.analysis.plots.canvas import array_stats
from bayesd.inference.arrays import Array

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

type Span = tuple[float, float]
# Fewer values than this have no shape of their own.
FEWEST_CELLS = 15
_FEWEST_FOR_KDE = 20


def finite(values: Array) -> Array:
    """Returns the finite values, as a vector."""
    return values[np.isfinite(values)]


def is_whole(values: Array) -> bool:
    """Returns whether all finite values are whole numbers, and small enough to tell so."""
    values = finite(values)
    return bool((values == np.round(values)).all() and (np.abs(values) < 2**52).all())


def span_of(values: Array, tail: float = 0.01) -> Span:
    """Returns the range, less values so far out that they would squeeze the rest into a line."""
    if not len(values := finite(values)):
        return 0, 1
    low, high = np.quantile(values, [tail, 1 - tail])
    reach = (high - low) / 2 or np.inf
    return float(max(values.min(), low - reach)), float(min(values.max(), high + reach))


def union(*spans: Span) -> Span:
    """Returns the smallest span that holds all of these."""
    return min(low for low, _ in spans), max(high for _, high in spans)


def padded(span: Span, share: float = 0.05) -> Span:
    """Returns the span widened by that share at each end, or by a little if it has no width."""
    low, high = span
    room = share * (high - low) if _is_wide(span) else 0.1 * abs(low) or 0.5
    return low - room, high + room


def _is_wide(span: Span) -> bool:
    """Whether there is more between the ends than rounding error."""
    return span[1] - span[0] > 1e-11 * max(map(abs, span))


def suits_logarithms(values: Array) -> bool:
    """Returns whether the values are positive, and most would lie at one end of an even axis."""
    return bool(values.min() > 0 and values.max() > 25 * np.median(values))


def logarithmic(panel: "Axes") -> None:
    """Makes the vertical axis logarithmic, with labels that need no mathematical text."""
    panel.set_yscale("log")
    panel.yaxis.set_major_formatter("{x:g}")
    panel.yaxis.set_minor_formatter("")


def bin_edges(span: Span, count: int, *, whole: bool) -> Array:
    """Returns the edges of about `count` bins. `whole` bins each hold equally many integers."""
    low, high = span
    if not whole:
        return np.linspace(*(span if _is_wide(span) else padded(span)), count + 1)
    low, high = math.floor(low), math.ceil(high)
    step = math.ceil((high - low + 1) / count)
    return np.arange(low, high + step + 1, step) - 0.5


def density_line(values: Array) -> tuple[Array, Array] | None:
    """Returns a grid and ArviZ's kernel density on it; None if the values are too few or alike."""
    low, high = span_of(values)
    inside = values[(values >= low) & (values <= high)]
    if (
        not _is_wide((low, high))
        or len(np.unique(inside[:: len(inside) // 1000 + 1])) < _FEWEST_FOR_KDE
    ):
        return None
    # On a unit range, since the search for a bandwidth has absolute tolerances.
    grid, heights, _ = array_stats().kde((inside - low) / (high - low), grid_len=256)
    return low + grid * (high - low), heights / (high - low) * len(inside) / len(values)


def marginal(
    panel: "Axes", values: Array, colour: str, style: str | None = None, *, filled: bool = True
) -> "Artist":
    """Draws a density, or bars for whole numbers and for too few values, and returns it."""
    if not _is_wide(span := span_of(values)):
        upright = panel.get_xaxis_transform()
        return panel.plot([span[0]] * 2, [0, 0.75], color=colour, lw=2, transform=upright)[0]
    whole = is_whole(values)
    line = None if whole or style == "hist" else density_line(values)
    if line:
        if filled:
            panel.fill_between(*line, color=colour, alpha=0.15, linewidth=0)
        return panel.plot(*line, color=colour, linewidth=1.5 if filled else 1)[0]
    count = 60 if whole else int(np.clip(math.sqrt(len(values)), 5, 80))
    edges = bin_edges(span, count, whole=whole)
    heights = np.histogram(finite(values), edges)[0] / len(values) / np.diff(edges)
    if whole:
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    return panel.stairs(heights, edges, color=colour, fill=filled, alpha=0.45 if filled else 1)


def without_heights(panel: "Axes") -> None:
    """Hides the vertical axis, as a density's height means little and its axis takes room."""
    panel.set_yticks([])
    panel.spines["left"].set_visible(False)


def binned_means(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Returns the means of x and y in bins of about equally many rows, and the latter's errors."""
    count = int(np.clip(math.sqrt(len(x)) / 2, 1, 30))
    edges = np.unique(x)
    if len(edges) > count:
        edges = np.unique(np.quantile(x, np.arange(count) / count, method="lower"))
    bins = np.searchsorted(edges, x, "right") - 1
    sizes = np.bincount(bins)
    centres, means = np.bincount(bins, x) / sizes, np.bincount(bins, y) / sizes
    return centres, means, np.sqrt(np.bincount(bins, (y - means[bins]) ** 2) / (sizes - 1) / sizes)
