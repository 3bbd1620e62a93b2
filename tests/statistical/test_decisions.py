"""A quick form of benchmarks/decisions.py. So few studies show only a gross failure."""

import numpy as np
import pytest
from scipy import stats

from tests.statistical.decisions import COVERAGE, MOST_FALSE_WINNERS, coverage, false_winners
from tests.statistical.designs import DESIGNS

STUDIES = 8
# The criteria that each design is most apt to mislead, and the number of studies.
COMPARISONS = {
    "subjects ignored": (["grouped kfold"], 8),
    "frequency table": (["loo", "waic", "kfold"], 3),
    "survey weights": (["loo", "waic"], 4),
    "overdispersed": (["loo", "waic"], 3),
}
LEAST_P = 1e-3


@pytest.fixture(scope="module")
def covered(api):
    return {name: coverage(api, name, STUDIES) for name in DESIGNS}


@pytest.mark.parametrize("name", DESIGNS)
def test_the_intervals_of_each_design_hold_the_truth(covered, name):
    found = covered[name]
    assert all(found["converged"])
    # At worst, all intervals of a study miss together.
    most = stats.binom.isf(LEAST_P, STUDIES, 1 - COVERAGE[0])
    for kind in ("effects", "expected", "predictive"):
        assert len(found[kind]) - sum(found[kind]) <= most, kind


@pytest.mark.parametrize("kind", ["effects", "expected", "predictive"])
def test_intervals_cover_as_they_claim_over_all_designs(covered, kind):
    shares = np.concatenate([found[kind] for found in covered.values()])
    # The variance is at least what ten independent intervals in each study would give.
    error = np.sqrt(max(shares.var(ddof=1), 0.95 * 0.05 / 10) / len(shares))
    assert COVERAGE[0] - 3 * error < shares.mean() < COVERAGE[1] + 3 * error


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_rival_that_is_no_better_is_seldom_the_winner(api, name):
    criteria, studies = COMPARISONS[name]
    found = false_winners(api, name, studies, criteria)
    for criterion in criteria:
        assert len(found[criterion]) == studies
        assert sum(found[criterion]) <= stats.binom.isf(0.01, studies, MOST_FALSE_WINNERS)
