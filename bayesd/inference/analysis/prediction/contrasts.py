"""Sets the averages at a variable's values against one another, within each draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesd.inference.analysis.bands import FIGURES, describe
from bayesd.inference.analysis.blockwise import in_runs
from bayesd.inference.analysis.prediction.binding import MOST_VALUES
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.statistics.circular import wrapped
from bayesd.schemas.errors import InputError
from bayesd.schemas.prediction import Cell, ContrastScale, Effect, EffectsRequest
from bayesd.schemas.results import Caution

_MOST_PAIRS = 100_000


def _share(draws: Array, holds: Array) -> Array:
    return np.where(np.isnan(draws).any(axis=1), np.nan, holds.mean(axis=1))


@dataclass
class Comparison:
    """The predictions and contrasts of one response, which is given one value's draws at a time.

    All draws have the axes (labels, draws).
    """

    response: ResponseView
    labels: Sequence[dict[str, Any]]
    values: Sequence[Cell]
    firsts: Sequence[int]
    """For each value, the place of the first that equals it. A repeat is no rival of itself."""
    request: EffectsRequest
    scale: ContrastScale
    predictions: list[Effect] = field(default_factory=list)
    contrasts: list[Effect] = field(default_factory=list)
    warnings: list[Caution] = field(default_factory=list)

    def __post_init__(self) -> None:
        name = self.response.name
        if self.response.is_circular and self.scale != "difference":
            raise InputError(f"'{name}' is an angle, which has only differences.", ("scale",))
        if self.scale == "odds_ratio" and self.response.is_open_ended:
            raise self._no_odds()
        if self.request.rope and self.request.rope[0] < 0 and self.scale != "difference":
            message = "On a scale of ratios, 'rope' lies around 1, as in [0.95, 1.05]."
            raise InputError(message, ("rope",))
        self._references: list[tuple[Cell, Array]] = []
        self._contest, self._added = _Contest(), 0
        self._sign = 1 if self.request.best == "highest" else -1
        self._open_ended = self.response.is_open_ended or self.scale == "hazard_ratio"

    def add(self, value: Cell, draws: Array) -> None:
        """Takes the next value's averages, and sorts them. Raises `InputError` past a limit."""
        kind, count = self.request.contrasts, len(self.values)
        pairs = len(draws) * count * (count - 1) // 2
        if kind == "pairwise" and (pairs > _MOST_PAIRS or count * draws.size > MOST_VALUES):
            message = f"{pairs:,} contrasts are too many. Choose fewer 'values', or groups in 'by'."
            raise InputError(message, ("contrasts",))
        if self.scale == "odds_ratio" and ((draws < -1e-9) | (draws > 1 + 1e-9)).any():
            raise self._no_odds()
        with np.errstate(all="ignore"):
            if self.scale == "hazard_ratio":
                draws = np.exp(draws)
            for reference, before in self._references:
                self.contrasts += self._contrasts(draws, before, value=value, reference=reference)
            if self.firsts[self._added] == self._added:
                self._contest.enter(self._sign * draws)
        self._added += 1
        if kind == "sequential":
            self._references.clear()
        if kind == "pairwise" or not self._references:
            self._references.append((value, draws.copy()))
        self.predictions += self.described(draws, circular=self.response.is_circular, value=value)

    def finish(self) -> None:
        """Gives each prediction its chance of being the best, and its expected loss."""
        if self.response.is_circular:
            return
        means = np.array([each.mean for each in self.predictions], dtype=float)
        means = self._sign * means.reshape(len(self.values), -1)
        with np.errstate(all="ignore"):
            losses = np.maximum(self._contest.mean_of_best() - means, 0) + 0 * means.sum(axis=0)
        chances = self._contest.chances()[np.unique(self.firsts, return_inverse=True)[1]]
        figures = zip(chances.ravel().tolist(), losses.ravel().tolist(), strict=True)
        for prediction, (chance, loss) in zip(self.predictions, figures, strict=True):
            prediction.p_best, prediction.expected_loss = chance, loss

    def described(self, draws: Array, *, circular: bool = False, **fields: Any) -> list[Effect]:
        """Returns an entry for each label. It sorts the draws."""
        return self._described(draws, self._open_ended, circular, fields)

    def _described(
        self, draws: Array, open_ended: bool, circular: bool, fields: dict[str, Any]
    ) -> list[Effect]:
        def work(run: slice) -> Array:
            return describe(draws[run], self.request, open_ended=open_ended, circular=circular)

        table = np.concatenate(in_runs(work, *draws.shape))
        rows = np.column_stack([table, _share(draws, draws > 0)]).tolist()
        return [
            Effect(**label, **fields, **dict(zip((*FIGURES, "p_positive"), row, strict=True)))
            for label, row in zip(self.labels, rows, strict=True)
        ]

    def _contrasts(self, after: Array, before: Array, **fields: Cell) -> list[Effect]:
        circular, is_ratio = self.response.is_circular, self.scale != "difference"
        change = wrapped(after - before) if circular else after - before
        draws = after / before if is_ratio else change
        if self.scale == "odds_ratio":
            draws *= (1 - before) / (1 - after)
        low, high = self.request.rope or (np.nan, np.nan)
        inside, rises = _share(draws, (low <= draws) & (draws <= high)), _share(change, change > 0)
        found = self._described(draws, self._open_ended or is_ratio, circular, fields)
        crosses = (before.min(axis=1) <= 0) & (before.max(axis=1) >= 0) & is_ratio
        for place, contrast in enumerate(found):
            contrast.p_rope = float(inside[place]) if self.request.rope else None
            if is_ratio:
                contrast.p_positive = float(rises[place])
            if crosses[place]:
                contrast.mean = contrast.sd = None
        if crosses.any() and not self.warnings:
            self.warnings.append(_unstable(self.response.name, fields["reference"]))
        return found

    def _no_odds(self) -> InputError:
        message = f"The mean of '{self.response.name}' is no probability, so it has no odds."
        return InputError(f"{message} Use the scale 'ratio' or 'difference'.", ("scale",))


def _unstable(response: str, reference: Cell) -> Caution:
    return Caution(
        code="unstable_ratio",
        message=f"At {reference}, the mean of '{response}' may be on either side of zero. A ratio "
        "to it has no mean, and can take either sign whichever of the two is higher.",
        remedy="Use the scale 'difference'.",
    )


class _Contest:
    """Which entrants are the highest in each draw, without keeping their draws."""

    def __init__(self) -> None:
        self._best: Array = np.array(-np.inf)
        self._since: Array = np.array(0)
        """The first entrant to have reached it."""
        self._led: list[Array] = []
        """For each entrant, a bit for each draw in which none before it was higher."""

    def enter(self, draws: Array) -> None:
        self._since = np.where(draws > self._best, np.uint8(len(self._led)), self._since)
        self._led.append(np.packbits(draws >= self._best, axis=1))
        self._best = np.maximum(self._best, draws)

    def mean_of_best(self) -> Array:
        return np.asarray(self._best.mean(axis=1))

    def chances(self) -> Array:
        """Each one's probability of being the highest, with ties shared: (entrants, labels)."""

        def wins(entrant: int) -> Array:
            led = np.unpackbits(self._led[entrant], axis=1, count=self._best.shape[1])
            return np.asarray(led & (self._since <= entrant))

        entrants = range(len(self._led))
        tied = np.maximum(sum(map(wins, entrants)), 1)
        return np.array([_share(self._best, wins(entrant) / tied) for entrant in entrants])
