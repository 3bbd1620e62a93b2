"""`ar(t)`, `ma(t)`, `arma(t)` and `rw(t)`: processes in time.

A normal response has them as its errors, where they are integrated out. Any other predictor gains a
latent process.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, override

from bayesd.inference.formulas.covariates import columns_in, in_data
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import WIDTH, scale_text
from bayesd.inference.formulas.script import Declaration
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression, Name
from bayesd.inference.model.building.arguments import literal_label
from bayesd.inference.model.building.timing import timeline_for
from bayesd.inference.model.distributions.domains import POSITIVE, REAL, SIGNED_FRACTION
from bayesd.inference.model.time.processes import MOST_ORDER
from bayesd.inference.tables.timeline import Timeline

# How much wider than an intercept's prior that of each series' first level is.
_START = 2


@dataclass(frozen=True)
class SerialTerm(FormulaTerm):
    """A process over the steps of each series, or with `gr=false` one that all series share."""

    position = 3

    time: Expression | None = None
    gr: Expression | None = None

    @property
    @override
    def clock(self) -> dict[str, Expression]:
        named = {"time": self.time, "series": self.gr}
        return {role: own for role, own in named.items() if own and not _is_absent(own)}

    @property
    @override
    def inputs(self) -> Sequence[Expression]:
        return ()  # The table holds its columns as its time and series.

    @override
    def inherited(self) -> None:
        return None

    def timeline(self, predictor: LinearPredictor) -> Timeline:
        """Returns the steps that it runs over. Raises `GraphError` if there are none."""
        for column in self.clock.values():
            columns_in(predictor.reader.source, column, predictor.script.scope.table)
            if not isinstance(column, Name):
                raise GraphError(f"{self.function} takes plain columns for its time and its gr=.")
        table = predictor.script.scope.table
        return timeline_for(f"{self.function}()", table, shared=self.is_shared)

    @property
    def is_shared(self) -> bool:
        """Whether all rows of a time lie on one path, whatever their series."""
        return bool(self.gr and literal_label(self.gr) == "false")

    def whole_number(self, predictor: LinearPredictor, key: str, default: int, most: int) -> int:
        """Returns the whole number in one of its fields."""
        found = predictor.reader.cells(own)[0] if (own := getattr(self, key)) else default
        if found % 1 or not 0 <= found <= most:
            raise GraphError(f"in {self.function}, {key} is a whole number, up to {most}.")
        return int(found)

    def add(
        self,
        predictor: LinearPredictor,
        outcome: str | None,
        name: str,
        law: str,
        options: dict[str, str],
    ) -> None:
        """Adds a latent process with these options to an outcome's sum."""
        given = [f"{k}={v}" for k, v in (options | self.placing(predictor)).items()]
        call = f"{law}({', '.join(given)})"
        predictor.add(outcome, [predictor.script.draw(name, "", call)])

    def placing(self, predictor: LinearPredictor) -> dict[str, str]:
        """Returns the options that name its time and series."""
        timeline = self.timeline(predictor)
        found = {"time": in_data(timeline.time)}
        if timeline.table.series:
            found["series"] = in_data(timeline.series) if timeline.series else "false"
        return found

    def errors(self, predictor: LinearPredictor, *keys: str) -> dict[str, str] | None:
        """Returns the options of the likelihood, if it can take this process under these keys."""
        options, timeline = predictor.script.errors.get(predictor.prefix), self.timeline(predictor)
        is_apart = timeline.series == timeline.table.series
        if options is None or not is_apart or timeline.has_repeats:
            return None
        if not options.keys().isdisjoint(keys):
            raise GraphError(f"give {self.function}() once.")
        options |= self.placing(predictor)
        return options


def _is_absent(argument: Expression) -> bool:
    """`NA` is how brms leaves one out."""
    is_missing = isinstance(argument, Name) and argument.name == "NA"
    return is_missing or literal_label(argument) == "false"


def _suffix(outcome: str | None) -> str:
    return "" if outcome is None else f"_{outcome}"


@dataclass(frozen=True)
class Arma(SerialTerm):
    """A stationary, invertible process. Its partial autocorrelations have uniform priors."""

    function = "arma"
    usual: ClassVar[tuple[int, int]] = (1, 1)

    p: Expression | None = None
    q: Expression | None = None
    cov: Expression | None = field(default=None, kw_only=True)
    """In brms it asks for the exact likelihood, which is always used here."""

    @override
    def write(self, predictor: LinearPredictor) -> None:
        script, timeline = predictor.script, self.timeline(predictor)
        if not self.is_shared:
            timeline.require_single_rows(f"{self.function}()")
        pairs = zip(("ar", "ma"), "pq", self.usual, strict=True)
        orders = {
            key: self.whole_number(predictor, own, usual, MOST_ORDER) for key, own, usual in pairs
        }
        if not (orders := {key: order for key, order in orders.items() if order}):
            raise GraphError(f"{self.function} needs an order of at least 1.")
        errors = self.errors(predictor, *orders)
        for outcome in predictor.outcomes:
            options = {
                k: _coefficients(predictor, k, n, _suffix(outcome)) for k, n in orders.items()
            }
            if errors is not None:
                errors |= options
                continue
            name = f"{predictor.prefix}{{}}{_suffix(outcome)}"
            sigma = script.parameter(
                Declaration(name.format("sderr"), domain=POSITIVE),
                f"HalfNormal({scale_text(WIDTH * predictor.scale.step)})",
            )
            path = script.free_name(name.format(f"{self.function}({timeline.time})"))
            self.add(predictor, outcome, path, "ARMA", {"sigma": sigma} | options)


def _coefficients(predictor: LinearPredictor, key: str, order: int, suffix: str) -> str:
    """A prior of the user's is for the coefficients themselves, as in brms."""
    script, name = predictor.script, f"{predictor.prefix}{key}{suffix}"
    declaration = Declaration(
        name,
        shape=(order,),
        labels=[str(k + 1) for k in range(order)],
        domain=SIGNED_FRACTION if order == 1 else REAL,
    )
    if script.prior_key(declaration):
        return script.parameter(declaration, "")
    prior = f"Uniform(-1, 1, shape={order}, hidden=true)"
    partials = script.draw(script.free_name(f"{name}_partial"), "", prior)
    return script.derive(name, f"{'-' * (key == 'ma')}autoregression({partials})")


@dataclass(frozen=True)
class Autoregression(Arma):
    """`ar(t, p=1)`."""

    function = "ar"
    usual = (1, 0)


@dataclass(frozen=True)
class MovingAverage(Arma):
    """`ma(t, q=1)`."""

    function = "ma"
    usual = (0, 1)

    p: Expression | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class RandomWalk(SerialTerm):
    """A local level or, of order 2, a smooth trend. One series starts from the intercept."""

    function = "rw"

    order: Expression | None = None

    @override
    def write(self, predictor: LinearPredictor) -> None:
        timeline, step = self.timeline(predictor), WIDTH * predictor.scale.step
        if not (order := self.whole_number(predictor, "order", 1, 2)):
            raise GraphError("in rw, order is 1 or 2.")
        options = {"order": "2", "slope": scale_text(step)} if order == 2 else {}
        options |= {"start": scale_text(_START * step)} if timeline.labels[1:] else {}
        errors = self.errors(predictor, "walk")
        for outcome in predictor.outcomes:
            name = f"{predictor.prefix}rw({timeline.time}){_suffix(outcome)}"
            sigma = predictor.script.parameter(
                Declaration(f"{name}_sigma", domain=POSITIVE), f"HalfNormal({scale_text(step)})"
            )
            if errors is None:
                self.add(predictor, outcome, name, "RandomWalk", {"sigma": sigma} | options)
            else:
                errors |= {"walk": sigma} | options
