"""The settings of one run of NUTS."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Tuning:
    """Steps of warm-up and of sampling in each chain, and what the warm-up adapts to."""

    tune: int
    draws: int
    target_accept: float
    adaptation: Literal["diag", "low_rank"]
