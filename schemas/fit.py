"""The request to fit a model."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from bayesd.schemas.base import (
    Label,
    Names,
    Probability,
    Reply,
    Request,
    Seed,
    Whole,
    example,
    unsent,
)
from bayesd.schemas.data import Data, WithData
from bayesd.schemas.families import RESPONSE_FAMILIES

Method = Literal[
    "auto",
    "exact",
    "independence",
    "nuts",
    "metropolis",
    "gibbs",
    "importance",
    "rejection",
    "smc",
    "advi",
    "laplace",
    "map",
    "mle",
    "bootstrap",
    "empirical_bayes",
]

Levels = dict[str, list[str | bool | int | float]]

FamilyName = Annotated[str, Field(max_length=1000, examples=list(RESPONSE_FAMILIES))]


class ModelSource(Request):
    """Statements, or a formula that is expanded into them."""

    statements: list[str] | None = Field(
        None, min_length=1, description="In any order; never run as code."
    )
    formula: str | list[str] | None = Field(
        None,
        description="`y ~ x + (1|group)`. Or a list, with other parameters and responses.",
    )
    family: FamilyName | list[FamilyName] = Field(
        "gaussian", description="Or one for each response."
    )
    link: str | list[str] | None = Field(None, description="By default the family's usual one.")
    nl: bool = Field(False, description="Whether the first formula is a curve of the others.")
    priors: dict[str, str] = Field({}, description='By term: `{"hours": "Normal(0, 5)"}`.')

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.statements) == bool(self.formula):
            raise ValueError("give either 'statements' or a 'formula'")
        if self.statements and (self.family != "gaussian" or self.link or self.priors or self.nl):
            raise ValueError("'family', 'link', 'nl' and 'priors' go only with a formula")
        return self


class ProposalCovariance(Request):
    vars: list[str] = Field(min_length=1, description="Names, as in the summary.")
    cov: list[list[float]] = Field(description="The covariance of a step, in that order.")


class Sampling(Request):
    method: Method = Field("auto", json_schema_extra=unsent)
    draws: Whole = Field(
        1000, ge=1, description="Draws stored for each chain.", json_schema_extra=unsent
    )
    tune: Whole | None = Field(None, ge=0, le=10**7, description="Warm-up steps for each chain.")
    chains: Whole = Field(4, ge=1, le=256, json_schema_extra=unsent)
    seed: Seed | None = Field(None, description="The same seed repeats the same draws.")
    target_accept: Probability | None = None
    init: dict[str, float | list[float] | list[list[float]]] | None = Field(
        None, description="Starting values, by parameter or by element as in the summary."
    )
    proposal: Literal["normal", "uniform"] | None = Field(None, description="For `metropolis`.")
    proposal_scale: PositiveFloat | ProposalCovariance | dict[str, PositiveFloat] | None = Field(
        None,
        description="For `metropolis`: the step's sd, or its half-width if uniform, in the "
        "parameter's own units. It turns adaptation off.",
    )
    optimizer: Literal["newton", "annealing"] | None = Field(
        None, description="For `map` and `mle`; `annealing` searches among many peaks."
    )
    resample: Literal["rows", "cases"] | None = Field(
        None, description="For `bootstrap`: `cases` if each weight counts so many equal rows."
    )
    cluster: Label | None = Field(
        None, description="For `bootstrap`: a column whose groups are resampled whole."
    )


EXAMPLE: dict[str, Any] = {
    "model": {
        "statements": [
            "height ~ Normal(mu, sigma)",
            "mu = intercept + slope * (weight - mean(weight))",
            "intercept ~ Normal(150, 100)",
            "slope ~ Normal(0, 10)",
            "sigma ~ HalfNormal(10)",
        ]
    },
    "data": {
        "height": [152.1, 140.3, 137.9, 157.2, 146.0, 163.5, 149.8, 168.4],
        "weight": [47.5, 36.9, 32.4, 52.6, 41.0, 61.7, 38.8, 56.1],
    },
}


class FitRequest(WithData):
    model_config = example(EXAMPLE)

    model: ModelSource
    sampling: Sampling = Sampling()
    missing: Literal["error", "drop"] = Field("error", description="What a null in the data does.")
    levels: Levels = Field({}, description="The order of a column's categories.")
    tables: dict[str, str | Data] = Field(
        {}, max_length=16, description="Further tables by name: columns, or a dataset's id."
    )
    time: Label | None = Field(None, description="The column that orders the rows.")
    series: Label | None = Field(None, description="The column that separates several series.")
    by: Names = Field([], max_length=16, description="Columns whose parts are each fitted apart.")
    name: Label | None = Field(None, description="`@name` then stands for the newest such job.")
    source: Label | None = Field(None, description="Where the table came from: a file's name.")
    callback: str | None = Field(
        None, min_length=1, max_length=2000, description="The job is posted there when it ends."
    )


class Recipe(Request):
    """All that repeats a fit, apart from its data. It is stored with the fit."""

    statements: list[str]
    formula: ModelSource | None = Field(None, description="What the statements were expanded from.")
    defaults: list[str] = Field([], description="The parameters whose priors are the formula's.")
    sampling: Sampling
    levels: Levels = {}
    frozen: dict[str, Any] = Field({}, description="Values computed from whole columns, by text.")
    dropped_rows: list[int] = []
    format: int = Field(1, description="Whose conventions code its labels, in every refit too.")


class Response(Reply):
    """How an observed column was read."""

    rows: int
    levels: list[str] | None = Field(None, description="Its categories, in the model's order.")
    success: str | None = Field(None, description="The level whose probability is modelled.")
    reference: str | None = Field(None, description="The level that the others are set against.")
    censored: int = Field(0, description="How many rows are censored.")
