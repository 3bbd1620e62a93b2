"""Plots of whether the model describes its data."""

from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from inference.analysis import criteria
from inference.analysis.calibration import calibration
from inference.analysis.expectation import expected, fitted_values
from inference.analysis.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    Sheet,
    arviz,
    cloud,
    short,
)
from inference.analysis.plots.curves import (
    bin_edges,
    binned_means,
    finite,
    is_whole,
    marginal,
    padded,
    span_of,
    suits_logarithms,
    union,
    without_heights,
)
from inference.analysis.plots.predictors import Predictor, label_levels
from inference.analysis.plots.subject import Subject, plot
from inference.analysis.responses import request_rows, require_draws
from inference.arrays import Array
from inference.fit import Fit
from inference.model.compaction import fused
from inference.model.evaluator import Program, Rows, from_data
from inference.model.model import Observation
from schemas.errors import InputError
from schemas.results import CriterionQuery, Loo

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CELLS = 20_000
# Fewer values than this have no shape of their own.
_FEWEST_CELLS = 15
_LARGEST_K = 3


def replicates(
    fit: Fit, observation: Observation, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The observed cells, and a row for each simulated copy; of a sample, if they are many."""
    table, most = fit.model.table, max(1, MOST_CELLS // observation.value.size)
    at = rng.choice(observation.rows, most, replace=False) if observation.rows > most else None
    program = Program(fused([observation.draw()]), table, Rows(table, at))
    values = fit.posterior.spread(count)
    copies = np.concatenate([block for _, [block] in program.blocks(values, rng)], dtype=float)
    observed = from_data(observation.value, table, at).astype(float).ravel()
    return observed, np.moveaxis(copies, 1, 0).reshape(-1, len(observed))


@plot(
    "The data against data simulated from the fit.",
    *("response", "lines", "seed"),
    styles=("kde", "hist"),
)
def ppc(subject: Subject) -> Sheet:
    observation, query = subject.observation, subject.query
    few = observation.value.entries < _FEWEST_CELLS
    count = max(1, query.lines) if query.lines is not None else 2000 if few else 50
    observed, copies = replicates(subject.fit, observation, count, subject.rng())
    title = f"Observed and simulated {short(observation.name)}"
    # A density would smear out a value that many rows share, such as a hurdle's zero.
    lumpy = is_whole(copies) or np.unique(observed, return_counts=True)[1].max() > len(observed) / 5
    label = short(observation.name)
    if not (few or lumpy) and suits_logarithms(observed) and (copies > 0).mean() > 0.999:
        observed, copies, label = np.log10(observed), np.log10(copies), f"log10({label})"
    if few:
        sheet = _few_values(title, observed, copies)
    elif lumpy or query.style == "hist" or not _are_smooth(observed, copies):
        sheet = _counts(title, observed, copies)
    else:
        sheet = _densities(title, observed, copies)
    [panel] = sheet.panels
    panel.set_xlabel(label)
    if observation.categories:
        label_levels(sheet, panel, observation.categories.labels)
    if len(observed) < observation.value.entries:
        sheet.notes.append(
            f"Of a random {len(observed):,} of the {observation.value.entries:,} values."
        )
    if observation.censored:
        sheet.notes.append("Only the observed values are censored, so the two should differ.")
    sheet.notes += subject.other_responses()
    return sheet


def _few_values(title: str, observed: Array, copies: Array) -> Sheet:
    sheet = Sheet.grid(title, height=3.5)
    [panel], sheet.left = sheet.panels, 0.35
    sheet.notes = ["The observed values should lie among the simulated ones."]
    sheet.legend["simulated"] = marginal(panel, copies.ravel(), BLUE)
    for value in observed:
        sheet.legend["observed"] = panel.axvline(value, ymax=0.5, color=INK)
    panel.set_ylim(bottom=0)
    without_heights(panel)
    return sheet


def _within_view(observed: Array, copies: Array) -> tuple[Array, tuple[float, float]]:
    """The observed values and then each copy, with NaN for those too far out to show."""
    low, high = padded(span_of(observed), 1)
    simulated = np.clip(span_of(copies[:10].ravel()), low, high)
    low, high = union(span_of(observed), (simulated[0], simulated[1]))
    everything = np.vstack([observed, copies])
    return np.where((everything >= low) & (everything <= high), everything, np.nan), (low, high)


def _are_smooth(observed: Array, copies: Array) -> bool:
    """A density of what is in view is true to the whole only if nearly all of it is."""
    shown, _ = _within_view(observed, copies)
    return bool(np.isfinite(shown).mean(axis=1).min() > 0.8 and np.nanstd(shown, axis=1).min() > 0)


def _densities(title: str, observed: Array, copies: Array) -> Sheet:
    shown, _ = _within_view(observed, copies)
    groups = {"observed_data": {"y": shown[0]}, "posterior_predictive": {"y": shown[None, 1:]}}
    collection = arviz().plot_ppc_dist(
        arviz().from_dict(groups),
        kind="kde",
        num_samples=len(copies),
        # ArviZ's own rule smooths rounded data less than their copies, so that the two differ.
        stats={key: {"bw": "silverman"} for key in ("predictive_dist", "observed_dist")},
        backend="matplotlib",
        visuals={
            "title": False,
            "predictive_dist": {"color": BLUE, "alpha": 0.25, "width": 0.8},
            "observed_dist": {"color": INK, "width": 2},
        },
    )
    sheet = Sheet.of_arviz(title, collection, 3.5)
    lines, sheet.left = sheet.panels[0].lines, 0.35
    sheet.legend = {"observed": lines[-1], f"{len(copies)} simulated data sets": lines[0]}
    sheet.notes = ["If the model describes the data, the dark line looks like one of the others."]
    return sheet


def _counts(title: str, observed: Array, copies: Array) -> Sheet:
    shown, span = _within_view(observed, copies)
    whole = is_whole(shown)
    edges = bin_edges(span, 50 if whole else int(np.clip(len(observed) ** 0.5, 8, 50)), whole=whole)
    seen, *simulated = (np.histogram(finite(values), edges)[0] for values in shown)
    lower, middle, upper = np.quantile(simulated, [0.05, 0.5, 0.95], axis=0)
    centres, sheet = (edges[1:] + edges[:-1]) / 2, Sheet.grid(title, height=3.5)
    [panel] = sheet.panels
    sheet.legend["observed"] = panel.bar(centres, seen, 0.9 * np.diff(edges), color="#c8c8c8")
    sheet.legend["simulated: median and 90% range"] = panel.errorbar(
        centres, middle, (middle - lower, upper - middle), fmt="o", color=BLUE, markersize=4
    )
    sheet.notes = ["If the model describes the data, most bars end within the simulated range."]
    if beyond := int(np.isnan(shown[0]).sum()):
        sheet.notes.append(f"{beyond:,} observed value(s) lie beyond the axis.")
    panel.set_ylabel("count")
    panel.locator_params(axis="x", integer=whole)
    return sheet


@plot("Whether predictions of left-out rows are calibrated.", "response", "seed")
def loo_pit(subject: Subject) -> Sheet:
    observation = subject.observation
    require_draws(subject.fit)
    pit = finite(calibration(subject.fit, observation, 0, subject.rng())[0].ravel())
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
    sheet = Sheet.of_arviz(f"Calibration of {short(observation.name)} (LOO-PIT)", collection, 3.3)
    sheet.notes = [
        "A calibrated model stays near zero; red marks where it fails a test of that. Above zero "
        "and then below: predictions are too narrow. Below and then above: too wide. All on one "
        "side: biased.",
        *subject.other_responses(),
    ]
    for outcome in list(sheet.panels[0].texts):  # A line that fails the test would cross it.
        sheet.panels[0].set_title(f"test of uniformity: {outcome.get_text()}", size=9)
        outcome.remove()
    sheet.panels[0].set(
        xlabel="share of the prediction below the observed value", ylabel="excess share of rows"
    )
    return sheet


@plot("What the model leaves unexplained.", "response", "x")
def residuals(subject: Subject) -> Sheet:
    fit, observation = subject.fit, subject.observation
    name, means = short(observation.name), fitted_values(fit, expected(observation))
    unordered = observation.law.name == "Categorical"
    if unordered or not (kept := np.isfinite(means).ravel()).any():
        raise InputError(f"'{name}' has no mean in this model, so no residuals. See the ppc plot.")
    errors = (from_data(observation.value, fit.model.table) - means).ravel()[kept]
    sheet = Sheet.grid(f"Residuals of {name}", 2, 2, width_ratios=(6, 1))
    (panel, side), sheet.gaps = sheet.panels, (0.1, 0)
    x = _abscissa(
        subject, sheet, panel, np.broadcast_to(means, (observation.rows, *means.shape[1:]))
    )
    sheet.legend["row"] = cloud(panel, x[kept], errors)
    if len(errors) >= 2 * _FEWEST_CELLS:
        centres, averages, noise = binned_means(x[kept], errors)
        sheet.legend["local mean, with 2 standard errors"] = panel.errorbar(
            centres, averages, 2 * noise, fmt="o", color=BLUE, markersize=4
        )
    panel.axhline(0, color=INK, linewidth=0.8)
    panel.set_ylabel("observed minus expected")
    edges = bin_edges(
        (errors.min(), errors.max()), int(np.clip(len(errors) ** 0.5, 5, 60)), whole=False
    )
    side.stairs(
        np.histogram(errors, edges)[0], edges, orientation="horizontal", fill=True, fc="#c8c8c8"
    )
    side.set_ylim(panel.get_ylim())
    side.set_axis_off()
    sheet.notes = ["A trend or a bend in the local means is something that the model misses."]
    sheet.notes += ["Censored rows show their bound."] * observation.censored
    sheet.notes += subject.other_responses()
    return sheet


def _abscissa(subject: Subject, sheet: Sheet, panel: "Axes", means: Array) -> Array:
    """For each cell: the column `x`, or its expected value or, if those are all alike, its row."""
    observation = subject.observation
    if subject.query.x:
        predictor = Predictor.named(subject.fit, observation, subject.query.x)
        predictor.label(sheet, panel)
        return np.repeat(predictor.positions, observation.value.size)
    if np.nanstd(means) > 1e-12 * np.nanmax(np.abs(means)):
        panel.set_xlabel(f"expected {short(observation.name)}")
        return means.ravel()
    panel.set_xlabel("row")
    return np.repeat(request_rows(subject.fit, np.arange(observation.rows)), observation.value.size)


@plot("Which rows sway the fit so much that LOO cannot be trusted for them.", "response")
def pareto_k(subject: Subject) -> Sheet:
    query = CriterionQuery(response=subject.query.response, pointwise=True)
    return influence(subject.fit, criteria.loo(subject.fit, query))


def influence(fit: Fit, loo: Loo) -> Sheet:
    assert loo.pointwise is not None
    k, threshold = np.array(loo.pointwise["pareto_k"], dtype=float), loo.pareto_k.threshold
    if np.isnan(k).all():
        raise InputError("No row has a Pareto k, as the likelihood is the same in every draw.")
    rows = request_rows(fit, np.arange(len(k)))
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
