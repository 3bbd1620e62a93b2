"""What every request that carries a table has in common."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SkipValidation, model_validator

from bayesd.schemas.base import Request

# Cells are checked column by column when they become arrays, which is far quicker than here.
Data = Annotated[
    SkipValidation[dict[str, Any] | list[dict[str, Any]]],
    Field(description='Columns, `{"x": [1, 2], "n": 100}`, or records, `[{"x": 1}, {"x": 2}]`.'),
]

Dates = Annotated[
    Literal["dmy", "mdy", "ymd", "none"] | None,
    Field(description="The order in dates such as 03/04/2024, or `none` to keep dates as labels."),
]


class WithData(Request):
    data: Data = {}
    dataset: str | None = Field(
        None, min_length=1, max_length=64, description="In place of `data`: an uploaded table's id."
    )
    dates: Dates = None

    @model_validator(mode="after")
    def _one_table(self) -> Self:
        if self.dataset and self.data != {}:
            raise ValueError("send `data` or `dataset`, not both")
        return self

    @property
    def has_data(self) -> bool:
        """An empty table is not the same as none: it is one new row with no predictors."""
        return "data" in self.model_fields_set or self.dataset is not None
