"""Comparable numbers from what is drawn and printed: the plots and the report."""

import html
import re
from unittest.mock import patch

import numpy as np

from bayesd.inference.analysis.plots import report as reporting
from bayesd.inference.analysis.plots.canvas import drawing
from bayesd.inference.analysis.plots.catalogue import sheet_of
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.errors import InputError
from bayesd.schemas.plots import PlotRequest
from tests.statistical.equivalence.figures import INTERVAL, Figure, extractor, name_of_se, statistic

_DRAWS_OF_A_CURVE = 300
_REPLICATES = 200


def _forest(fitted, sheet):
    for panel in sheet.panels:
        names = [label.get_text() for label in panel.get_yticklabels()]
        ends, means = panel.collections[0].get_segments(), panel.lines[0].get_xdata()
        for name, ((lower, _), (upper, _)), mean in zip(names, ends, means, strict=True):
            key, figure = fitted.parameter(name, mean, (upper - lower) / 2)
            yield f"{key}?", figure  # A long name is cut short.


def _shrinkage(fitted, sheet):
    for number, panel in enumerate(sheet.panels):
        labels = [label.get_text().rsplit(" (n=", 1)[0] for label in panel.get_yticklabels()]
        for label, raw in zip(labels, panel.lines[0].get_xdata(), strict=True):
            if np.isfinite(raw):
                yield f"{number}/{label}/raw", Figure(raw).in_units(fitted.case.y_unit)


def _points(fitted, cloud):
    """Rows with shares are resampled for a picture, and a 0 or 1 is jittered."""
    case, y = fitted.case, cloud.get_ydata()
    is_random = case.weights in ("share", "survey") or case.family == "bernoulli"
    yield "data/count", Figure(len(y), is_random * np.sqrt(len(y)))
    yield "data/mean", Figure(y.mean(), is_random * y.std() / np.sqrt(len(y))).in_units(case.y_unit)


def _regression(fitted, sheet):
    case = fitted.case
    for number, (title, shown) in enumerate(sheet.legend.items()):
        if title == "data":
            yield from _points(fitted, shown)
        elif isinstance(shown, tuple):
            band, line = shown
            x, y = line.get_data()
            corners = band.get_paths()[0].vertices
            for point in (0, len(x) // 2, len(x) - 1):
                spread = np.ptp(corners[corners[:, 0] == x[point], 1]) / 2
                mean = fitted.estimate(y[point], spread, _DRAWS_OF_A_CURVE)
                name = f"{'mean' if title.startswith('mean') else number}/{point}"
                yield f"{name}/x", Figure(x[point]).in_units(case.x_unit, case.x_origin)
                yield f"{name}/y", mean.in_units(case.y_unit)


def _residuals(fitted, sheet):
    y = sheet.legend["row"].get_ydata() / fitted.case.y_unit
    is_random = fitted.case.weights in ("share", "survey") or fitted.case.is_censored
    yield "count", Figure(len(y))
    yield "mean", fitted.estimate(y.mean(), y.std() / np.sqrt(len(y)), 1 if is_random else 300)


READERS = {
    "forest": (_forest, INTERVAL),
    "shrinkage": (_shrinkage, {}),
    "regression": (_regression, {"x": "x", **INTERVAL}),
    "residuals": (_residuals, {}),
}
"""By kind of plot: what reads its sheet, and its options."""
_OF_DRAWS = "It shows the stored draws and reads no rows."
UNREAD = {
    **dict.fromkeys(("posterior", "pair", "prior_posterior", "density"), _OF_DRAWS),
    **dict.fromkeys(("trace", "rank", "autocorr", "energy"), "It shows the sampler's path."),
    **dict.fromkeys(("forecast", "components"), "The models have no time; `series` reads it."),
    "ppc": "It draws the replicates whose statistics the report prints.",
    "loo_pit": "It draws the ranks that give the coverage of the ppc route.",
    "smooths": "The generated models have none; the tests of smooths read it.",
    "survival": "The tests of survival curves hold it to the route, with weights.",
    "pareto_k": "It draws the loo route's own list.",
}
"""For a kind of plot that has no reader, the reason."""


@extractor(costly=True)
def plots(fitted):
    for kind, (read, options) in READERS.items():
        with drawing():
            try:
                sheet = sheet_of(
                    PlotContext(FitView(fitted.fit), PlotRequest(kind=kind, **options))
                )
            except InputError:
                yield f"{kind}/suits", Figure(False)
            else:
                yield from ((f"{kind}/{name}", own) for name, own in read(fitted, sheet))


def _number(text):
    return float(text.replace(",", ""))


def _rounded(figure, text, factor=1):
    """With the error of rounding to the digits of `text`."""
    digits, _, exponent = text.partition("e")
    step = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2])) / factor
    return figure._replace(error=np.hypot(figure.error, step / 3))


@extractor(costly=True)
def report(fitted):
    """Its pictures are the plots, which take most of its time, so they are not drawn again."""
    with patch.object(reporting._Author, "pictures", return_value=[]):
        page, case = fitted.answer("report", **INTERVAL).content.decode(), fitted.case
    counts = re.search(r"Observed rows: ([\d,]*\d)(?:, which stand for ([\d,]+))?", page)
    yield "cases", Figure(_number(counts[2] or counts[1]))
    rows = re.findall(r'<th scope="row">(.*)</tr>', page)
    for name, *cells in (html.unescape(row).split("<td>") for row in rows):
        if len(cells) == 6 and "n/a" not in cells:
            spread = (_number(cells[3]) - _number(cells[2])) / 2
            key, figure = fitted.parameter(name, _number(cells[0]), spread)
            if _number(cells[1]) < spread:
                yield f"{key}?", _rounded(figure, cells[0], case.unit_of(name)[0])
        elif len(cells) == 3 and name == "mean" and case.weights not in ("share", "survey"):
            lower, upper = map(_number, cells[1].split(" to "))
            own = {"observed": _number(cells[0]), "p_value": _number(cells[2][:-1]) / 100}
            own |= {"mean": (lower + upper) / 2, "lower": lower, "upper": upper}
            for key, figure in statistic(fitted, name, own, _REPLICATES / 4):
                printed = figure if key.endswith("/p") else _rounded(figure, cells[0], case.y_unit)
                yield f"checks/{key}", printed
    found = re.search(r"elpd of (\S+) \(standard error (\S+)\), with (\S+) effective", page)
    elpd, se, p = map(_number, found.groups())
    figures = {"elpd": elpd - case.log_jacobians.sum(), name_of_se(case): se, "p": p}
    for name, value in figures.items():
        yield f"loo/{name}", _rounded(fitted.score(value, p), found[1])
