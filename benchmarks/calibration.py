"""Simulation-based calibration of each route and each form of a formula, on many fits.

python -m benchmarks.calibration [FITS [NAME ...]]
"""

import sys

from tests.statistical.calibration import SCENARIOS, Scenario, calibrate
from tests.statistical.forms import FORMS

SLOW = ("crossed", "split", "skewed groups", "many sparse counts", "nuts")

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| route | fits | took the route | converged | p |\n| --- | --- | --- | --- | --- |")
    scenarios = SCENARIOS | {name: Scenario.of(form) for name, form in FORMS.items()}
    for name in sys.argv[2:] or scenarios:
        fits = count // 5 if name in SLOW else count
        found = calibrate(scenarios[name], fits, seed=1)
        shares = f"{found.on_route:.1%} | {found.converged:.1%}"
        print(f"| {name} | {fits} | {shares} | {found.p:.2f} |", flush=True)
