"""The questions about a model's marginal likelihood, and their replies."""

from pydantic import Field

from bayesd.schemas.base import DerivedSeed, Number, Request
from bayesd.schemas.methods import LogEvidence
from bayesd.schemas.results import Result


class EvidenceQuery(Request):
    seed: DerivedSeed = None


class Evidence(LogEvidence, Result):
    pass


class BayesFactorQuery(EvidenceQuery):
    parameter: str = Field(description="One number, named as in the summary.")
    value: float = Field(0, description="What the null hypothesis says that it is.")


class BayesFactor(Result):
    parameter: str
    value: float
    log_bf10: Number = Field(description="Natural log; above 0 the data speak against the null.")
    se: Number = Field(description="Its numerical error; 0 for a closed form.")
    bf10: Number = Field(description="Null if it is too large for a float.")
    reading: str = Field(examples=["strong evidence against slope = 0"])
    scale: str = Field(description="Whose words the reading uses.")
