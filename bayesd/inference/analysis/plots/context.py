"""What a plot is given, and how a kind of plot is declared."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference.analysis.plots.canvas import BLUE, GREEN, ORANGE, Sheet, short
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.model.posterior import Quantity
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.plots import PlotRequest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REFERENCE = re.compile(r"(?:(.+?):)??\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:,|$)")
# A chain that is plainly off comes before all else; 1.01 is passed by chance among hundreds.
_POOR_R_HAT = 1.05


@dataclass(frozen=True)
class PlotContext:
    """What a plot is given: a fit, the request, and another fit to overlay if it names one."""

    view: FitView
    query: PlotRequest
    overlay: FitView | None = None
    in_report: bool = False

    @property
    def layers(self) -> list[tuple[FitView, str, str]]:
        """Each fit that is drawn, with its colour and label."""
        own, other = map(short, self.query.labels)
        return [(self.view, BLUE, own), *([(self.overlay, ORANGE, other)] if self.overlay else [])]

    @property
    def interval(self) -> str:
        """The name of the interval that is asked for, such as "95% HDI"."""
        return f"{100 * self.query.prob:g}% {self.query.interval.upper()}"

    def omission(self, fact: str, option: str) -> list[str]:
        """Returns a note of what is left out, and outside a report the option that shows it."""
        return [f"{fact}." if self.in_report else f"{fact}; choose others with {option}."]

    def rng(self) -> np.random.Generator:
        """Returns a new generator, which starts alike at each call."""
        return self.view.rng("plot", self.query.seed)

    @cached_property
    def response(self) -> ResponseView:
        """The response that is asked for, or the first. Raises `InputError` if it is unusable."""
        return self.view.predictable(self._named.name, ("query", "response"))[0]

    @cached_property
    def written_response(self) -> ResponseView:
        """As `response`, for a plot that needs neither its mean nor its draws."""
        return self.view.as_written(self._named.name, ("query", "response"))[0]

    @property
    def _named(self) -> ResponseView:
        return self.view.named(self.query.response, ("query", "response"))[0]

    @cached_property
    def rows(self) -> Array | None:
        """The row of each point that stands for the data; None for each row once."""
        return self.response.cases.alike(self.rng())

    @cached_property
    def owners(self) -> list[Quantity]:
        """For each element, the quantity of which it is an entry."""
        return [each for each in self.view.posterior.quantities for _ in range(each.size)]

    def other_responses(self, shown: ResponseView | None = None) -> list[str]:
        """Returns a note if the model observes more than is `shown`, by default the first."""
        own = (shown or self._named).name
        names = [short(name) for name in self.view.responses if name != own]
        if self.query.response or not names:
            return []
        return self.omission(f"The model also observes {listing(names, 3)}", "response")

    @cached_property
    def references(self) -> dict[int, list[float]]:
        """The values of `ref`, by element. Raises `InputError` for one that cannot be read."""
        posterior = self.view.posterior
        found: dict[int, list[float]] = {}
        for name, value in (pair for text in self.query.ref for pair in _references(text)):
            try:
                places = posterior.select([name]) if name else range(len(posterior.names))
            except InputError as error:
                raise InputError(error.message, ("query", "ref")) from None
            for place in places:
                found.setdefault(place, []).append(value)
        return found

    def mark(self, sheet: Sheet, panel: "Axes", place: int, *, upright: bool = True) -> None:
        """Draws a line at each reference value of an element."""
        for value in self.references.get(place, []):
            line = panel.axvline if upright else panel.axhline
            sheet.legend["reference"] = line(value, color=GREEN, linestyle="--", linewidth=1.3)

    def elements(self) -> list[int]:
        """Returns the places of the elements that `vars` names, or else of the default ones.

        Raises `InputError` if an overlaid fit has none of them.
        """
        posterior = self.view.posterior
        places = posterior.select(self.query.vars)
        if self.overlay and {posterior.names[p] for p in places}.isdisjoint(
            self.overlay.posterior.names
        ):
            message = "The overlaid fit has none of these parameters."
            raise InputError(message, ("query", "overlay"))
        return places

    def leading(self, most: int) -> tuple[list[int], list[str]]:
        """Returns the elements that there is room for, and a note if some are left out.

        Names in `vars` double the room. Single parameters come before entries of long vectors, and
        among those the ones that mixed worst.
        """
        posterior, places = self.view.posterior, np.array(self.elements())
        most *= 2 if self.query.vars else 1
        if len(places) <= most:
            return places.tolist(), []
        sizes = np.array([owner.size for owner in self.owners])
        mixing = posterior.mixing
        priorities = (
            np.nan_to_num(mixing.ess_bulk[places], nan=np.inf),
            sizes[places],
            ~(mixing.r_hat[places] > _POOR_R_HAT),
            np.isnan(mixing.ess_bulk[places]),
            [place not in self.references for place in places],
        )
        kept = sorted(places[np.lexsort(priorities)[:most]].tolist(), key=lambda p: (sizes[p], p))
        return kept, self.omission(f"Shows {most} of {len(places):,} parameters", "vars")

    def draws(self, place: int) -> list[tuple[Array, str, str]]:
        """Returns an element's draws in each fit that has it, with that fit's colour and label."""
        name = self.view.posterior.names[place]
        return [
            (view.posterior.pooled[view.posterior.names.index(name)], colour, label)
            for view, colour, label in self.layers
            if name in view.posterior.names
        ]

    def name(self, place: int, most: int = 30) -> str:
        """Returns an element's name, cut to about `most` letters."""
        return short(self.view.posterior.names[place], most)


def _references(text: str) -> Iterator[tuple[str | None, float]]:
    """A name may itself hold commas and colons, so a reference ends at its number."""
    at = 0
    while at < len(text):
        match = _REFERENCE.match(text, at)
        if match is None or not abs(float(match[2])) < 1e300:
            message = f"'{text[at:][:100]}' is no reference. Write a name and a number: slope:1.5."
            raise InputError(message, ("query", "ref"))
        yield match[1], float(match[2])
        at = match.end()


type Painter = Callable[[PlotContext], Sheet]


@dataclass(frozen=True)
class Kind:
    """A kind of plot: what draws it, how it is described, and the options and styles it takes."""

    paint: Painter
    about: str
    options: tuple[str, ...]
    styles: tuple[str, ...]


KINDS: dict[str, Kind] = {}


def plot(about: str, *options: str, styles: tuple[str, ...] = ()) -> Callable[[Painter], Painter]:
    """Serves a function as the plot of its name, with these fields of `PlotQuery`."""

    def register(paint: Painter) -> Painter:
        taken = ("format", *options, *(["style"] if styles else []))
        KINDS[paint.__name__] = Kind(paint, about, taken, styles)
        return paint

    return register
