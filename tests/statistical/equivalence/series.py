"""Studies in time, other ways to state them, and comparable numbers from their routes."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import signal

from bayesd.inference import engine
from bayesd.inference.analysis.context import table_of
from bayesd.inference.analysis.plots.canvas import drawing
from bayesd.inference.analysis.plots.catalogue import sheet_of
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.run import Unwatched
from bayesd.schemas.plots import PlotRequest
from bayesd.schemas.prediction import UpdateRequest
from tests.statistical.equivalence.figures import INTERVAL, Figure, Fitted
from tests.statistical.equivalence.fitting import LIMITS, rows_of
from tests.support.fitting import fit_of, plain

STEPS, LABELS, HORIZON = 40, ("a", "b", "c"), 3
# They are given, as default ones follow the rows that were there at the first fit.
PRIORS = {"Intercept": "Normal(0, 5)", "x": "Normal(0, 2)", "sigma": "HalfNormal(2)"}
GROUPS = {"1|g_sigma": "LogNormal(0, 0.3)"}
SEASON, WALK = "season(t, period=7, k=1)", {"rw(t)_sigma": "LogNormal(-1.5, 0.3)"}
MODELS = {
    "errors": (f"ar(t, gr=g) + {SEASON}", {SEASON: "Normal(0, 1)"}),
    "lag": ("lag(y) + (1|g)", {"lag(y)": "Normal(0, 0.5)", **GROUPS}),
    "shared walk": ("rw(t, gr=false) + (1|g)", WALK | GROUPS),
    "stock": ("adstock(s)", {"adstock(s)": "Normal(0, 1)"}),
}


@dataclass(frozen=True)
class Study:
    model: str
    data: dict
    labels: tuple = LABELS
    """What the series are called."""
    later: dict = field(default_factory=dict)
    """Rows that come by an update."""

    @classmethod
    def of(cls, model):
        rng, shape = np.random.default_rng(0), (len(LABELS), STEPS)
        x, s = rng.normal(size=shape), rng.gamma(1, 1, shape)
        y = signal.lfilter([1], [1, -0.6], rng.normal(s / 2, 0.5)) + x + np.c_[[0, 1, -1]]
        t, g = np.meshgrid(np.arange(STEPS), LABELS)
        return cls(model, dict(zip("tgxsy", map(np.ravel, (t, g, x, s, y)), strict=True)))

    def fitted(self, seed):
        terms, priors = MODELS[self.model]
        model = {"formula": f"y ~ x + {terms}", "priors": PRIORS | priors}
        fit = fit_of(model, self.data, fields={"time": "t", "series": "g"}, seed=seed, draws=400)
        if self.later:
            request = UpdateRequest(data=plain(self.later))
            task, _ = updated(FitView(fit), request, table_of(request, LIMITS), LIMITS)
            fit = engine.fit(task, Unwatched())
        return Fitted(self, fit, seed)


def shuffled(study):
    order = np.random.default_rng(1).permutation(len(study.data["t"]))
    return replace(study, data=rows_of(study.data, order))


def dated(study):
    """Over a leap day."""
    dates = np.datetime64("2024-02-10") + study.data["t"]
    return replace(study, data=study.data | {"t": dates.astype(str)})


def relabelled(study):
    """In another order."""
    labels = ("z", "k", "m")
    names = np.array(labels)[np.searchsorted(LABELS, study.data["g"])]
    return replace(study, data=study.data | {"g": names}, labels=labels)


def by_update(study):
    is_early = study.data["t"] < STEPS - 8
    return replace(study, data=rows_of(study.data, is_early), later=rows_of(study.data, ~is_early))


TWINS = {twin.__name__: twin for twin in (shuffled, dated, relabelled, by_update)}


def _lines(fitted, kind, **options):
    """The ends and the middle of each mean line, with the band that is drawn under it."""
    request = PlotRequest(kind=kind, series=[fitted.case.labels[1]], **options, **INTERVAL)
    with drawing():
        sheet = sheet_of(PlotContext(FitView(fitted.fit), request))
    for number, panel in enumerate(sheet.panels):
        lines = [line for line in panel.lines if line.get_zorder() == 3]
        bands = panel.collections[:: len(panel.collections) // len(lines)]
        for k, (line, band) in enumerate(zip(lines, bands, strict=True)):
            (x, y), corners = line.get_data(), band.get_paths()[0].vertices
            yield f"{kind}/{number}/{k}/points", Figure(len(x))
            for point in (0, len(x) // 2, len(x) - 1):
                spread = np.ptp(corners[corners[:, 0] == x[point], 1]) / 2
                yield f"{kind}/{number}/{k}/{point}", fitted.estimate(y[point], spread)


def figures(fitted):
    labels, future = fitted.case.labels, {"x": 1, "s": 2}
    for name, estimate in fitted.ask("summary", **INTERVAL)["parameters"].items():
        if "|g[" not in name:
            yield from fitted.band(name, estimate)
    reply = fitted.ask("predict", horizon=HORIZON, data=future, aggregate={}, **INTERVAL)
    for k, (label, row) in enumerate(
        zip(reply["rows"]["g"], reply["predictions"]["y"], strict=True)
    ):
        yield from fitted.band(f"forecast/{labels.index(label)}/{k % HORIZON}", row["predictive"])
    yield from fitted.band("total", reply["aggregate"]["y"][0]["predictive"])
    [contrast] = fitted.ask("effects", variable="x", values=[0, 1], **INTERVAL)["contrasts"]
    yield from fitted.band("effect", contrast)
    loo = fitted.ask("loo")
    yield "loo", fitted.score(loo["elpd"], loo["p"])
    tested = fitted.ask("backtest", horizon=HORIZON, k=1)
    yield "backtest/rows", Figure(tested["rows"])
    # Each forecast's median is off by about its own sd over the root of the draws.
    yield "backtest/crps", fitted.estimate(tested["crps"], 2 * tested["crps"])
    given = [
        f"{name}:{value}" for name, value in future.items() if name in fitted.fit.model.columns
    ]
    yield from _lines(fitted, "forecast", horizon=HORIZON, future=given)
    yield from _lines(fitted, "components")
