"""Closes the wide gaps between clusters of points, which a process of short range cannot span."""

import numpy as np

from bayesd.inference.arrays import Array

# A gap counts as no wider than this many times what nine in ten stay below.
_WIDEST = 20
# Points that take up more of their range than this are not thought of as clusters.
_SPARSE = 0.25


def occupied_share(x: Array) -> float:
    """Returns the share of their range that points (rows, dimension) take up; 1 unless small."""
    gaps = [np.diff(np.unique(own)) for own in x.T]
    widths = [own.clip(max=_WIDEST * np.quantile(own, 0.9)).sum() for own in gaps]
    share = float(np.linalg.norm(widths) / np.linalg.norm(np.ptp(x, axis=0)))
    return share if share < _SPARSE else 1


def stretches(values: Array, margin: float) -> Array:
    """Returns the intervals that lie within `margin` of a value, as (count, 2)."""
    values = np.unique(values)
    cuts = np.flatnonzero(np.diff(values) > 2 * margin)
    return np.asarray(np.c_[values[np.r_[0, cuts + 1]] - margin, values[np.r_[cuts, -1]] + margin])


def closed(values: Array, kept: Array) -> Array:
    """Returns the values' places once the `kept` intervals are laid end to end, around zero."""
    ends = np.r_[0, np.cumsum(np.diff(kept))]
    return np.asarray(np.interp(values, kept.ravel(), ends.repeat(2)[1:-1]) - ends[-1] / 2)
