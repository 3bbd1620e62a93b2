"""The observations that a response's rows stand for. Whatever adds up rows reads them here.

A whole-number weight is a frequency: its row is that many cases, each scored, simulated and left
out on its own. A fractional weight is a share: its row is one case, which counts that much.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.model.model import Observation
from bayesd.inference.tables.table import Table

MOST_WRITTEN_OUT = 1_000_000
"""Past this many cases, and past the number of rows, a random sample stands for them."""
# NumPy draws from no larger an urn without replacement.
_LARGEST_URN = 10**9 - 1


@dataclass(frozen=True)
class Cases:
    """How many cases each fitted row of a response stands for, and how much it counts."""

    counts: Array
    """How many cases each row stands for."""
    weights: Array
    """How much each row counts in an average."""
    has_shares: bool
    """Whether the weights are shares, and not frequencies or absent."""

    @classmethod
    def of(cls, observation: Observation, table: Table) -> Self:
        """Reads an observation's weights from its fitted table."""
        weights = np.broadcast_to(observation.weights_in(table), observation.rows)
        if observation.frequencies:
            return cls(np.round(weights), weights, has_shares=False)
        return cls(np.sign(weights), weights, has_shares=observation.weights is not None)

    @cached_property
    def total(self) -> int:
        """The number of cases in all rows."""
        return round(float(self.counts.sum()))

    @cached_property
    def are_rows(self) -> bool:
        """Whether each row is one case."""
        return bool((self.counts == 1).all())

    @property
    def are_too_many(self) -> bool:
        """Whether `written_out` gives a sample of the cases by default, and not all of them."""
        return self.total > max(MOST_WRITTEN_OUT, len(self.counts))

    def written_out(self, rng: np.random.Generator, most: int | None = None) -> Array | None:
        """Returns the row of each case, or of a random `most`. None stands for each row once."""
        most = most or max(MOST_WRITTEN_OUT, len(self.counts))
        if self.total <= most and self.are_rows:
            return None
        counts = self.counts if self.total <= most else sampled_counts(self.counts, most, rng)
        return np.repeat(np.arange(len(counts)), counts.astype(np.int64))

    def alike(self, rng: np.random.Generator, most: int | None = None) -> Array | None:
        """Returns rows as `written_out` does, but with shares resampled so that all count alike.

        It is for a use that takes no weights, such as a picture. The sample is as large as the
        shares are worth (Kish 1965), so that it feigns no precision.
        """
        if not self.has_shares:
            return self.written_out(rng, most)
        worth = round(float(self.weights.sum() ** 2 / np.square(self.weights).sum()))
        return by_weight(self.weights, min(most or worth, worth), rng.random())


def by_weight(weights: Array, count: int, offset: float = 0.5) -> Array:
    """Returns `count` places at even steps through the weights, so that each has its share."""
    ends = np.cumsum(weights)
    return np.asarray(
        np.searchsorted(ends, ends[-1] * (np.arange(count) + offset) / count, "right")
    )


def sampled_counts(counts: Array, size: int, rng: np.random.Generator) -> Array:
    """Returns how many of each row's cases a random sample of that size holds."""
    if counts.sum() > _LARGEST_URN:
        return np.asarray(np.minimum(rng.multinomial(size, counts / counts.sum()), counts))
    return rng.multivariate_hypergeometric(counts.astype(np.int64), size)


def or_all(at: Array | None) -> Array | slice:
    """Returns an index of the rows at `at`, or of all rows for None."""
    return slice(None) if at is None else at
