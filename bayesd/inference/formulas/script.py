"""Collects the statements of an expansion, with the user's priors in place of the defaults."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, cast

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.formulas.covariates import columns_in, rewritten
from bayesd.inference.formulas.prior_keys import PriorKeys
from bayesd.inference.formulas.shrinkage import SHRINKAGES
from bayesd.inference.formulas.stan_priors import respelt
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.language import syntax
from bayesd.inference.language.parser import parse_expression
from bayesd.inference.language.syntax import Source
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.distributions.domains import INCREASING, REAL, Domain
from bayesd.inference.model.laws import Censored, Law
from bayesd.inference.tables.names import spell
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

LOC = ("model", "formula")


def quoted(label: str) -> str:
    """Returns a label as a text of the statement language, in quotes and escaped."""
    return '"{}"'.format(label.replace("\\", "\\\\").replace('"', '\\"'))


def label_list(labels: Iterable[str]) -> str:
    """Returns labels as a list of the statement language: `["A", "B"]`."""
    return f"[{', '.join(map(quoted, labels))}]"


def subscript(items: Sequence[str]) -> str:
    """Returns the index `[a, b]` for these items, or nothing if there are none."""
    return f"[{', '.join(items)}]" if items else ""


def with_options(call: str, options: Sequence[str]) -> str:
    """Returns the text of a call with further arguments, such as `shape=2`, at its end."""
    start = call[:-1].rstrip().removesuffix(",")
    return f"{start}{', ' * (not start.endswith('('))}{', '.join(options)})" if options else call


@dataclass(frozen=True)
class Declaration:
    """A parameter that takes a prior, and all that its statement says apart from that prior."""

    name: str
    index: str = ""
    shape: Shape = ()
    """Of one level's entries."""
    labels: Sequence[str] = ()
    """Of the last axis."""
    domain: Domain = REAL
    ordered: bool = False
    term: str | None = None
    """Another key for its prior."""
    classes: Sequence[str] = ()
    """The keys that it shares with others of its kind, such as `*`. The fullest comes first."""
    changes: Callable[[], Array] = lambda: np.ones(())
    """For a slope: the change in its predictor by which a shrinkage prior measures it."""

    @property
    def keys(self) -> list[str]:
        """All the keys for its prior, in the order in which they win."""
        return [self.name, *filter(None, [self.term]), *self.classes]

    @property
    def options(self) -> list[str]:
        """The keywords that give its shape, labels and order to any prior."""
        options = []
        if len(self.shape) > bool(self.labels):
            options.append(f"shape={list(self.shape) if self.shape[1:] else self.shape[0]}")
        if self.labels:
            options.append(f"labels={label_list(self.labels)}")
        return options + ["ordered=true"] * self.ordered

    def checked_prior(self, call: syntax.Expression, translator: Translator) -> str:
        """Returns a user's prior for it as a statement writes it, without its `options`.

        Raises `GraphError` unless that is a continuous distribution of one number in its `domain`.
        A parameter that takes another kind of prior overrides this.
        """
        scope, law = translator.scope, law_of(translator, call)
        checks.check_arguments(law, scope)
        self._require_suitable(law, scope)
        text = rewritten(translator.source, call, scope.table)
        while text.startswith("("):
            text = text[1:-1].strip()
        return text

    def fixed_value(self, call: syntax.Call, translator: Translator) -> str:
        """Returns the text of its value under the prior `constant(v)`, or raises `GraphError`."""
        given = bind(call, ["const"], ["const"])
        if not given or self.domain.rank > 1:
            raise GraphError("constant(v) fixes a number or a vector at v.")
        node = translator.node(given["const"])
        if node.rows or algebra.common_shape([node.shape, self.shape]) != self.shape:
            raise GraphError(f"'{self.name}' cannot be fixed at {node.describe()}.")
        value = np.broadcast_to(translator.scope.cells(node)[0], self.shape)
        for domain in (self.domain, INCREASING)[: 1 + self.ordered]:
            if not domain.contains(value).all():
                raise GraphError(f"'{self.name}' must be {domain.words}.")
        text = str(value.tolist())
        return f"labelled({text}, {label_list(self.labels)})" if self.labels else text

    def _require_suitable(self, law: Law, scope: Scope) -> None:
        by_row = any(node.rows for node in law.nodes)
        if by_row or law.event or algebra.common_shape([law.batch, self.shape]) != self.shape:
            raise GraphError(f"'{self.name}' needs the prior of one number, such as Normal(0, 1).")
        if law.support.discrete or law.support.atoms or isinstance(law, Censored):
            raise GraphError(f"'{self.name}' needs a continuous prior.")
        limits = (self.domain.lower, self.domain.upper)
        for end, limit, beyond in zip(law.bounds(), limits, (np.less, np.greater), strict=True):
            if limit is not None and (end is None or beyond(scope.cells(end), limit).any()):
                example = "HalfNormal(1)" if self.domain.upper is None else "Beta(2, 2)"
                raise GraphError(
                    f"'{self.name}' must be {self.domain.words}, but {law.name} gives other "
                    f"values too. Use a prior such as {example}, or a lower-case one, such as "
                    "normal(0, 1), which is cut to that range."
                )


class Deferred(Protocol):
    """Statements that depend on terms yet to come, perhaps in other formulas."""

    def write(self) -> None:
        """Writes them."""


class Script:
    """The statements of an expansion so far. No two define the same name.

    A method that defines a name returns it as a statement spells it, and raises `InputError` if it
    is taken.
    """

    def __init__(
        self,
        scope: Scope,
        priors: Mapping[str, str],
        limits: Limits,
        means: Collection[str] = ("",),
    ) -> None:
        self.scope = scope
        self.means = means
        """The prefixes of the responses' means."""
        self.rows: dict[str, int] = {}
        """How many rows each linear predictor has, by its prefix."""
        self.steps: dict[str, float] = {}
        """The unit of each one's default priors."""
        self.noise: dict[str, str] = {}
        """The text of a response's one sigma, by the prefix of each predictor of its mean."""
        self.errors: dict[str, dict[str, str]] = {}
        """The likelihood's options, by the prefix of each mean whose errors may be serial."""
        self.statements: list[str] = []
        self.defaults: dict[str, str] = {}
        """The default priors that were written, by parameter."""
        self.fixed: set[str] = set()
        """The parameters that the user has made constants, as a statement spells them."""
        self._limits = limits
        self._priors = priors
        self._keys = PriorKeys(priors)
        self._deferred: dict[Hashable, Deferred] = {}
        self._reserved: set[str] = set()
        self._names: set[str] = set()
        self._length, self._has_draws = 0, False
        self._leading = self._observed = 0
        """How many statements were written `first`, and how many of them for earlier responses."""

    def write(self, statement: str, *, first: bool = False) -> None:
        """Adds a statement last, or `first` of its response's. Raises `InputError` past a limit.

        The limits hold for an expansion too, so that it can be sent back as it is.
        """
        self.statements.insert(self._observed if first else len(self.statements), statement)
        self._leading += first
        self._length += len(statement)
        self.require_within("max_statements", len(self.statements))
        self.require_within("max_statement_length", len(statement))
        self.require_within("max_model_length", self._length)

    def observe(self, left: str, likelihood: str) -> None:
        """Writes a response's likelihood: after those of earlier ones, before its own mean."""
        self.write(f"{left} ~ {likelihood}", first=True)
        self._observed = self._leading

    def require_within(self, limit: str, amount: int) -> None:
        """Raises `InputError` if an amount is past the limit of that name."""
        if amount > getattr(self._limits, limit):
            raise InputError(f"The formula expands past {self._limits.describe(limit)}.", LOC)

    def node(self, text: str, origin: Source, position: int) -> Node:
        """Returns the node of an expression of the data, which a term has written.

        A fault is an `InputError` at that place in the term's own formula.
        """
        source = Source(text, origin.loc)
        try:
            return Translator(self.scope, source).node(parse_expression(source, self._limits))
        except InputError as error:
            fault = error.message.partition(", at position ")[2].partition(": ")[2]
            raise origin.error(fault, position) if fault else error from None

    def defines(self, name: str) -> bool:
        """Whether a statement has that name on its left."""
        return name in self._names

    def free_name(self, name: str) -> str:
        """Returns a name, with underscores added until no statement or column has it."""
        while name in self._names or name in self._reserved or name in self.scope.table:
            name += "_"
        return name

    def reserve(self, name: str) -> str:
        """Returns a `free_name`, not yet spelt, and keeps it for a statement that comes later."""
        self._reserved.add(name := self.free_name(name))
        return name

    def deferred[T: Deferred](self, key: Hashable, make: Callable[[], T]) -> T:
        """Returns what several terms add to under one key. It is written after all formulas."""
        if key not in self._deferred:
            self._deferred[key] = make()
        return cast("T", self._deferred[key])

    def derive(self, name: str, expression: str, *, index: str = "", first: bool = False) -> str:
        """Writes the derived value `name = expression`."""
        self.write(f"{self._claim(name)}{index} = {expression}", first=first)
        return spell(name)

    def named(self, name: str, expression: str, *, has_rows: bool) -> str:
        """Returns an operand for a predictor: a derived value, or itself if it has no rows.

        That would be listed in the summary.
        """
        if has_rows:
            return self.derive(self.free_name(name), expression, first=True)
        return f"({expression})" if expression.startswith("1 /") else expression

    def draw(self, name: str, index: str, distribution: str) -> str:
        """Writes a parameter whose distribution is structure, which no user's prior replaces."""
        word, self._has_draws = "param " * (name in self.scope.table), True
        self.write(f"{word}{self._claim(name)}{index} ~ {distribution}")
        return spell(name)

    def parameter(self, declaration: Declaration, default: str) -> str:
        """Writes a parameter with the user's prior for it, or else with the default.

        Raises `InputError` if the user's prior does not suit it.
        """
        name, index = declaration.name, declaration.index
        self._keys.note(declaration.keys, declaration.classes)
        if (key := self.prior_key(declaration)) is None:
            self.defaults[name] = default
            return self.draw(name, index, with_options(default, declaration.options))
        call, translator = self._read(key)
        with translator.at(call):
            if isinstance(call, syntax.Call) and call.function == "constant":
                value = declaration.fixed_value(call, translator)
                self.fixed.add(spell(name))
                self.write(
                    f"{'param ' * (name in self.scope.table)}{self._claim(name)}{index} = {value}"
                )
                return spell(name)
            if isinstance(call, syntax.Call) and call.function in SHRINKAGES:
                prior = self._shrunk(declaration, key, call, translator)
            else:
                prior = self._checked(declaration, call, translator)
        return self.draw(name, index, with_options(prior, declaration.options))

    def prior_key(self, declaration: Declaration) -> str | None:
        """Returns the fullest of the user's keys that covers a parameter, or None."""
        return next(iter(self._keys.matching(declaration.keys)), None)

    def users_law(self, name: str, classes: Sequence[str] = ()) -> Law | None:
        """Returns the distribution that the user gives a scalar parameter of that name, if any.

        A constant counts as a normal one that is as wide as it is large.
        """
        declaration = Declaration(name, classes=classes)
        if (key := self.prior_key(declaration)) is None:
            return None
        call, translator = self._read(key)
        with translator.at(call):
            if isinstance(call, syntax.Call) and call.function == "constant":
                value = float(declaration.fixed_value(call, translator))
                text = f"Normal({value}, {abs(value) or 1})"
            elif isinstance(call, syntax.Call) and call.function in SHRINKAGES:
                return None
            else:
                text = self._checked(declaration, call, translator)
        call, translator = self._parsed(replace(translator.source, text=text))
        return law_of(translator, call)

    def take_prior(self, name: str) -> Law | None:
        """Returns `users_law` for a value that is derived, whose prior the caller will write.

        Raises `InputError` for a constant, which is no distribution.
        """
        self._keys.note([name], ())
        if key := self.prior_key(Declaration(name)):
            call, translator = self._read(key)
            if isinstance(call, syntax.Call) and call.function == "constant":
                fault = f"'{name}' follows from other parameters here, so it cannot be fixed."
                raise translator.source.error(fault)
        return self.users_law(name)

    def finish(self) -> None:
        """Writes what was deferred. Raises if the model, or a key of `priors`, has no parameter."""
        for each in self._deferred.values():
            each.write()
        if not (self._keys.names or self._has_draws):
            raise GraphError("there is no parameter to fit.")
        self._keys.require_matched()

    def _shrunk(
        self, declaration: Declaration, key: str, call: syntax.Call, translator: Translator
    ) -> str:
        """Writes a slope's own part of a shrinkage prior, and returns its prior given that."""
        if not (declaration.classes and declaration.classes[0].endswith("*")):
            raise GraphError(f"{call.function} is a prior for slopes, as under the key '*'.")
        prefix, kind = declaration.classes[0].removesuffix("*"), SHRINKAGES[call.function]
        shrinkage = self.deferred((kind, key, prefix), lambda: kind(call, translator, self, prefix))
        if not declaration.index and not declaration.options:
            return f"Normal(0, {shrinkage.sd(shrinkage.next_local(), declaration.changes())})"
        prior = with_options(shrinkage.local_prior, [*declaration.options, "hidden=true"])
        local = self.draw(self.free_name(f"{declaration.name}_local"), declaration.index, prior)
        shrinkage.locals.append(local)
        return f"Normal(0, {shrinkage.sd(local, declaration.changes())})"

    def _claim(self, name: str) -> str:
        if name in self._names:
            remedy = (
                f"Rename that column, or write I({spell(name)})."
                if name in self.scope.table
                else "Give each term once for each group."
            )
            raise InputError(f"Two parameters would be named '{name}'. {remedy}", LOC)
        self._names.add(name)
        return spell(name)

    def _read(self, key: str) -> tuple[syntax.Expression, Translator]:
        source = Source(self._priors[key], ("model", "priors", key), "the prior")
        call, translator = self._parsed(source)
        require_complete(self.scope.table, columns_in(source, call, self.scope.table))
        return call, translator

    def _parsed(self, source: Source) -> tuple[syntax.Expression, Translator]:
        return parse_expression(source, self._limits), Translator(self.scope, source)

    def _checked(
        self, declaration: Declaration, call: syntax.Expression, translator: Translator
    ) -> str:
        if text := respelt(call, translator, declaration.domain, declaration.shape):
            call, translator = self._parsed(replace(translator.source, text=text))
        return declaration.checked_prior(call, translator)
