"""Requests for plots and for the report."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from bayesd.schemas.base import DerivedSeed, Reply, Request
from bayesd.schemas.criticism import CompareRequest, Comparison
from bayesd.schemas.results import IntervalQuery, ParametersQuery

type ImageFormat = Literal["png", "svg"]
MEDIA_TYPES: dict[ImageFormat, str] = {"png": "image/png", "svg": "image/svg+xml"}


class ImageQuery(Request):
    format: ImageFormat = "png"


# Pydantic's mypy plugin takes its own generated methods of two bases for a clash.
class PlotQuery(ImageQuery, ParametersQuery, IntervalQuery):  # type: ignore[misc, unused-ignore]
    """Each kind takes some of these, and refuses the others."""

    ref: list[Annotated[str, Field(max_length=1000)]] = Field(
        [], max_length=100, description="Values to mark: `slope:1.5`, or `0` for every parameter."
    )
    style: Literal["kde", "hist", "scatter"] | None = None
    x: str | None = Field(None, description="The column on the horizontal axis.")
    lines: int | None = Field(None, ge=0, le=1000, description="How many single draws to show.")
    overlay: str | None = Field(None, description="Another job to show too: an id or `@name`.")
    response: str | None = Field(None, description="An observed variable; by default the first.")
    horizon: int | None = Field(None, ge=0, le=2000, description="How many steps to forecast.")
    future: list[Annotated[str, Field(max_length=20_000)]] = Field(
        [], max_length=100, description="A predictor in those steps: `price:3`, or `promo:1,0,1`."
    )
    series: list[str] = Field([], max_length=100, description="Their labels; by default the first.")
    seed: DerivedSeed = None


class PlotRequest(PlotQuery):
    """What a worker is asked to draw. `overlay` is an id by now."""

    kind: str
    labels: tuple[str, str] = Field(("this fit", "overlay"), description="For a legend.")
    comparison: Comparison | None = None


class ComparePlotRequest(CompareRequest, ImageQuery):
    pass


class PlotOffer(Reply):
    about: str
    options: list[str]
    address: str


class Plots(Reply):
    plots: dict[str, PlotOffer] = Field(description="One that does not suit the fit answers 422.")


class ReportRequest(IntervalQuery):
    """With what only the job table knows of the fit."""

    job: str = ""
    name: str | None = None
    created_at: datetime | None = None
