"""Collects the statements of an expansion, with the user's priors in place of the defaults."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesd.inference.arrays import Shape
from bayesd.inference.formulas.algebra import without_spaces
from bayesd.inference.formulas.covariates import columns_in, rewritten
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.language import syntax
from bayesd.inference.language.parser import parse_expression
from bayesd.inference.language.syntax import Source
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.distributions.domains import REAL, ZERO_OR_POSITIVE, Domain
from bayesd.inference.model.laws import Censored, Law
from bayesd.inference.tables.names import spell
from bayesd.schemas.errors import InputError, did_you_mean, listing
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

    def _require_suitable(self, law: Law, scope: Scope) -> None:
        by_row = any(node.rows for node in law.nodes)
        if by_row or law.event or algebra.common_shape([law.batch, self.shape]) != self.shape:
            raise GraphError(f"'{self.name}' needs the prior of one number, such as Normal(0, 1).")
        if law.support.discrete or law.support is ZERO_OR_POSITIVE or isinstance(law, Censored):
            raise GraphError(f"'{self.name}' needs a continuous prior.")
        limits = (self.domain.lower, self.domain.upper)
        for end, limit, beyond in zip(law.bounds(), limits, (np.less, np.greater), strict=True):
            if limit is not None and (end is None or beyond(scope.cells(end), limit).any()):
                example = "HalfNormal(1)" if self.domain.upper is None else "Beta(2, 2)"
                raise GraphError(
                    f"'{self.name}' must be {self.domain.words}, but {law.name} gives other "
                    f"values too. Use a prior such as {example}."
                )


class Script:
    """The statements of an expansion so far. No two define the same name.

    A method that defines a name returns it as a statement spells it, and raises `InputError` if it
    is taken.
    """

    def __init__(self, scope: Scope, priors: Mapping[str, str], limits: Limits) -> None:
        self.scope = scope
        self.statements: list[str] = []
        self.keys: list[str] = []
        """Those that a prior can have."""
        self.defaults: dict[str, str] = {}
        """The default priors that were written, by parameter."""
        self._limits = limits
        self._priors = priors
        self._spellings = {_loosely(key): key for key in priors}
        self._used: set[str] = set()
        self._names: set[str] = set()
        self._length = 0

    def write(self, statement: str, *, first: bool = False) -> None:
        """Adds a statement at the end, or `first`. Raises `InputError` past a limit.

        The limits hold for an expansion too, so that it can be sent back as it is.
        """
        self.statements.insert(0 if first else len(self.statements), statement)
        self._length += len(statement)
        self.require_within("max_statements", len(self.statements))
        self.require_within("max_statement_length", len(statement))
        self.require_within("max_model_length", self._length)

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

    def free_name(self, name: str) -> str:
        """Returns a name, with underscores added until no statement or column has it."""
        while name in self._names or name in self.scope.table:
            name += "_"
        return name

    def derive(self, name: str, expression: str, *, first: bool = False) -> str:
        """Writes the derived value `name = expression`."""
        self.write(f"{self._claim(name)} = {expression}", first=first)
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
        word = "param " * (name in self.scope.table)
        self.write(f"{word}{self._claim(name)}{index} ~ {distribution}")
        return spell(name)

    def parameter(self, declaration: Declaration, default: str) -> str:
        """Writes a parameter with the user's prior for it, or else with the default.

        Raises `InputError` if the user's prior does not suit it.
        """
        self.keys.append(declaration.name)
        key = self.prior_key(declaration)
        self._used.add(key or "")
        if key is None:
            self.defaults[declaration.name] = default
        prior = default if key is None else self._users_prior(key, declaration)
        return self.draw(
            declaration.name, declaration.index, with_options(prior, declaration.options)
        )

    def prior_key(self, declaration: Declaration) -> str | None:
        """Returns the key of the user's prior for a parameter: its name, its term's, or None."""
        for name in (declaration.name, declaration.term or declaration.name):
            if key := name if name in self._priors else self._spellings.get(_loosely(name)):
                return key
        return None

    def users_law(self, name: str) -> Law | None:
        """Returns the prior that the user gives a scalar parameter of that name, if any."""
        declaration = Declaration(name)
        if (key := self.prior_key(declaration)) is None:
            return None
        source = Source(self._users_prior(key, declaration), ("model", "priors", key), "the prior")
        return law_of(Translator(self.scope, source), parse_expression(source, self._limits))

    def finish(self) -> None:
        """Raises if there is no parameter, or a prior of the user's that none has taken."""
        if not self.keys:
            raise GraphError("there is no parameter to fit.")
        for key in self._priors:
            if key not in self._used:
                hint = did_you_mean(key.partition("[")[0], self.keys)
                raise InputError(
                    f"No parameter takes the prior for '{key[:200]}'.{hint} "
                    f"Priors can be given for {listing(self.keys, 30)}.",
                    ("model", "priors", key),
                )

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

    def _users_prior(self, key: str, declaration: Declaration) -> str:
        source = Source(self._priors[key], ("model", "priors", key), "the prior")
        call, table = parse_expression(source, self._limits), self.scope.table
        translator = Translator(self.scope, source)
        require_complete(table, columns_in(source, call, table))
        with translator.at(call):
            return declaration.checked_prior(call, translator)


def left_to_default(names: Iterable[str], priors: Iterable[str]) -> list[str]:
    """Returns those of an expansion's parameters that no key of the priors names."""
    given = set(map(_loosely, priors))
    return [name for name in names if _loosely(name) not in given]


def _loosely(key: str) -> str:
    """`z:x` is `x:z`, and spaces and backticks make no difference."""
    return ":".join(sorted(without_spaces(key.replace("`", "")).split(":")))
