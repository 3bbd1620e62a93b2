"""What the values that depend on other steps are in new rows.

Rows after the fitted ones are drawn jointly, given all of those. A row at a fitted time is given
the recorded responses before it, and its predictors take the place of the recorded ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from bayesd.inference.analysis.prediction.groups import Groups
from bayesd.inference.analysis.prediction.time.paths import Drawing, error_paths, latent_path
from bayesd.inference.analysis.prediction.time.places import Places, Window, rows_at
from bayesd.inference.analysis.prediction.time.replay import Reader, Replay, Step, fed_back
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program, Rows
from bayesd.inference.graph.nodes import Given, Node, Parameter, columns_of
from bayesd.inference.model.time.errors import ErrorPart
from bayesd.inference.model.time.history import Historic, Outcome
from bayesd.inference.model.time.lags import Lag, defined_rows, lags_under
from bayesd.inference.model.time.latent import Path
from bayesd.inference.tables.table import Table
from bayesd.inference.tables.timeline import Timeline
from bayesd.schemas.errors import InputError


class Request(Protocol):
    """What the rows of one request share."""

    view: FitView
    model_view: ModelView
    seed: int | None
    groups: Groups
    intervenes: bool
    paths: dict[Any, Any]

    def columns_read(self, node: Node) -> list[str]:
        """Returns the columns that rows must hold for a node."""


class BoundRows(Protocol):
    """New rows, on which the model's nodes can be read."""

    table: Table
    length: int
    known: dict[str, Array]

    def __call__(self, output: Node) -> Node:
        """Returns the same node of these rows."""

    def program(self, bound: Sequence[Node]) -> Program:
        """Returns a program that evaluates bound nodes."""

    def values(self) -> dict[str, Array]:
        """Returns the draws of all that bound nodes read."""

    def take(self, rows: Array) -> "BoundRows":
        """Returns the rows at these places."""


@dataclass(frozen=True)
class Continued:
    """Some of the rows of a continuation."""

    whole: "Continuation"
    at: Array

    def take(self, rows: Array) -> Self:
        """Returns those at these places."""
        return replace(self, at=self.at[rows])

    def bound(self, node: Historic, rows: BoundRows) -> Node:
        """Returns a marked node in these rows. Raises `InputError` if they cannot be continued."""
        whole = self.whole

        def read(draws: Array) -> Node:
            if len(draws) == 1 and not np.isnan(draws).any():
                return Given((), draws[0, self.at], rows=rows.length)
            rows.known[name := f"\0path {id(draws)}"] = draws
            places = Given((), self.at, rows=rows.length)
            return algebra.gather(Parameter(name, shape=draws.shape[1:]), places)

        match node.meaning:
            case Path() as path:
                return read(whole.path(path, path.prior.timeline, latent_path))
            case ErrorPart(errors, part):
                paths = whole.path(errors, errors.timeline, error_paths)
                if part in ("level", "mean"):
                    return read(getattr(paths, part))
                sd = apply("*", rows(errors.sigma), read(paths.stretch))
                shift = apply("*", sd, read(paths.shock))
                return sd if part == "sd" else apply("+", read(paths.mean), shift)
            case Lag() as lag:
                return read(whole.lags[lag])
            case Outcome(columns):
                fresh = rows(node.operands[0])
                if not whole.lags.keys() >= {*columns}:
                    return fresh
                own = [read(whole.lags[name]) for name in columns]
                is_drawn = algebra.pad(read(whole.is_drawn[None] * 1.0), node.rank)
                return apply("where", is_drawn, algebra.stack(own) if node.rank else own[0], fresh)
        return read(np.ones((1, self.at.max() + 1)))  # Any new row can be scored.


class Continuation:
    """The draws of all such values in one table of rows, each made when it is first read.

    Its places are those rows, and then any steps that lags must pass through on the way to them.
    """

    def __init__(
        self,
        request: Request,
        table: Table,
        length: int,
        bind: Callable[[Table, int, Continued], BoundRows],
    ) -> None:
        self._request, self._table, self._length, self._bind = request, table, length, bind
        self._model, self._draws = request.model_view.model, request.view.posterior.draws

    def _rows(self, table: Table, length: int, first: int = 0) -> BoundRows:
        """They are made anew each time, since to keep them would make a cycle."""
        return self._bind(table, length, Continued(self, first + np.arange(length)))

    def _asked(self, timeline: Timeline) -> Places:
        return Places.of(timeline, self._table, self._length, nearest=self._request.intervenes)

    @cached_property
    def _lags(self) -> list[Lag]:
        return lags_under(self._model.nodes)

    @cached_property
    def _window(self) -> Window:
        return self._asked(Timeline.of(self._model.table)).window(self._draws, before=0, past_end=1)

    @cached_property
    def _passed(self) -> Array:
        """The cells of the window that follow a fitted series, and that no row asks about."""
        window = self._window
        is_known = window.places.owners < len(window.places.timeline.labels)
        return np.flatnonzero((window.rows < 0) & (window.places.cells < 0) & is_known)

    def _require_own_groups(self, places: Places) -> None:
        """A series' past is that of its own group. An average over rows may still set it aside."""
        asked, timeline = self._request.groups.asked, places.timeline
        is_other = asked in ("new", "typical") and timeline.series and not self._request.intervenes
        if is_other and (fitted := places.owners[places.owners < len(timeline.labels)]).size:
            raise InputError(
                f"Rows of {timeline.series} '{timeline.labels[fitted[0]]}' continue that series' "
                f"own past, so they cannot be of a {asked} group. For another series, send rows "
                "with a label that the fit has not seen.",
                ("groups",),
            )

    def path[M, P](
        self, meaning: M, timeline: Timeline, draw: Callable[[M, Places, Drawing], P]
    ) -> P:
        """Returns what `draw` makes of a process in all places. No predictor moves it."""
        places, homes = self._asked(timeline), np.arange(self._length)
        self._require_own_groups(places)
        if self._lags and len(self._passed):
            passed, held = self._window.places.take(self._passed), self._window.rows
            following = np.flatnonzero(held >= 0)
            homes = np.r_[homes, held[following[np.searchsorted(following, self._passed)]]]
            owners = np.r_[places.owners, passed.owners * bool(timeline.series)]
            places = Places(timeline, owners, np.r_[places.steps, passed.steps])

        def in_rows(node: Node) -> Array:
            rows = self._rows(self._table, self._length)
            [found] = rows.program([rows(node)])(rows.values())
            return np.broadcast_to(found, (self._length, self._draws))[homes].T

        request, key = self._request, (meaning, places.owners.tobytes(), places.steps.tobytes())
        if key not in request.paths:
            rng = request.view.rng(f"path {len({own for own, *_ in request.paths})}", request.seed)
            drawing = Drawing({**request.view.posterior.values}, self._draws, rng, in_rows)
            request.paths[key] = draw(meaning, places, drawing)
        return request.paths[key]  # type: ignore[no-any-return]

    @cached_property
    def _fitted(self) -> Array:
        """The fitted row of each cell of the window, or -1."""
        return np.asarray(self._window.places.timeline.rows[self._window.places.cells])

    @cached_property
    def _drawn(self) -> Array:
        """A mask of the window's cells in which responses are drawn."""
        window = self._window
        drawn = (self._fitted < 0) & ((window.rows >= 0) | (window.places.cells < 0))
        if self._request.intervenes:
            known = defined_rows(self._model.nodes)
            drawn |= (window.rows >= 0) & (True if known is None else known[self._fitted])
        return np.asarray(drawn)

    @property
    def is_drawn(self) -> Array:
        """A mask of the rows whose responses later ones read."""
        window = self._window
        return np.asarray(
            self._drawn[window.asked] & (window.rows[window.asked] == np.arange(self._length))
        )

    @cached_property
    def lags(self) -> dict[Lag | str, Array]:
        """Each lag and each drawn column in the rows, as (draws or 1, rows)."""
        request, window = self._request, self._window
        self._require_one_course()
        view = request.model_view
        direct = columns_of(*(node for own in view.responses.values() for node in own.law.nodes))
        kept = [name for name in direct if name in self._table]
        step = Step.of(view, self._lags, fed_back(view, kept) if self._drawn.any() else {})
        if fed_back(view, kept):
            self._require_own_groups(window.places)
        left = window.grid.last[window.grid.runs] - window.grid.steps
        inputs = {
            node: self._reader(node, (window.places.cells < 0) & (left >= step.reach(node)))
            for node in step.inputs
            if not (node.rows and {*columns_of(node)} & step.outcomes.keys())
        }
        inputs |= {n: self._recorded(n, self._fitted) for n in step.inputs if n not in inputs}
        before = {lag: self._before(lag) for lag in self._lags}
        firsts = {lag: self._first(lag, lag.first) for lag in self._lags if lag.first}
        nodes = [*step.inputs, *(n for lag in self._lags for n in (lag.source, lag.first) if n)]
        varies = step.outcomes or any(node.varies for node in nodes)
        found = Replay(step, window, self._drawn, inputs, before, firsts).run(
            self._draws if varies else 1, request.view.rng("lags", request.seed)
        )
        return {key: self._explained(key, own[:, window.asked]) for key, own in found.items()}

    def _require_one_course(self) -> None:
        window = self._window
        again = window.rows[window.asked] != np.arange(self._length)
        runs = window.grid.runs[window.asked]
        if (bad := again & (window.grid.steps[window.asked] < window.grid.last[runs])).any():
            place = self._name(window.asked[bad][0])
            raise InputError(
                f"There are two rows for {place}, so it is unclear which of them the later ones "
                "follow. Send each scenario in a request of its own.",
                ("data", window.places.timeline.time),
            )

    def _name(self, cell: int) -> str:
        places = self._window.places
        return places.timeline.name(places.owners[cell], places.steps[cell])

    def _explained(self, key: Lag | str, draws: Array) -> Array:
        """A fitted row may lack a lag, as it did in the fit. A later one may not."""
        if isinstance(key, str) or not (lacking := np.isnan(draws).all(axis=0)).any():
            return draws
        cells = self._window.asked[lacking]
        if len(later := cells[self._window.places.cells[cells] < 0]):
            raise InputError(
                f"At {self._name(later[0])}, a lag reads a step of which nothing is known. Add "
                "the earlier rows with /update, or give the lag a first= for a new series.",
                ("data",),
            )
        if self._request.intervenes and not lacking.all():  # Averages give those rows no weight.
            draws[:, lacking] = draws[:, [np.argmin(lacking)]]
        return draws

    def _spread(
        self, node: Node, parts: Sequence[tuple[Array, Program, dict[str, Array]]]
    ) -> Reader:
        """Reads each part's cells from its program. The rest are NaN."""

        def read(batch: slice) -> Array:
            draws = batch.stop - batch.start if node.varies else 1
            found = np.full((self._window.grid.size, draws, *node.shape), np.nan)
            for cells, program, values in parts:
                [found[cells]] = program({name: own[batch] for name, own in values.items()})
            return found

        return read

    def _in_fit(self, node: Node, rows: Array) -> list[tuple[Array, Program, dict[str, Array]]]:
        table, cells = self._model.table, np.flatnonzero(rows >= 0)
        if not len(cells):
            return []
        program = Program([node], table, Rows(table, rows[cells]))
        return [(cells, program, {**self._request.view.posterior.values})]

    def _recorded(self, node: Node, rows: Array) -> Reader:
        return self._spread(node, self._in_fit(node, rows))

    def _before(self, lag: Lag) -> Reader:
        places, known = self._window.places, defined_rows([lag.source])
        rows = places.timeline.rows_at(places.owners, places.steps - lag.back)
        is_outside = (self._window.grid.ages < lag.back) & (True if known is None else known[rows])
        return self._recorded(lag.source, np.where(is_outside, rows, -1))

    def _first(self, lag: Lag, first: Node) -> Reader:
        places, timeline = self._window.places, self._window.places.timeline
        begins = np.append(timeline.grid.first, 2**62)[places.owners.clip(max=len(timeline.labels))]
        defined = np.ones(1, dtype=bool) if lag.defined is None else lag.defined[self._fitted]
        is_early = (places.steps - lag.back < begins) | ((self._fitted >= 0) & defined)
        read = self._reader(first, np.zeros(len(is_early), dtype=bool))
        return lambda batch: np.where(is_early[:, None], read(batch), np.nan)

    def _reader(self, node: Node, needed: Array) -> Reader:
        """From the rows that hold its columns, or else the fitted ones, or the steps in between."""
        window, values = self._window, self._request.view.posterior.values
        if not node.rows:
            program = Program([node], self._model.table)
            return lambda batch: program({name: own[batch] for name, own in values.items()})[0]
        columns, parts = self._request.columns_read(node), []
        is_read = np.zeros(window.grid.size, dtype=bool)

        def add(rows: BoundRows, cells: Array, at: Array) -> None:
            if all(name in rows.table for name in columns):
                plain = (name for name in columns if name not in self._model.imputations)
                gaps = np.any([rows.table[name].missing()[at] for name in plain], axis=0)
                if len(own := np.flatnonzero(~np.broadcast_to(gaps, len(at)))):
                    part = rows.take(at[own])
                    parts.append((cells[own], part.program([part(node)]), part.values()))
                    is_read[cells[own]] = True

        asked = np.flatnonzero(window.rows >= 0)
        add(self._rows(self._table, self._length), asked, window.rows[asked])
        if count := len(self._passed):
            table = rows_at(self._model, window.places.take(self._passed))
            add(self._rows(table, count, self._length), self._passed, np.arange(count))
        if (lacking := needed & ~is_read).any():
            raise self._lacks(columns, int(np.argmax(lacking)))
        return self._spread(node, parts + self._in_fit(node, np.where(is_read, -1, self._fitted)))

    def _lacks(self, columns: Sequence[str], cell: int) -> InputError:
        row, timeline = self._window.rows[cell], self._window.places.timeline
        own = [name for name in columns if name not in timeline.columns] or [*timeline.columns]
        absent = (n for n in own if n not in self._table or self._table[n].missing()[row])
        name = next(absent, own[0])
        return InputError(
            f"The forecast needs '{name}' at {self._name(cell)}, as later steps follow from it. "
            "Give a row with its value for every step after the fitted ones.",
            ("data", name),
        )
