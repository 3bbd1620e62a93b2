from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Form:
    """One term or family in a small model, with all that its trials need."""

    model: dict
    """The `model` field of a request, with a prior for every parameter."""
    simulate: Callable
    """From a generator and a number of rows: true values drawn from those priors, by their names
    in the summary, and the data. They hold a numeric predictor `x`. It uses NumPy and SciPy."""
    brms: str
    """R code that sets `f` to the same model, from the data frame `d`; and any `data2`."""
    fields: Callable = field(default=lambda rows: {})
    """From the number of rows: the request's other fields, such as `levels` or `tables`."""
    refused: tuple[str, ...] = ()
    """The result routes that must refuse it."""
    rows: int = 60
    """In a calibration."""
