"""Plots with a row for each parameter, group or model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference.analysis.estimates import estimates
from bayesd.inference.analysis.plots.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    Sheet,
    arviz,
    estimate_words,
    label_room,
    short,
)
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.curves import finite
from bayesd.inference.analysis.shrinkage import shrinkage as pooling_tables
from bayesd.inference.model.posterior import spread_places
from bayesd.schemas.criticism import Comparison
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.results import Pooling

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More rows than this are sorted and packed close, and only some are labelled.
_MOST_LABELLED = 40
_PACKED_LABELS = 16
_MOST_ROWS = 1000
_MOST_PANELS = 8
_FEW_ENTRIES = 3
_MOST_SCALES = 3
_ROW_INCHES = 0.22
_COMPARED = ("elpd_diff", "dse")


def _stacked(title: str, counts: Sequence[int], row_inches: float = _ROW_INCHES) -> Sheet:
    """A panel for each of these numbers of rows."""
    heights = [row_inches * (n + 0.6) if n <= _MOST_LABELLED else 3.6 for n in counts]
    sheet = Sheet.grid(title, len(counts), height_ratios=heights)
    sheet.height = sum(heights) + sheet.gaps[1] * (len(counts) - 1)
    for panel in sheet.panels:
        panel.locator_params(axis="x", nbins=7)
    return sheet


def _label_rows(sheet: Sheet, panel: "Axes", names: Sequence[str]) -> None:
    count = len(names)
    shown = count if count <= _MOST_LABELLED else _PACKED_LABELS
    at = np.linspace(0, count - 1, shown).round().astype(int)
    labels = [short(names[row]) for row in at]
    room = max(0.8, 0.02 * count)
    panel.set_yticks(at, labels)
    panel.set_ylim(count - 1 + room, -room)
    panel.grid(axis="x", color="#e8e8e8")
    panel.set_axisbelow(True)
    sheet.left = max(sheet.left, label_room(labels))


def _panels(context: PlotContext) -> list[tuple[str, list[int]]]:
    """Each long vector has a scale of its own. The rest come first, under no name."""
    groups: dict[str, list[int]] = {}
    for place in context.elements():
        groups.setdefault(context.owners[place].name, []).append(place)
    few = [groups.pop(name) for name in list(groups) if len(groups[name]) <= _FEW_ENTRIES]
    return [*(("", places) for places in _by_size(context, few)), *groups.items()]


def _by_size(context: PlotContext, quantities: list[list[int]]) -> list[list[int]]:
    """Beside an intercept of 100, a slope of 1 would be a dot. What `vars` names stays together."""
    pooled = context.view.posterior.pooled
    sizes = np.array([np.abs(finite(pooled[places])).max(initial=0) for places in quantities])
    classes = [np.argsort(-sizes)] if quantities else []
    for _ in range(_MOST_SCALES - 1):
        wide = [own for own in classes if sizes[own[0]] > 10 * sizes[own[-1]] > 0]
        if wide and not context.query.vars and len(sizes) <= _MOST_LABELLED:
            own = max(wide, key=lambda own: sizes[own[0]] / sizes[own[-1]])
            cut = np.argmin(np.diff(np.log(sizes[own]))) + 1
            classes = [*(other for other in classes if other is not own), own[:cut], own[cut:]]
    return sorted([place for at in sorted(own) for place in quantities[at]] for own in classes)


@plot("Every parameter's mean and interval.", "vars", "ref", "overlay", "prob", "interval")
def forest(context: PlotContext) -> Sheet:
    """Draws every parameter's mean and intervals, in panels that share a scale."""
    groups = _panels(context)
    groups, left_out = groups[:_MOST_PANELS], [short(name) for name, _ in groups[_MOST_PANELS:]]
    row_inches = _ROW_INCHES * (1.4 if context.overlay else 1)
    sheet = _stacked("Estimates", [len(places) for _, places in groups], row_inches)
    sheet.notes = [f"The mean, the middle 50% (thick) and the {context.interval} (thin)."]
    sheet.notes += context.omission(f"Leaves out {listing(left_out, 4)}", "vars") * bool(left_out)
    sheet.bottom = 0.45
    means = context.view.posterior.pooled.mean(axis=1)
    for (name, places), panel in zip(groups, sheet.panels, strict=True):
        title = short(name)
        if (count := len(places)) > _MOST_LABELLED:
            places.sort(key=means.__getitem__)
            places = [places[row] for row in spread_places(count, _MOST_ROWS)]
            some = f"{len(places):,} of " * (len(places) < count)
            title = f"{title or 'parameters'}: {some}{count:,}, sorted; only some are labelled"
        panel.set_title(title)
        _intervals(context, sheet, panel, places)
        if not (name or context.query.vars) or np.prod(panel.get_xlim()) < 0:
            panel.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    return sheet


def _intervals(context: PlotContext, sheet: Sheet, panel: "Axes", places: list[int]) -> None:
    names = [context.view.posterior.names[place] for place in places]
    packed = len(names) > _MOST_LABELLED
    thin, thick, dot = (0.4, 0.8, 1.5) if packed else (1.2, 3.5, 5)
    for level, (view, colour, label) in enumerate(context.layers):
        known = {name: place for place, name in enumerate(view.posterior.names)}
        rows = np.array([row for row, name in enumerate(names) if name in known])
        if not len(rows):
            continue
        found = estimates(view.posterior, [known[names[row]] for row in rows], context.query)
        mean, lower, upper, sd, first, third = np.array(
            [
                (e.mean, e.lower, e.upper, e.sd, e.quantiles["0.25"], e.quantiles["0.75"])
                for e in found.values()
            ],
            dtype=float,
        ).T
        y = rows + (0.44 * level - 0.22 if context.overlay else 0)
        panel.hlines(y, lower, upper, colour, linewidth=thin, alpha=0.6 if packed else 1)
        bars = panel.hlines(y, first, third, colour, linewidth=thick)
        face = INK if packed else "white"
        panel.plot(mean, y, "o", color=colour, mfc=face, markersize=dot, mew=float(not packed))
        if context.overlay:
            sheet.legend[label] = bars
        for at, *estimate in () if packed else zip(y, mean, lower, upper, sd, strict=True):
            words, beside = estimate_words(*estimate), panel.get_yaxis_transform()
            tone = colour if context.overlay else INK
            panel.text(1.02, at, words, transform=beside, va="center", size=8.5, color=tone)
            sheet.right = max(sheet.right, min(3.2, 0.35 + 0.066 * len(words)))
    _mark_rows(context, sheet, panel, places)
    _label_rows(sheet, panel, names)


def _mark_rows(context: PlotContext, sheet: Sheet, panel: "Axes", places: list[int]) -> None:
    marks = [(v, row) for row, p in enumerate(places) for v in context.references.get(p, [])]
    if marks:
        values, rows = np.array(marks).T
        sheet.legend["reference"] = panel.vlines(values, rows - 0.5, rows + 0.5, GREEN)


@plot("How far each group is pulled from its own mean toward the rest.", "vars", "response")
def shrinkage(context: PlotContext) -> Sheet:
    """Draws each group's raw and pooled mean. Raises `InputError` if no effect is pooled."""
    tables, query = pooling_tables(context.view), context.query
    if not tables:
        raise InputError("The model has no group effect that is pooled, such as (1|school).")
    if query.response:
        tables = [table for table in tables if table.response == context.response.name]
    known = {name for table in tables for name in (table.parameter, *table.by)}
    asked = {name for text in query.vars for name in ([text] if text in known else text.split(","))}
    if not tables or asked - known:
        message = f"The pooled effects and their columns are: {listing(sorted(known)) or 'none'}."
        raise InputError(message, ("query", "vars" if tables else "response"))
    tables = [t for t in tables if not asked or asked & {t.parameter, *t.by}]
    sheet = _stacked("Shrinkage", [len(table.groups) for table in tables[:_MOST_PANELS]])
    sheet.notes = ["Groups with little data of their own are pulled furthest toward the rest."]
    if len(tables) > _MOST_PANELS:
        sheet.notes += context.omission(f"Shows {_MOST_PANELS} of {len(tables)} groupings", "vars")
    sheet.height, sheet.gaps = sheet.height + 0.2 * (len(sheet.panels) - 1), (0, 0.85)
    for table, panel in zip(tables, sheet.panels, strict=False):
        _pulls(sheet, panel, table)
    return sheet


def _pulls(sheet: Sheet, panel: "Axes", table: Pooling) -> None:
    groups = sorted(table.groups.items(), key=lambda group: (group[1]["rows"], group[1]["raw"]))
    shown = [groups[row] for row in spread_places(len(groups), _MOST_ROWS)]
    raw, pooled = np.array([(g["raw"], g["pooled"]) for _, g in shown], dtype=float).T
    y, size = np.arange(len(shown)), 6 if len(shown) <= _MOST_LABELLED else 2.8
    panel.hlines(y, raw, pooled, GREY, linewidth=size / 6)
    [own] = panel.plot(raw, y, "o", color=GREY, mfc="white", markersize=size, mew=size / 6)
    [estimate] = panel.plot(pooled, y, "o", color=BLUE, markersize=size, mew=0)
    centre = panel.axvline(float(np.nanmean(pooled)), color=INK, linestyle=":", linewidth=1)
    sheet.legend = {"the group's own mean": own, "the model's": estimate, "all groups": centre}
    some = f"{len(shown):,} of " * (len(shown) < len(groups))
    panel.set_title(f"{short(', '.join(table.by))}: {some}{len(groups):,} groups, smallest first")
    panel.set_xlabel(short(table.response))
    _label_rows(sheet, panel, [f"{label} (n={group['rows']:,})" for label, group in shown])


def comparison(compared: Comparison) -> Sheet:
    """Draws each model's distance from the best one, with its standard error and weight."""
    models = compared.models
    names = [model.name for model in models]
    labels = {
        m.job: short(m.name if m.name and names.count(m.name) == 1 else f"{m.name or ''} {m.job}")
        for m in models
    }
    columns = {key: np.array([[getattr(m, key) for m in models]], float) for key in _COMPARED}
    frame = arviz().dict_to_dataset(columns).isel(chain=0).to_dataframe()
    collection = arviz().plot_compare(
        frame,
        backend="matplotlib",
        visuals={"title": False, "error_bar": {"color": BLUE}, "point_estimate": {"color": BLUE}},
    )
    best, verdict = compared.best, compared.verdict
    verdict = verdict.replace(best, labels[best]) if best else verdict
    title = f"Comparison by {compared.criterion}: {verdict.strip()}"
    sheet = Sheet.of_arviz(title, collection, 0.35 * len(models) + 0.4)
    sheet.notes = ["Each model's distance from the best, with one standard error either side."]
    if codes := sorted({warning.code for warning in compared.warnings}):
        sheet.notes.append(f"The comparison has warnings ({listing(codes)}); see /compare.")
    [panel], rows = sheet.panels, range(len(models), 0, -1)
    panel.set_yticks(rows, list(labels.values()))
    score = "log evidence" if compared.criterion == "evidence" else "elpd"
    panel.set(xlabel=f"difference in {score}", ylabel="", ylim=(0.4, len(models) + 0.6))
    for row, model in zip(rows, models, strict=True):
        words = f"weight {model.weight:.2f}"
        panel.text(1.03, row, words, transform=panel.get_yaxis_transform(), va="center")
    sheet.left, sheet.right = label_room(list(labels.values())), 1.2
    return sheet
