"""Random models from the grammar, on which `auto` and the general sampler must agree with NUTS.

python -m benchmarks.random_models [MODELS]
"""

import sys

from tests.statistical.random_models import disagreement, random_model
from tests.support.fitting import fit_of

if __name__ == "__main__":
    for seed in range(100, 100 + (int(sys.argv[1]) if sys.argv[1:] else 50)):
        model = random_model(seed)
        auto, nuts = fit_of(*model), fit_of(*model, method="nuts")
        general = fit_of(*model, route="hamiltonian")
        gap = f"{disagreement(auto, nuts):4.1f} and {disagreement(general, nuts):4.1f} MCSE"
        verdicts = f"converged: {auto.converged} and {general.converged}, NUTS {nuts.converged}"
        print(f"{seed}  {auto.verdict.method:13} {gap}  {verdicts}", flush=True)
