"""`y | mi()` and `y | mi(sdy)`: a response that has gaps, and one measured with error too."""

from dataclasses import dataclass
from typing import override

from bayesd.inference.formulas.additions.addition import Addition
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.script import with_options
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression
from bayesd.schemas.families.family import ResponseFamily


@dataclass(frozen=True)
class Imputing(Addition):
    """The response's true values are inferred. `sdy` is the sd of each one's measurement."""

    function = "mi"
    position = 8

    sdy: Expression | None = None

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        if family.response == "composition":
            raise GraphError('mi needs a response of one column. Send "missing": "drop" instead.')
        if self.sdy and not family.likelihood.startswith("Normal("):
            raise GraphError(
                'mi(sdy) needs "family": "gaussian". Under student_t, write se(sdy, sigma=true).'
            )

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        error = [f"error={reader.number(self.sdy)}"] if self.sdy else []
        return with_options(likelihood, ["missing=true", *error])
