"""Every transformation of many generated models, by every route. Exits with 1 if any differ.

python -m benchmarks.equivalence [MODELS [FIRST_SEED]]
"""

import sys
from collections import defaultdict

from benchmarks.timing import Table
from tests.statistical.equivalence.transformations import TRANSFORMATIONS
from tests.statistical.equivalence.trial import LIMIT, Trial

count, first = (*map(int, sys.argv[1:]), *(100, 0)[len(sys.argv) - 1 :])
largest, figures = defaultdict(list), defaultdict(int)
for seed in range(first, first + count):
    trial = Trial(seed)
    for name, transformation in TRANSFORMATIONS.items():
        if transformation.suits(trial.case):
            gaps = trial.gaps(name)
            largest[name].append(gaps[0].errors)
            figures[name] += len(gaps)
            if gaps[0].errors > LIMIT:
                print(f"seed {seed}, {name}: {gaps[0]}\n  {trial.case}", flush=True)
table = Table("Equivalences", "transformation, models, figures, largest gap in MCSE")
for name, errors in largest.items():
    table.add(name, len(errors), f"{figures[name]:,}", f"{max(errors):.1f}")
table.show()
sys.exit(int(max(map(max, largest.values())) > LIMIT))
