"""The sheet that every plot is drawn on: its style, heading, margins and encoding."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesd.inference.analysis.plots.fonts import set_fonts, width
from bayesd.inference.arrays import Array
from bayesd.schemas.plots import MEDIA_TYPES, ImageFormat
from bayesd.schemas.results import Document

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#c43c00"
INK, GREY, PALE = "#222222", "#777777", "#c8c8c8"
COLOURS = (BLUE, ORANGE, GREEN, PINK, "#56b4e9", RED, GREY, "#999933")

# Lengths are in inches. Fixed margins take half the time of a layout engine.
WIDTH = 9.0
_EDGE, _LINE = 0.2, 0.19
_DOTS = 120
_NOTE_CHARACTERS = 124
_MOST_POINTS = 200_000
_NO_FONT = "The server has no font for some characters; format=svg shows them."
_FOOTNOTE: dict[str, Any] = {"color": GREY, "size": 7, "ha": "right", "va": "bottom"}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A `$` in a name is a dollar.
    "svg.fonttype": "none",
    "svg.hashsalt": "bayesd",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Fixed, which spares measuring every tick label.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-5, 7),
    "axes.formatter.offset_threshold": 6,
    "agg.path.chunksize": 10_000,
}
# matplotlib's settings and ArviZ's figures belong to the whole process.
_LOCK = threading.RLock()


def arviz() -> Any:
    """Returns ArviZ, which is imported only when something is drawn."""
    return import_module("arviz")


def array_stats() -> Any:
    """Returns ArviZ's statistics of plain arrays, imported only when something is drawn."""
    return import_module("arviz_stats.base").array_stats


@contextmanager
def drawing() -> Iterator[None]:
    """Holds matplotlib's lock and sets the style, while a sheet is made and encoded."""
    from matplotlib import pyplot, style

    with _LOCK, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        pyplot.switch_backend("agg")
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            pyplot.close("all")


def warm_up() -> None:
    """Loads the libraries and fonts, which a first plot would otherwise wait seconds for."""
    with drawing():
        tree = arviz().from_dict({"posterior": {"x": np.linspace(0, 1, 20)[None]}})
        sheet = Sheet.of_arviz("x", arviz().plot_dist(tree, backend="matplotlib"))
        for image_format in MEDIA_TYPES:
            sheet.encode(image_format)


def short(name: str, most: int = 34) -> str:
    """Returns a user's text on one line of about `most` letters, cut in the middle if need be.

    The end is kept, as labels often differ only there.
    """
    name = "".join(c if c.isprintable() else " " for c in name)
    if width(name) <= most:
        return name
    half = max(2, most * len(name) // width(name) // 2)
    return f"{name[:half]}…{name[1 - half :]}"


def number(value: float | None, spread: float | None = None) -> str:
    """Formats a value with the digits that show two of the spread's, or else three of its own."""
    if value is None or not math.isfinite(value):
        return "n/a"
    if not spread or not math.isfinite(spread):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"
    decimals = 1 - math.floor(math.log10(spread))
    if decimals <= 7 and abs(value) < 1e12:
        return f"{value:z,.{max(decimals, 0)}f}"
    digits = decimals + math.floor(math.log10(abs(value) or spread))
    return f"{value:.{min(max(digits, 0), 15)}e}"


def estimate_words(mean: float, lower: float, upper: float, sd: float) -> str:
    """Formats an estimate as `mean  [lower, upper]`, to the digits that its sd warrants."""
    if lower == upper == mean or sd < 1e-13 * abs(mean):
        return f"{mean:g}"
    return f"{number(mean, sd)}  [{number(lower, sd)}, {number(upper, sd)}]"


def r_hat_words(value: float | None, decimals: int = 2) -> str:
    """Formats an R-hat, or says "over 100", as chains that never moved give one of any size."""
    return "over 100" if value and value > 100 else number(value, 5 * 10 ** (1 - decimals))


def label_room(labels: Sequence[str]) -> float:
    """Returns the inches of margin that the longest of these labels needs."""
    return 0.35 + 0.08 * max(map(width, labels))


def cloud(axes: "Axes", x: Array, y: Array, colour: str = GREY) -> "Artist":
    """Draws a scatter of points, the smaller and fainter the more there are, and returns it."""
    step = math.ceil(len(x) / _MOST_POINTS) or 1
    x, y = x[::step], y[::step]
    size, alpha = (
        float(np.interp(math.log10(len(x) or 1), (1.5, 3, 5), ends))
        for ends in ((5.5, 3.2, 1.5), (0.8, 0.4, 0.12))
    )
    style = {"markersize": size, "markeredgewidth": 0, "rasterized": len(x) > 500}
    return axes.plot(x, y, "o", color=colour, alpha=alpha, zorder=1, **style)[0]  # type: ignore[arg-type]


@dataclass
class Sheet:
    """A figure's panels, with the title, notes, legend and margins laid out around them."""

    title: str
    figure: "Figure"
    panels: list["Axes"]
    height: float
    """Of all the panels and the gaps between them."""
    gaps: tuple[float, float] = (0.6, 0.65)
    left: float = 0.85
    right: float = 0.3
    bottom: float = 0.6
    notes: list[str] = field(default_factory=list)
    alarm: str = ""
    legend: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def grid(
        cls, title: str, count: int = 1, columns: int = 1, height: float = 4, **options: Any
    ) -> Self:
        """Returns `count` panels in rows `height` inches high, laid out by `GridSpec` options."""
        from matplotlib.figure import Figure

        figure, rows = Figure(), math.ceil(count / columns)
        cells = figure.add_gridspec(rows, min(columns, count), **options)
        panels = [figure.add_subplot(cells[place]) for place in range(count)]
        for panel in panels if count > 2 else ():
            panel.locator_params(nbins=4)
        return cls(title, figure, panels, rows * height)

    @classmethod
    def wrapped(cls, title: str, count: int) -> Self:
        """Returns a sheet with a panel for each of that many parameters."""
        return cls.grid(title, count, *cls.wrapping(count))

    @staticmethod
    def wrapping(count: int) -> tuple[int, float]:
        """Returns the number of columns for that many panels, and a row's height in inches."""
        return (2 if count == 4 else min(count, 3)), {1: 3.6, 2: 2.8, 3: 2.3}.get(count, 1.9)

    @classmethod
    def of_arviz(cls, title: str, collection: Any, height: float = 4) -> Self:
        """Returns a sheet around the figure of an ArviZ plot collection."""
        figure = collection.viz["figure"].item()
        figure.set_layout_engine("none")
        return cls(title, figure, [panel for panel in figure.axes if panel.axison], height)

    def encode(self, image_format: ImageFormat) -> Document:
        """Lays the sheet out and returns its image. To be called once, inside `drawing`."""
        self._arrange()
        if not set_fonts(self.figure) and image_format == "png":
            self.figure.text(0.99, 0.04 / self.figure.get_figheight(), _NO_FONT, **_FOOTNOTE)
        buffer = io.BytesIO()
        options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}}
        if image_format == "svg":
            options = {"metadata": {"Date": None, "Title": short(self.title, 200)}}
        self.figure.savefig(buffer, format=image_format, dpi=_DOTS, **options)
        return Document(buffer.getvalue(), MEDIA_TYPES[image_format])

    def _arrange(self) -> None:
        figure = self.figure
        notes = textwrap.wrap(short(" ".join(self.notes), 1000), _NOTE_CHARACTERS)
        lines = [(short(self.title, 80), INK, 12, "bold")]
        lines += [(self.alarm, RED, 9, "bold")] * bool(self.alarm)
        lines += [(note, "#555555", 9, "normal") for note in notes]
        columns = max(1, int(WIDTH / (0.5 + label_room([*self.legend, ""]))))
        if sum(0.3 + label_room([label]) for label in self.legend) < WIDTH:
            columns = len(self.legend) or 1
        heading = _EDGE + 0.08 + _LINE * len(lines)
        top = heading + 0.22 * math.ceil(len(self.legend) / columns) + 0.36
        total = top + self.height + self.bottom
        figure.set_dpi(_DOTS)
        figure.set_size_inches(WIDTH, total)
        for place, (text, colour, size, weight) in enumerate(lines):
            down = _EDGE + _LINE * place + 0.08 * bool(place)
            style = {"color": colour, "size": size, "weight": weight, "va": "top"}
            figure.text(_EDGE / WIDTH, 1 - down / total, text, **style)  # type: ignore[arg-type]
        if self.legend:
            self._add_legend(columns, (_EDGE / WIDTH, 1 - (heading + 0.03) / total))
        self._space_panels(total)

    def _add_legend(self, columns: int, corner: tuple[float, float]) -> None:
        legend = self.figure.legend(
            list(self.legend.values()),
            list(self.legend),
            loc="upper left",
            bbox_to_anchor=corner,
            ncols=columns,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
        )
        for handle in legend.legend_handles:  # One faint point alone could not be seen.
            if handle and hasattr(handle, "set_markersize"):
                handle.set(alpha=1, markersize=5)

    def _space_panels(self, total: float) -> None:
        cells = self.panels[0].get_gridspec()
        assert cells is not None
        across = WIDTH - self.left - self.right
        wspace, hspace = (
            gap * count / (room - gap * (count - 1))
            for gap, count, room in zip(
                self.gaps, (cells.ncols, cells.nrows), (across, self.height), strict=True
            )
        )
        self.figure.subplots_adjust(
            left=self.left / WIDTH,
            right=1 - self.right / WIDTH,
            bottom=self.bottom / total,
            top=(self.bottom + self.height) / total,
            wspace=wspace,
            hspace=hspace,
        )
