"""What each smooth and Gaussian process adds to its linear predictor."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference.analysis.plots.canvas import COLOURS, GREY, INK, Sheet, short
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.predictors import PredictorAxis
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import (
    Codes,
    Node,
    Numbers,
    OffReference,
    columns_of,
    constant,
    parameters_of,
    rewrite,
)
from bayesd.inference.model.building.calls.processes import Waves
from bayesd.inference.statistics.intervals import interval
from bayesd.inference.structure.smooth_terms import SmoothTerm, smooth_terms
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _DRAWS = 9, 1000
_POINTS, _SIDE, _MOST_MARKS = 150, 40, 500
# In sides of the panel: a surface is not drawn further than this from any row.
_TOO_FAR = 0.15


@plot(
    "Each smooth or Gaussian process, as a curve with its band or as a surface.",
    *("response", "prob", "interval"),
)
def smooths(context: PlotContext) -> Sheet:
    """Draws each term of one or two columns. Raises `InputError` if the response has none."""
    terms = [
        term for term in smooth_terms(context.written_response.law.nodes) if term.points.size < 3
    ]
    if not terms:
        raise InputError(f"'{context.written_response.name}' has no smooth of one or two columns.")
    shown = [(term, levels) for term in terms for levels in _panels(term)]
    sheet = Sheet.wrapped(
        f"Smooth terms of {short(context.written_response.name)}", len(shown[:_MOST_PANELS])
    )
    sheet.gaps, sheet.right = (1.0, 0.85), 0.6
    for panel, (term, levels) in zip(sheet.panels, shown, strict=False):
        (_curves if term.points.size == 1 else _surface)(context, sheet, panel, term, levels)
    sheet.notes.append("Each is on the scale of its linear predictor, apart from the other terms.")
    if any(term.points.size == 1 for term in terms):
        sheet.notes.append(f"Bands are {context.interval}s; the marks below are rows.")
    sheet.notes += [f"Shows {_MOST_PANELS} of {len(shown)} panels."] * (len(shown) > _MOST_PANELS)
    sheet.notes += context.other_responses()
    return sheet


def _panels(term: SmoothTerm) -> list[list[int]]:
    """The levels in each of a term's panels. Surfaces cannot share one."""
    levels = list(range(len(term.groups.factor.levels) if term.groups else 1))
    room = len(COLOURS) if term.points.size == 1 else 1
    return [levels[start : start + room] for start in range(0, len(levels), room)]


def _title(term: SmoothTerm) -> str:
    """A formula names its coefficients after the term: `s(x)_bends`."""
    name = parameters_of(*term.parts)[0]
    return name.rpartition("_")[0] or name


def _rows(context: PlotContext, term: SmoothTerm, level: int) -> Array:
    """The points of a level's rows."""
    table = context.view.model.table
    points = from_data(term.points, table)
    return points[from_data(term.groups, table) == level] if term.groups else points


def _values(context: PlotContext, term: SmoothTerm, level: int, points: Array) -> Array:
    """(points, draws)"""
    own, groups = _rows(context, term, level), term.groups
    both = np.concatenate([points, own[:: len(own) // _MOST_MARKS + 1]])

    def moved(node: Node) -> Node:
        if groups and isinstance(node, Codes) and node.columns == groups.columns:
            return constant(level)
        if groups and isinstance(node, OffReference) and node.columns == groups.columns:
            return constant(1)
        if "function" in getattr(node, "options", ()):
            grid = Numbers(("points",), shape=term.points.shape, rows=len(both))
            return replace(node, rows=len(both), operands=(grid,))
        return replace(node, rows=algebra.common_rows(node.operands)) if node.operands else node

    [total] = rewrite([algebra.add(term.parts)], moved)
    program = Program([total], Table({"points": Column(both)}))
    [found] = program(context.view.posterior.spread(_DRAWS))
    # A process shares its level with the intercept, which would blur its shape.
    is_centred = isinstance(term.function, Waves) and not groups
    return np.asarray(found[: len(points)] - is_centred * found[len(points) :].mean(axis=0))


def _name(term: SmoothTerm, place: int) -> str:
    own = term.points.operands[place]
    names = ", ".join(columns_of(own))
    return short(names if isinstance(own, Numbers) else f"a function of {names}")


def _curves(
    context: PlotContext, sheet: Sheet, panel: "Axes", term: SmoothTerm, levels: list[int]
) -> None:
    for level, colour in zip(levels, COLOURS, strict=False):
        cells = _rows(context, term, level)[:, 0]
        x = np.linspace(cells.min(), cells.max(), _POINTS)
        draws = _values(context, term, level, x[:, None])
        lower, upper = interval(np.sort(draws, axis=1), context.query).T
        panel.fill_between(x, lower, upper, color=colour, alpha=0.25, lw=0)
        label = short(term.groups.factor.labels[level], 16) if term.groups else None
        panel.plot(x, draws.mean(axis=1), color=colour, linewidth=1.8, label=label)
        marks = np.unique(cells)
        marks = marks[:: len(marks) // _MOST_MARKS + 1]
        panel.plot(
            marks, 0 * marks + 0.015, "|", color=colour, ms=4, transform=panel.get_xaxis_transform()
        )
    panel.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    panel.set(title=short(_title(term)), xlabel=_name(term, 0))
    if isinstance(own := term.points.operands[0], Numbers):
        column = context.view.model.table[own.columns[0]]
        PredictorAxis(own.columns[0], column, True, column.cells).label(sheet, panel)
        if column.calendar and sheet.panels[1:]:
            panel.set_xticks(
                panel.get_xticks()[::2], [t.get_text() for t in panel.get_xticklabels()[::2]]
            )
    if term.groups:
        panel.legend(frameon=False, fontsize=8)


def _surface(
    context: PlotContext, sheet: Sheet, panel: "Axes", term: SmoothTerm, levels: list[int]
) -> None:
    from scipy.spatial import KDTree

    own = _rows(context, term, levels[0])
    low, size = own.min(axis=0), np.ptp(own, axis=0)
    shares = np.stack(np.meshgrid(*[np.linspace(0, 1, _SIDE)] * 2), axis=-1).reshape(-1, 2)
    heights = _values(context, term, levels[0], low + size * shares).mean(axis=1)
    is_far = KDTree((own - low) / np.where(size, size, 1)).query(shares)[0] > _TOO_FAR
    x, z, heights = (
        each.reshape(_SIDE, _SIDE)
        for each in (*(low + size * shares).T, np.ma.array(heights, mask=is_far))
    )
    most = np.abs(heights).max()
    filled = panel.contourf(x, z, heights, 12, cmap="RdBu_r", vmin=-most, vmax=most)
    sheet.figure.colorbar(filled, cax=panel.inset_axes((1.02, 0, 0.03, 1)))
    panel.plot(*own[:: len(own) // _MOST_MARKS + 1].T, ".", color=INK, ms=2)
    level = f" for {term.groups.factor.labels[levels[0]]}" if term.groups else ""
    panel.set(title=short(_title(term) + level), xlabel=_name(term, 0), ylabel=_name(term, 1))
