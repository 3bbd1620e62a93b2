"""What a named method finds besides its draws."""

from typing import Literal

from pydantic import Field

from bayesd.schemas.base import Number, Reply


class ClosedForm(Reply):
    family: str = Field(examples=["Beta"])
    parameters: dict[str, float | list[float]] = Field(description="Under PyMC's names.")


class Regression(Reply):
    """The exact posterior moments of the coefficients of a normal linear model."""

    coefficients: list[str]
    mean: list[Number]
    covariance: list[list[Number]]
    noise_variance: Number = Field(description="Null if it differs from row to row.")
    predictive_variance: Number = Field(
        description="Of a new observation, x' covariance x + noise_variance, averaged over rows."
    )
    ridge_penalty: dict[str, Number] = Field(
        description="The noise's variance over each coefficient's prior variance; 0 if flat."
    )


class PointEstimate(Reply):
    estimate: Number
    se: Number = Field(description="From the curvature at the optimum; null if it has none.")


class LogEvidence(Reply):
    log_evidence: Number = Field(description="The natural log of the marginal likelihood.")
    se: Number = Field(description="Its numerical error; 0 for a closed form.")
    estimator: Literal["closed_form", "quadrature", "importance", "bridge", "smc"]


class Elbo(Reply):
    steps: list[int]
    values: list[Number] = Field(description="The mean since the step before.")


class Details(Reply):
    """Each method fills in its own fields, and leaves the others null."""

    closed_form: dict[str, ClosedForm] | None = Field(None, description="`exact`, by parameter.")
    regression: Regression | None = Field(None, description="`exact`.")
    estimates: dict[str, PointEstimate] | None = Field(
        None, description="`map` and `mle`; for `empirical_bayes`, the hyperparameters."
    )
    moments: dict[str, float] | None = Field(
        None, description="`empirical_bayes`: the same by the method of moments, if in closed form."
    )
    maximum: Number = Field(None, description="The log density or log likelihood at `estimates`.")
    evidence: LogEvidence | None = Field(None, description="`importance` and `smc`.")
    elbo: Elbo | None = Field(None, description="`advi`.")
    steps: dict[str, str] | None = Field(None, description="`gibbs`: how each parameter is drawn.")
