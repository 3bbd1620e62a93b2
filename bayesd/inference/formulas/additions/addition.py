"""The contract of an addition to a response."""

from dataclasses import dataclass
from typing import ClassVar

from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.language.syntax import Expression
from bayesd.schemas.families.family import ResponseFamily


@dataclass(frozen=True)
class Addition:
    """One call after a response's `|`, such as `weights(w)`. Its fields are its arguments.

    Its methods raise `GraphError` for what does not suit it.
    """

    function: ClassVar[str] = ""
    """The name that calls it. One with none is written in another way, as by `Surv`."""
    position: ClassVar[int] = 0
    """The likelihood is wrapped in this order, from the inside."""

    @property
    def inputs(self) -> list[Expression]:
        """The expressions that it reads from the data."""
        return [value for value in vars(self).values() if isinstance(value, Expression)]

    @property
    def optional(self) -> list[Expression]:
        """Those of its `inputs` that a row may lack."""
        return []

    def require_suitable(self, family: ResponseFamily) -> None:
        """Refuses a family that cannot take it."""

    def arguments(self, given: dict[str, str], reader: CovariateReader) -> dict[str, str]:  # noqa: ARG002
        """Returns the texts that it adds or replaces among the likelihood's arguments."""
        return {}

    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:  # noqa: ARG002
        """Returns the text of the likelihood, as it changes that."""
        return likelihood
