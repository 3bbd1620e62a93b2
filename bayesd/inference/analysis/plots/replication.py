"""The data beside copies of them that the fit simulates."""

import numpy as np

from bayesd.inference.analysis.plots.canvas import BLUE, INK, PALE, Sheet, arviz, short
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.curves import (
    FEWEST_CELLS,
    bin_edges,
    finite,
    is_whole,
    marginal,
    padded,
    span_of,
    suits_logarithms,
    union,
    without_heights,
)
from bayesd.inference.analysis.plots.predictors import label_levels
from bayesd.inference.analysis.plots.survival import COMPLETED, survival_check
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array

_MOST_CELLS = 20_000
# A bar so many times as tall as any other would flatten them all.
_SPIKE = 8


def sampled_rows(response: ResponseView, rng: np.random.Generator) -> Array | None:
    """Returns the row of each case to show, or None for each row once.

    Many cases are sampled, as more would not change a picture.
    """
    return response.cases.alike(rng, max(1, _MOST_CELLS // response.value.size))


def sample_note(shown: int, response: ResponseView) -> list[str]:
    """Returns a note that only `shown` of the response's values are drawn, if that is not all."""
    entries = response.cells
    how = ", drawn by their weights" if response.cases.has_shares else ""
    return [f"Of a random {shown:,} of the {entries:,} values{how}."] * (shown < entries)


def replicates(
    view: FitView, response: ResponseView, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Returns the observed cells, and simulated copies with the axes (copies, cells).

    Many cases are sampled. A censored cell is given a value beyond its bound.
    """
    at, values = sampled_rows(response, rng), view.posterior.spread(count)
    copies = response.simulated(values, rng, at)
    return response.imputed(view.posterior, rng, at).ravel(), copies.T


@plot(
    "The data against data simulated from the fit.",
    *("response", "lines", "seed"),
    styles=("kde", "hist"),
)
def ppc(context: PlotContext) -> Sheet:
    """Draws the data against their replicates, as densities, counts or survival curves."""
    response, query = context.response, context.query
    few = response.cells < FEWEST_CELLS
    count = max(1, query.lines) if query.lines is not None else 2000 if few else 50
    observed, copies = replicates(context.view, response, count, context.rng())
    observed, copies = response.as_codes(observed), response.as_codes(copies)
    title = f"Observed and simulated {short(response.name)}"
    side = response.censoring(context.rows).ravel()
    # Under delayed entry, the copies of the rows have a curve that no estimate from the data has.
    one_sided = {*side.tolist()} - {0} in ({1}, {-1}) and not response.is_truncated_by_row
    # A density would smear out a value that many rows share, such as a hurdle's zero.
    lumpy = is_whole(copies) or np.unique(observed, return_counts=True)[1].max() > len(observed) / 5
    label, whole = short(response.name), response.law.support.discrete
    if curve := one_sided and not few and not query.style:
        least, most = response.limits(context.rows)
        observed = np.where(side < 0, most.ravel(), least.ravel())
    if not (few or lumpy) and suits_logarithms(observed) and (copies > 0).mean() > 0.999:
        observed, copies, label = np.log10(observed), np.log10(copies), f"log10({label})"
    if curve:
        sheet = survival_check(title, observed, side, copies, whole=whole)
    elif few:
        sheet = _few_values(title, observed, copies)
    elif lumpy or query.style == "hist" or not _are_smooth(observed, copies):
        sheet = _counts(title, observed, copies)
    else:
        sheet = _densities(title, observed, copies)
    [panel] = sheet.panels
    panel.set_xlabel(label)
    if response.categories:
        label_levels(sheet, panel, response.categories.labels)
    sheet.notes += sample_note(len(observed), response)
    sheet.notes += [COMPLETED] * bool(side.any() and not curve)
    sheet.notes += context.other_responses()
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
    sheet.legend["observed"] = panel.bar(centres, seen, 0.9 * np.diff(edges), color=PALE)
    sheet.legend["simulated: median and 90% range"] = panel.errorbar(
        centres, middle, (middle - lower, upper - middle), fmt="o", color=BLUE, markersize=4
    )
    sheet.notes = ["If the model describes the data, most bars end within the simulated range."]
    heights = np.maximum(seen, upper)
    tallest, rest = heights.argmax(), np.sort(heights)[:-1].max(initial=0)
    if len(seen) > 3 and 0 < _SPIKE * rest < heights[tallest]:
        panel.set_ylim(0, 1.3 * rest)
        sheet.notes.append(
            f"The tallest bar is cut off: {seen[tallest]:,} observed, and "
            f"{lower[tallest]:,.0f} to {upper[tallest]:,.0f} simulated."
        )
    if beyond := int(np.isnan(shown[0]).sum()):
        sheet.notes.append(f"Observed values beyond the axis: {beyond:,}.")
    panel.set_ylabel("count")
    panel.locator_params(axis="x", integer=whole)
    return sheet
