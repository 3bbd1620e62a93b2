"""Plots of how the model does in each row: its calibration, residuals and influence."""

from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference.analysis import criteria
from bayesd.inference.analysis.calibration import calibration
from bayesd.inference.analysis.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    RED,
    Sheet,
    arviz,
    cloud,
    short,
)
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.curves import FEWEST_CELLS, bin_edges, binned_means, finite
from bayesd.inference.analysis.plots.predictors import PredictorAxis
from bayesd.inference.analysis.plots.replication import sample_note, sampled_rows
from bayesd.inference.analysis.plots.survival import COMPLETED
from bayesd.inference.analysis.view.cases import or_all
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.arrays import Array
from bayesd.inference.model.time.errors import ErrorPart
from bayesd.inference.model.time.history import meanings
from bayesd.schemas.errors import InputError
from bayesd.schemas.results import Loo, LooQuery

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LARGEST_K = 3


@plot("Whether predictions of left-out rows are calibrated.", "response", "seed")
def loo_pit(context: PlotContext) -> Sheet:
    """Draws the ECDF of the LOO-PIT values less the uniform one, with a test of uniformity."""
    response = context.response
    context.view.require_draws()
    rng = context.rng()
    cells = calibration(context.view, response, 0, rng, sampled_rows(response, rng)).pit
    pit = finite(cells.ravel())
    if len(pit) < 5:
        raise InputError(f"Calibration needs at least 5 values; there are {len(pit)}.")
    collection = arviz().plot_ecdf_pit(
        arviz().from_dict({"pit": {"y": pit[None]}}),
        group="pit",
        backend="matplotlib",
        visuals={
            "title": False,
            "ecdf_lines": {"color": BLUE},
            "suspicious_points": {"color": RED, "rasterized": True},
        },
    )
    sheet = Sheet.of_arviz(f"Calibration of {short(response.name)} (LOO-PIT)", collection, 3.3)
    sheet.notes = [
        "A calibrated model stays near zero; red marks where it fails a test of that. Above zero "
        "and then below: predictions are too narrow. Below and then above: too wide. All on one "
        "side: biased.",
        *sample_note(cells.size, response),
        *context.other_responses(),
    ]
    for outcome in list(sheet.panels[0].texts):  # A line that fails the test would cross it.
        words = outcome.get_text().replace("(", " (")
        sheet.panels[0].set_title(f"test of uniformity: {words}", size=9)
        outcome.remove()
    sheet.panels[0].set(
        xlabel="share of the prediction below the observed value", ylabel="excess share of rows"
    )
    return sheet


@plot("What the model leaves unexplained.", "response", "x")
def residuals(context: PlotContext) -> Sheet:
    """Draws residuals against fitted values or `x`. Raises `InputError` if there is no mean."""
    view, response = context.view, context.response
    name, means = short(response.name), view.fitted_values(response)
    means = means[or_all(context.rows)]
    if response.is_nominal or not (kept := np.isfinite(means).ravel()).any():
        raise InputError(f"'{name}' has no mean in this model, so no residuals. See the ppc plot.")
    errors = response.residuals(
        response.imputed(view.posterior, context.rng(), context.rows), means
    )
    errors = errors.ravel()[kept]
    sheet = Sheet.grid(f"Residuals of {name}", 2, 2, width_ratios=(6, 1))
    (panel, side), sheet.gaps = sheet.panels, (0.1, 0)
    x = _abscissa(context, sheet, panel, means)
    sheet.legend["row"] = cloud(panel, x[kept], errors)
    if len(errors) >= 2 * FEWEST_CELLS:
        centres, averages, noise = binned_means(x[kept], errors)
        sheet.legend["local mean, with 2 standard errors"] = panel.errorbar(
            centres, averages, 2 * noise, fmt="o", color=BLUE, markersize=4
        )
    panel.axhline(0, color=INK, linewidth=0.8)
    panel.set_ylabel("observed minus expected")
    edges = bin_edges(
        (errors.min(), errors.max()), int(np.clip(len(errors) ** 0.5, 5, 60)), whole=False
    )
    side.stairs(np.histogram(errors, edges)[0], edges, orientation="horizontal", fill=True, fc=PALE)
    side.set_ylim(panel.get_ylim())
    side.set_axis_off()
    sheet.notes = ["A trend or a bend in the local means is something that the model misses."]
    if meanings(response.law.nodes, ErrorPart):
        sheet.notes.append("Each row is expected from those before it in its series.")
    sheet.notes += [COMPLETED] * response.is_censored
    sheet.notes += context.other_responses()
    return sheet


def _abscissa(context: PlotContext, sheet: Sheet, panel: "Axes", means: Array) -> Array:
    """For each cell: the column `x`, or its expected value or, if those are all alike, its row."""
    response, at = context.response, or_all(context.rows)
    if context.query.x:
        predictor = PredictorAxis.named(context.view, response, context.query.x)
        predictor.label(sheet, panel)
        return np.repeat(predictor.positions[at], response.value.size)
    if np.nanstd(means) > 1e-12 * np.nanmax(np.abs(means)):
        panel.set_xlabel(f"expected {short(response.name)}")
        return means.ravel()
    panel.set_xlabel("row")
    return np.repeat(context.view.request_rows(np.arange(response.rows)[at]), response.value.size)


@plot("Which rows sway the fit so much that LOO cannot be trusted for them.", "response")
def pareto_k(context: PlotContext) -> Sheet:
    """Computes PSIS-LOO, and draws each row's Pareto k."""
    query = LooQuery(response=context.query.response, pointwise=True)
    return influence(context.view, criteria.loo(context.view, query))


def influence(view: FitView, loo: Loo) -> Sheet:
    """Draws each row's Pareto k from a pointwise LOO. Raises `InputError` if no row has one."""
    assert loo.pointwise is not None
    k, threshold = np.array(loo.pointwise["pareto_k"], dtype=float), loo.pareto_k.threshold
    if np.isnan(k).all():
        raise InputError("No row has a Pareto k, as the likelihood is the same in every draw.")
    rows = view.request_rows(np.arange(len(k)))
    by_row = np.full(rows[-1] + 1, np.nan)
    by_row[rows] = np.clip(k, -_LARGEST_K, _LARGEST_K)
    values = arviz().dict_to_dataset({"k": by_row[None]})["k"].isel(chain=0, drop=True)
    points = {"size": 24 if len(k) < 300 else 5, "width": 0, "rasterized": len(k) > 500}
    collection = arviz().plot_khat(
        SimpleNamespace(pareto_k=values.rename(draw="row")),
        backend="matplotlib",
        color=BLUE,
        visuals={"khat": points},
    )
    sheet = Sheet.of_arviz("Influence of each row (Pareto k)", collection, 3.3)
    [panel], over = sheet.panels, np.flatnonzero(by_row > threshold)
    sheet.legend[f"threshold, {threshold:.2f}"] = panel.axhline(threshold, color=ORANGE, ls="--")
    panel.plot(over, by_row[over], "o", color=RED, markersize=5, rasterized=len(over) > 500)
    for row in over[np.argsort(-by_row[over])[:8]]:
        panel.annotate(str(row), (row, by_row[row]), (5, 2), textcoords="offset points", color=GREY)
    sheet.notes = [f"{len(over):,} of {len(k):,} rows are over the threshold."]
    sheet.notes += [f"A k past {_LARGEST_K} is drawn there."] * bool((k > _LARGEST_K).any())
    panel.set(xlabel="row, counted from 0", ylabel="Pareto k")
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    return sheet
