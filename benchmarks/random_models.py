"""Random models from the grammar, each fitted by `auto` and by NUTS, which must agree.

python -m benchmarks.random_models [MODELS]
"""

import sys

from tests.statistical.random_models import disagreement, random_model
from tests.support.fitting import fit_of

if __name__ == "__main__":
    for seed in range(100, 100 + (int(sys.argv[1]) if sys.argv[1:] else 50)):
        model = random_model(seed)
        auto, nuts = fit_of(*model), fit_of(*model, method="nuts")
        gap = f"{disagreement(auto, nuts):4.1f} MCSE"
        verdicts = f"converged: {auto.converged}, NUTS {nuts.converged}"
        print(f"{seed}  {auto.verdict.method:13} {gap}  {verdicts}", flush=True)
