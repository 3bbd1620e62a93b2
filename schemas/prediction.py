"""The questions that apply a fit to new rows, and their replies."""

from typing import Annotated, Literal, NotRequired, Self, TypedDict

from pydantic import (
    Field,
    FiniteFloat,
    NonNegativeInt,
    StrictBool,
    model_validator,
)

from bayesd.schemas.base import (
    DerivedSeed,
    Label,
    Names,
    Number,
    Probability,
    Reply,
    Request,
    Whole,
    example,
)
from bayesd.schemas.data import WithData
from bayesd.schemas.fit import Sampling
from bayesd.schemas.jobs import PartQuery
from bayesd.schemas.results import (
    Estimate,
    Interval,
    IntervalQuery,
    ResponseQuery,
    Result,
    TableQuery,
)

MOST_EFFECT_VALUES = 200
MOST_HORIZON = 100_000

Cell = bool | int | float | str
GroupChoice = Literal["fitted", "typical", "new"]
ContrastScale = Literal["difference", "ratio", "odds_ratio", "hazard_ratio"]


class NewRowsRequest(WithData, IntervalQuery, TableQuery, PartQuery):
    seed: DerivedSeed = None


class GroupsQuery(Request):
    groups: GroupChoice | None = Field(
        None,
        description="The rows' own groups, group effects at their mean, or groups not yet seen. "
        "By default `fitted`, and `new` for a grouping whose column the rows lack.",
    )


class OfGroups(Result):
    groups: GroupChoice = Field("fitted", description="`fitted` only if all groupings are.")
    groupings: dict[str, GroupChoice] = Field({}, description="The same, by grouping.")


class Ahead(Request):
    horizon: Whole | None = Field(
        None, ge=1, le=MOST_HORIZON, description="Stands for rows: the next steps of each series."
    )


class Grouped(Request):
    by: Names = Field([], description="Columns whose labels form the groups; by default one group.")
    weights: str | None = Field(None, description="A column; by default all rows count alike.")

    @property
    def grouping_columns(self) -> list[str]:
        return [*self.by, self.weights] if self.weights else self.by


class Aggregate(Grouped):
    stat: Literal["sum", "mean"] = "mean"


class PredictRequest(NewRowsRequest, Ahead, ResponseQuery, GroupsQuery):
    model_config = example({"data": {"weight": [40, 55]}})

    quantiles: list[Probability] = Field([], max_length=999)
    draws: StrictBool | NonNegativeInt = Field(0, description="How many to return; true for all.")
    aggregate: Aggregate | None = Field(None, description="Totals, taken within each draw.")
    given: Names = Field([], description="Responses in the data that inform new levels and gaps.")

    def kept_of(self, draws: int) -> int:
        return draws if self.draws is True else min(int(self.draws), draws)

    @property
    def grouping_columns(self) -> list[str]:
        return self.aggregate.grouping_columns if self.aggregate else []


# Spelt out, as generators of clients cannot read a type that holds itself.
type Entries = float | list[Number] | list[list[Number]] | None


# What a reply has for each row is a plain dictionary, which is many times quicker than a model.
class Band(TypedDict):
    """For a response that is a vector, each number is a list."""

    mean: Entries
    sd: Entries
    median: Entries
    lower: Entries
    upper: Entries
    quantiles: NotRequired[dict[str, Entries]]
    draws: NotRequired[list[Entries]]


class Forecast(TypedDict):
    expected: Annotated[Band, Field(description="The mean of the response.")]
    predictive: Annotated[Band, Field(description="One new observation of it.")]
    probabilities: NotRequired[dict[str, Band]]
    label: NotRequired[Annotated[str, Field(description="The most probable one.")]]


class Prediction(Forecast):
    flags: Annotated[list[str], Field(examples=[["new_level", "extrapolation"]])]
    elpd: NotRequired[Number]


class Total(Forecast):
    by: dict[str, str]
    rows: int


class HeldOut(Reply):
    elpd: Number
    se: Number
    rows: int


class Predictions(OfGroups):
    interval: Interval
    rows: dict[str, list[Cell]] = Field(
        {}, description="With `horizon`: each one's time and series."
    )
    predictions: dict[str, list[Prediction]] = Field(description="By response, in row order.")
    aggregate: dict[str, list[Total]] = Field(description="By response, one for each group.")
    elpd: dict[str, HeldOut] = Field(description="For each response that the data hold.")
    labels: dict[str, list[str]] = Field(description="The categories in order; words count from 0.")


class QueryRequest(NewRowsRequest, Ahead, GroupsQuery):
    model_config = example({"expressions": {"rises": "slope > 0"}})

    expressions: dict[Label, str] = Field(min_length=1, description="By the name to report.")


class QueryResults(OfGroups):
    interval: Interval
    results: dict[str, Estimate]


class EffectsRequest(NewRowsRequest, ResponseQuery, Grouped, GroupsQuery):
    model_config = example({"variable": "weight", "values": [40, 55]})

    variable: str = Field(description="The predictor to change.")
    values: list[Cell] = Field(
        [], max_length=MOST_EFFECT_VALUES, description="By default its levels, or five quantiles."
    )
    contrasts: Literal["reference", "pairwise", "sequential"] = Field(
        "reference", description="Each value against the first, all earlier ones, or the last one."
    )
    scale: ContrastScale | None = Field(
        None, description="Of the contrasts: by default `difference`, or for Cox `hazard_ratio`."
    )
    time: FiniteFloat | None = Field(
        None, description="For `hazard_ratio`: by default the median of the observed times."
    )
    grid: Literal["rows", "balanced"] = Field(
        "rows", description="`balanced` counts all levels alike, and sets numbers to their means."
    )
    rope: list[FiniteFloat] | None = Field(
        None,
        min_length=2,
        max_length=2,
        description="The ends of a region of practical equivalence, on the contrasts' scale.",
    )
    best: Literal["highest", "lowest"] = "highest"

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.rope and self.rope[0] >= self.rope[1]:
            raise ValueError("'rope' is [low, high], with the lower end first.")
        if self.weights and self.grid == "balanced":
            raise ValueError("A balanced grid counts its cells alike, so it takes no 'weights'.")
        return self


class Effect(Reply):
    response: str
    category: str | None = Field(description="For a response of categories: whose probability.")
    by: dict[str, str]
    value: Cell | None = None
    reference: Cell | None = Field(None, description="For a contrast: the value set against.")
    mean: Number = Field(description="Null, with `sd`, where the tail is too heavy for one.")
    sd: Number
    median: Number
    lower: Number
    upper: Number
    p_positive: Number = Field(
        description="The probability that it is above zero; for a contrast on any scale, that the "
        "mean is higher at `value` than at `reference`."
    )
    p_rope: Number = Field(None, description="For a contrast: the probability of lying in `rope`.")
    p_best: Number = Field(None, description="For a prediction: that its value is the best one.")
    expected_loss: Number = Field(None, description="Its mean distance from the best prediction.")


class Effects(OfGroups):
    interval: Interval
    variable: str
    scale: ContrastScale
    best: Literal["highest", "lowest"]
    times: dict[str, float] = Field({}, description="By response: the time of its hazards.")
    trials: dict[str, float] = Field(
        {}, description="By response: the rows' average trials. Its effects are per trial already."
    )
    predictions: list[Effect] = Field([], description="With every row set to each value.")
    contrasts: list[Effect] = Field([], description="Later values against earlier ones.")
    slopes: list[Effect] = Field([], description="At each value of a continuous variable.")
    average_slopes: list[Effect] = Field([], description="At each row's own value.")


class SurvivalRequest(NewRowsRequest, ResponseQuery, GroupsQuery):
    model_config = example({"data": {"weight": [40, 55]}, "times": [140, 150, 160]})

    times: list[FiniteFloat] = Field(
        min_length=1, max_length=1000, description="In the units of the response's column."
    )
    survived: str | None = Field(
        None, description="A column of times that the rows have outlasted, on the same clock."
    )


class SurvivalCurve(TypedDict):
    survival: Annotated[Band, Field(description="The chance to outlast each of the `times`.")]
    median_time: Annotated[Band, Field(description="When that chance falls to a half.")]
    flags: Annotated[list[str], Field(examples=[["new_level", "extrapolation"]])]


class SurvivalCurves(OfGroups):
    interval: Interval
    times: list[float]
    curves: dict[str, list[SurvivalCurve]] = Field(description="By response, in row order.")


class UpdateRequest(WithData, PartQuery):
    model_config = example({"data": {"height": [150.2, 161.0], "weight": [44.1, 54.9]}})

    sampling: Sampling = Field(Sampling(), description="What is left out stays as it was.")
    missing: Literal["error", "drop"] = "error"
    name: Label | None = None
