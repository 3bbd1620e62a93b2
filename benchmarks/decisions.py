"""Tables of the coverage of intervals and of false winners, over many simulated studies."""

import numpy as np

from benchmarks.timing import Table
from tests.statistical.decisions import (
    COVERAGE,
    CRITERIA,
    INTERVALS,
    MOST_FALSE_WINNERS,
    coverage,
    false_winners,
)
from tests.statistical.designs import DESIGNS

# For each of the benchmark's repeats. Five give a standard error of 1% to a coverage.
_STUDIES, _COMPARED = 100, 10


def share(by_study):
    """The mean, and its standard error over studies."""
    return np.mean(by_study), np.std(by_study, ddof=1) / np.sqrt(len(by_study))


def percentage(by_study, least=0, most=1):
    """In bold if it is over two standard errors outside its target."""
    if not by_study:
        return ""
    mean, error = share(by_study)
    text = f"{100 * mean:.1f} ± {100 * error:.1f}" if error else f"{100 * mean:.0f}"
    return text if least - 2 * error <= mean <= most + 2 * error else f"**{text}**"


def compare(client, names, repeats):
    chosen = [name for name in DESIGNS if not names or name in names]
    head = "design, studies"
    intervals = Table(
        "Coverage of 95% intervals, in per cent", ", ".join([head, *INTERVALS, "converged"])
    )
    winners = Table("False winners, in per cent", ", ".join([head, *CRITERIA, "withheld"]))
    count = _STUDIES * repeats.count
    for name in chosen:
        found = coverage(client, name, count)
        cells = [percentage(found[kind], *COVERAGE) for kind in INTERVALS]
        intervals.add(name, count, *cells, percentage(found["converged"]))
    count = _COMPARED * repeats.count
    for name in chosen:
        found = false_winners(client, name, count)
        cells = [percentage(found[each], most=MOST_FALSE_WINNERS) for each in CRITERIA]
        winners.add(name, count, *cells, percentage(found["withheld"]))
    return [intervals, winners]
