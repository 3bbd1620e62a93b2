"""The contract of a formula term."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.algebra import Algebra, Atom, Interaction
from bayesd.inference.formulas.covariates import CovariateReader, Covariates
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.language.syntax import Call, Expression, Source
from bayesd.inference.model.building.arguments import from_call
from bayesd.schemas.errors import InputError


@dataclass(frozen=True)
class FormulaTerm(ABC):
    """One addend of a formula's right side, such as `offset(log(hours))` or `(1 + x|school)`.

    A term is a frozen dataclass in a module of this package. One that is written as a call needs
    only `function`, a field for each argument, and `write`. Terms that are equal count once.

    It is read without the data, and then writes statements from them. Every result, in new rows
    too, comes from those statements alone: the term is not asked again. So it freezes a value at
    the fit by writing it as a number, or as a call that the language freezes, such as `mean(x)`.
    An update keeps the statements, and takes only their default priors from a second `write`.
    """

    function: ClassVar[str | None] = None
    """The name that calls it. A hint in `dialects` for that name gives way to the term."""
    position: ClassVar[int] = 1
    """Terms are written in this order, and otherwise in the formula's."""

    @classmethod
    def recognises(cls, expression: Expression) -> bool:
        """Says whether an expression is meant as a term of this kind, well formed or not."""
        return isinstance(expression, Call) and expression.function == cls.function

    @classmethod
    def read(cls, expression: Expression, algebra: Algebra) -> Sequence[Self]:  # noqa: ARG003
        """Returns the terms that a recognised addend stands for, or none to get its `refusal`.

        By default the call's arguments fill its fields, and it raises as `from_call` does.
        """
        assert isinstance(expression, Call)
        return [from_call(cls, expression)]

    @classmethod
    def refusal(cls, expression: Expression, source: Source) -> InputError:
        """Returns the error for a recognised expression that is not read, or not simply added."""
        fault = f"{cls.function}(...) is a term of its own, and can only be added."
        return source.error(fault, expression.start)

    @property
    def inputs(self) -> Sequence[Expression]:
        """The expressions that it reads from the data, other than its atoms and groupings.

        By default these are its arguments. The columns of all three must exist, count when rows
        with gaps are sought, and may not be the response.
        """
        return [value for value in vars(self).values() if isinstance(value, Expression)]

    @property
    def atoms(self) -> Sequence[Atom]:
        """The columns and calls that `write` will look up in the predictor's `covariates`."""
        return ()

    @property
    def groupings(self) -> Sequence[Interaction]:
        """The groups that it gives effects to. Slopes get priors for the spread within them."""
        return ()

    @property
    def clock(self) -> Mapping[str, Expression]:
        """The columns that it names as the `time` or the `series`, by `Claim.role`."""
        return {}

    def inherited(self) -> Self | None:
        """Returns the term as a parameter that follows the mean takes it, or None if it does not.

        A hurdle's `psi` is such a parameter.
        """
        return self

    def spans_intercept(self, covariates: Covariates) -> bool:  # noqa: ARG002
        """Says whether it carries the predictor's level, as an intercept or `0 + region` does."""
        return False

    def varying_slopes(self, reader: CovariateReader) -> list[tuple[frozenset[str], float]]:  # noqa: ARG002
        """Returns its entries in the predictor's `varying`, which other terms' priors allow for."""
        return []

    def known_part(self, reader: CovariateReader) -> Array | float:  # noqa: ARG002
        """Returns what it adds to each row whatever the parameters. Default priors allow for it."""
        return 0

    @abstractmethod
    def write(self, predictor: LinearPredictor) -> None:
        """Declares the term's parameters, and adds its part to each of the predictor's `outcomes`.

        Each name starts with `predictor.prefix`. A parameter declared by `script.parameter` has a
        default prior, in units of `predictor.scale`, that the request's `priors` can replace.
        Raises `GraphError` or `InputError` for data that the term cannot be fitted to.
        """
