"""The questions that test a model or set it against others, and their replies."""

from typing import Literal

from pydantic import Field

from bayesd.schemas.base import Number, Probability, Reply, Request, Seed, Whole, example, unsent
from bayesd.schemas.jobs import PartQuery
from bayesd.schemas.prediction import MOST_HORIZON, Band, Cell
from bayesd.schemas.results import Caution, ResponseQuery, Result, TableQuery, TestStatistic, Waic

Diagnosis = Literal["ok", "prior_matters", "prior_data_conflict", "prior_dominates"]


class PriorPredictive(Reply):
    mean: Number = Field(description="Over all rows and draws, as are the next two.")
    sd: Number
    quantiles: dict[str, Number]
    statistics: dict[str, TestStatistic] = Field(description="Of whole data sets, as in /ppc.")


class Check(Reply):
    statements: list[str]
    priors: dict[str, str] = Field(description="By parameter.")
    levels: dict[str, list[str]] = Field(description="By grouping column.")
    rows: int = Field(description="Observed rows that would be used, over all responses.")
    dropped_rows: list[int]
    dropped_lines: list[int] = Field([], description="Theirs in a text file or workbook, from 1.")
    unused_columns: list[str]
    plan: str
    prior: dict[str, Band] = Field({}, description="Draws from the prior, named as in the summary.")
    prior_predictive: dict[str, PriorPredictive] = Field({}, description="By response.")
    warnings: list[Caution] = []


class Leaning(Reply):
    prior: Number = Field(description="How far the posterior moves as the prior's power changes.")
    likelihood: Number = Field(description="The same for the likelihood.")
    prior_shift: Number = Field(
        description="The mean's change, in sds, per doubling of that power."
    )
    likelihood_shift: Number
    diagnosis: Diagnosis


class Sensitivity(Result):
    threshold: float
    priors: list[str] = Field(description="The parameters whose priors were scaled.")
    parameters: dict[str, Leaning]


class Folds(Request):
    k: Whole | None = Field(None, ge=2, le=1000, description="10, or as many as there can be.")
    group: str | None = Field(None, description="A column whose levels are left out whole.")
    seed: Seed = Field(
        0,
        description="Deals the folds, alike for all fits of the same rows.",
        json_schema_extra=unsent,
    )


class KfoldRequest(Folds, ResponseQuery, TableQuery, PartQuery):
    model_config = example({"k": 4})

    pointwise: bool = False


class Kfold(Waic):
    k: int
    folds: list[int] | None = Field(
        description="With `pointwise`: each row's fold, unless its cases are dealt out."
    )


class Horizon(Request):
    horizon: Whole = Field(
        1,
        ge=1,
        le=MOST_HORIZON,
        description="Steps ahead, in a backtest.",
        json_schema_extra=unsent,
    )


class BacktestRequest(Horizon, ResponseQuery, TableQuery, PartQuery):
    model_config = example({"horizon": 1, "k": 2})

    k: Whole | None = Field(
        None, ge=1, le=1000, description="Origins: 10, if there can be so many."
    )
    prob: Probability = Field(0.95, description="Of the intervals whose coverage is counted.")
    pointwise: bool = False


class Accuracy(Reply):
    rows: int = Field(description="Forecasts that were scored.")
    elpd: Number = Field(description="The sum of their log predictive densities.")
    crps: Number = Field(description="The mean continuous ranked probability score.")
    mae: Number = Field(description="The mean absolute error of their medians.")
    coverage: Number = Field(description="The share that lay inside their central intervals.")


class HorizonAccuracy(Accuracy):
    horizon: int


class Backtest(Accuracy, Result):
    se: Number = Field(description="Of the elpd.")
    horizon: int
    k: int
    prob: float
    origins: list[Cell] = Field(description="The last time that each forecast knew.")
    by_horizon: list[HorizonAccuracy]
    pointwise: dict[str, list[Number]] | None = Field(description="`elpd` and more, by forecast.")


class CompareRequest(Folds, Horizon, ResponseQuery, PartQuery):
    model_config = example({"jobs": ["@line", "@curve"]})

    jobs: list[str] = Field(min_length=2, max_length=50, description="Ids, or `@name`s.")
    criterion: Literal["loo", "waic", "kfold", "backtest", "evidence"] = "loo"


class Ranked(Result):
    job: str
    name: str | None
    elpd: Number = Field(description="Or the log evidence.")
    se: Number
    p: Number
    elpd_diff: Number = Field(description="Against the best, so zero or less.")
    dse: Number = Field(description="The standard error of that difference.")
    weight: Number = Field(description="By stacking; under `evidence`, its probability.")
    out: bool = Field(False, description="Whether the first is clearly better.")
    reading: str | None = Field(None, description="Under `evidence`: the Bayes factor in words.")


class Comparison(Result):
    criterion: str
    models: list[Ranked] = Field(description="Best first.")
    verdict: str = Field(examples=["too close to call"])
    best: str | None = Field(description="The job that is clearly best, if there is one.")
    reason: str
    scale: str | None = Field(None, description="Whose words the readings use.")
