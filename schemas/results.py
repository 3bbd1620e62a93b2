"""The questions that can be asked of a fit, and their replies."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

from pydantic import Field

from bayesd.schemas.base import DerivedSeed, Number, Probability, Reply, Request
from bayesd.schemas.errors import Problem
from bayesd.schemas.jobs import LONGEST_WAIT, PartQuery
from bayesd.schemas.methods import Details

TABLE_MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}


@dataclass(frozen=True)
class Document:
    """A reply, encoded."""

    content: bytes
    media_type: str


class Caution(Reply):
    """A warning, with what to do about it."""

    code: str = Field(examples=["r_hat", "low_ess", "divergences", "multimodal", "not_identified"])
    message: str
    parameters: list[str] = []
    remedy: str


class Result(Reply):
    converged: bool = Field(description="Whether the draws passed every check.")
    warnings: list[Caution] = Field(description="The fit's, and then those of this result.")


class Step(Reply):
    """One thing that a fit tried."""

    route: str = Field(description="A route of `auto`, or a named method.", examples=["collapsed"])
    outcome: Literal["taken", "declined", "repeated"] = Field(
        description="It gave the draws; it gave way to the next; or it ran again, changed."
    )
    reason: str
    figures: dict[str, float] = Field({}, examples=[{"acceptance_rate": 0.88, "thinning": 2}])


class Verdict(Result):
    """What the sampler found out about its own draws. It is stored with them."""

    method: str
    plan: str = Field(description="The steps, in words.")
    steps: list[Step] = Field([], description="In order. A fit stored in format 1 has none.")
    acceptance_rates: dict[str, list[float]] = Field({}, description="By block, for each chain.")
    pareto_k: Number = Field(None, description="Of the importance weights, if there were any.")
    details: Details | None = Field(None, description="What a named method adds.")


class Patience(PartQuery):
    wait: float = Field(30, ge=0, le=LONGEST_WAIT, description="Seconds to wait for the result.")


class TableQuery(Request):
    format: Literal["json", "csv", "parquet"] = Field("json", description="Or one flat table.")


class TablePatience(Patience, TableQuery):
    pass


class ParametersQuery(Request):
    vars: list[str] = Field([], description="Names, repeated or separated by commas; default all.")


class IntervalQuery(Request):
    prob: Probability = 0.95
    interval: Literal["hdi", "eti"] = Field("hdi", description="Narrowest, or with equal tails.")


class ParameterTableQuery(ParametersQuery, TableQuery):
    pass


class DrawsQuery(ParameterTableQuery):
    thin: int = Field(1, ge=1, lt=2**31, description="Keeps every so-manyth draw of each chain.")


class SummaryQuery(ParameterTableQuery, IntervalQuery):
    pass


class Interval(Reply):
    kind: Literal["hdi", "eti"]
    prob: float


class Estimate(Reply):
    mean: Number
    sd: Number
    median: Number
    lower: Number
    upper: Number
    quantiles: dict[str, Number] = Field(description="By probability.")
    mcse_mean: Number
    ess_bulk: Number
    ess_tail: Number
    r_hat: Number


class GroupEstimate(TypedDict):
    rows: int
    raw: Annotated[Number, Field(description="The mean of the group's own observations.")]
    pooled: Annotated[Number, Field(description="The model's mean for the same rows.")]
    shrinkage: Annotated[Number, Field(description="The population's weight in it, from 0 to 1.")]


class Pooling(Reply):
    response: str
    by: list[str]
    parameter: str
    groups: dict[str, GroupEstimate]


class VarianceShare(Reply):
    response: str
    groupings: list[str] = Field(description="One, or all of the response's together.")
    scale: Literal["response", "link"]
    mean: Number
    sd: Number
    median: Number
    lower: Number
    upper: Number


class PartSummary(Result):
    parameters: dict[str, Estimate]
    error: Problem | None = Field(None, description="Why it could not be fitted.")


class Summary(Result):
    interval: Interval
    parameters: dict[str, Estimate]
    shrinkage: list[Pooling] = Field(description="For a hierarchical fit, without `vars`.")
    icc: list[VarianceShare] = Field(
        [], description="The groups' shares of the variance, likewise."
    )
    details: Details | None = Field(None, description="What a named method adds.")
    parts: dict[str, PartSummary] | None = Field(None, description="For a fit with `by`, by label.")


class Mixing(Reply):
    r_hat: Number
    ess_bulk: Number
    ess_tail: Number
    mcse_mean: Number
    autocorrelation: list[Number] = Field(description="From lag 0, averaged over chains.")


class Correlation(Reply):
    parameters: tuple[str, str]
    r: float


class CorrelationMatrix(Reply):
    parameters: list[str]
    matrix: list[list[Number]]


class TreeDepth(Reply):
    mean: float
    max: int
    saturated: int = Field(description="Draws whose tree was cut off at the greatest depth.")


class Diagnostics(Verdict):
    parameters: dict[str, Mixing]
    correlations: list[Correlation] = Field(description="The strongest, first.")
    correlation_matrix: CorrelationMatrix | None = Field(description="Only with `vars`.")
    divergences: int | None = Field(description="Null unless the chains were Hamiltonian.")
    e_bfmi: list[Number] | None
    tree_depth: TreeDepth | None


class ResponseQuery(Request):
    response: str | None = Field(None, description="One observed variable; by default all.")


class CriterionQuery(ResponseQuery, TableQuery):
    pointwise: bool = False


class LooQuery(CriterionQuery):
    refit: bool = Field(False, description="Scores the rows that PSIS cannot, by other means.")
    max_refits: int = Field(100, ge=0, le=1000, description="If more are needed, none is made.")


class Waic(Result):
    elpd: Number
    se: Number
    p: Number = Field(description="The effective number of parameters.")
    deviance: Number = Field(description="-2 elpd.")
    rows: int
    cases: int = Field(description="The rows, each counted as often as a whole weight says.")
    pointwise: dict[str, list[Number]] | None = Field(description="`elpd` and more, by row.")


class ParetoK(Reply):
    threshold: float
    good: int = Field(description="Rows with k up to the threshold.")
    bad: int = Field(description="Rows with k over the threshold, up to 1.")
    very_bad: int
    max: Number
    rows: list[int] = Field(description="Those over the threshold, counted from 0.")


class Loo(Waic):
    pareto_k: ParetoK
    rescored: list[int] = Field(description="With `refit`: the rows scored by other means.")


class PpcQuery(ResponseQuery):
    draws: int | None = Field(None, ge=1, description="Replicates: 100, if a reply can hold them.")
    seed: DerivedSeed = None


class TestStatistic(Reply):
    observed: Number
    mean: Number = Field(description="Over the replicated data sets, as are the next two.")
    lower: Number = Field(description="The 2.5% point.")
    upper: Number = Field(description="The 97.5% point.")
    p_value: Number = Field(description="The share that is larger; a tie counts as half.")


class RSquared(Reply):
    mean: Number
    sd: Number
    lower: Number = Field(description="The 2.5% point.")
    upper: Number = Field(description="The 97.5% point.")


type Cells = list[Number] | list[list[Number]] | list[list[list[Number]]]


class Autocorrelation(Reply):
    by_lag: list[Number] = Field(description="Of the residuals, 1, 2, ... steps apart.")
    p_value: Number = Field(description="For all lags together, if the model is right.")


class Ppc(Result):
    observed: dict[str, Cells]
    draws: dict[str, list[Cells]] = Field(description="By response: a list of replicates.")
    weights: dict[str, list[float]] = Field(description="By row, for each weighted response.")
    labels: dict[str, list[str]] = Field(description="The categories in order; words count from 0.")
    statistics: dict[str, dict[str, TestStatistic]]
    coverage: dict[str, dict[str, Number]] = Field(
        description="The share of rows inside their central predictive interval, by probability."
    )
    residuals: dict[str, Cells] = Field(description="Observed minus expected.")
    loo_pit: dict[str, Cells] = Field(description="By row; uniform if the model is calibrated.")
    autocorrelation: dict[str, Autocorrelation] = Field({}, description="For a fit with a `time`.")
    r2: dict[str, RSquared] = Field(description="The share of variance explained.")


class Draws(Result):
    thin: int
    draws: dict[str, list[list[Number]]] = Field(description="By name, then by chain.")


class NetcdfQuery(Request):
    groups: list[str] = Field([], description="Repeated or separated by commas.")
