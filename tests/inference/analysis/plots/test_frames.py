"""No axis cuts the band of a mean, which would make a toss-up look like a clear win."""

import numpy as np
import pytest
from matplotlib.collections import PolyCollection

from tests.inference.analysis.plots.test_numbers import panels_of
from tests.support.fitting import fit_of

AB = {"conversions": [200, 204], "visitors": [2000, 2000], "variant": ["A", "B"]}
rng = np.random.default_rng(3)
FEW = {
    "t": np.arange(12),
    "y": rng.normal(size=12),
    "g": [*"aaaaabbbbbbc"],
    "h": [*"uvw"] * 4,
    "life": np.r_[rng.lognormal(size=11), 300],
    "c": [0, 1, 1] * 4,
}
# Only in the regression plot, and only bands of new observations, are so faint.
FAINT = 0.15


@pytest.mark.parametrize(
    ("formula", "family", "data", "kinds"),
    [
        ("conversions | trials(visitors) ~ variant", "binomial", AB, "regression"),
        ("conversions ~ variant", "poisson", AB, "regression"),
        ("life | cens(c) ~ g", "lognormal", FEW, "regression survival"),
        ("h ~ y", "categorical", FEW, "regression"),
        ("y ~ s(t, k=4)", "gaussian", FEW, "regression smooths"),
        ("y ~ season(t, period=4, k=1)", "gaussian", FEW, "forecast components"),
    ],
)
def test_every_band_of_a_mean_is_whole(formula, family, data, kinds):
    fit = fit_of({"formula": formula, "family": family}, data, draws=250)
    for kind in kinds.split():
        bands = [
            (panel.get_ylim(), np.concatenate([path.vertices[:, 1] for path in band.get_paths()]))
            for panel in panels_of(fit, kind, prob=0.99)
            for band in panel.collections
            if isinstance(band, PolyCollection) and band.get_alpha() > FAINT
        ]
        assert bands
        for (low, high), heights in bands:
            assert low <= heights.min() < heights.max() <= high
