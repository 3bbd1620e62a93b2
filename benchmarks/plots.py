"""Each plot, and the report, of a fit with 12,573 rows and 390 parameters."""

from statistics import median

from benchmarks.race import product_fit
from benchmarks.timing import Table, duration, timed
from benchmarks.workloads import WORKLOADS

PLOT_SECONDS, REPORT_SECONDS = 1, 5
KINDS = "posterior forest pair prior_posterior shrinkage regression?x=floor ppc loo_pit residuals"
KINDS += " pareto_k trace rank autocorr"


def compare(client, names, repeats):
    table = Table("Plots of radon", "route, time")
    if "radon" not in WORKLOADS or (names and "plots" not in names):
        return []
    # Each job is asked once, so that no reply comes from a cache.
    jobs = [product_fit(client, WORKLOADS["radon"]()).result for _ in range(repeats.count)]
    limits = {f"plots/{kind}": PLOT_SECONDS for kind in KINDS.split()} | {"report": REPORT_SECONDS}
    for route, limit in limits.items():

        def get(turn, route=route):
            return timed(lambda: client.get(f"{jobs[turn]}/{route}").raise_for_status())[0]

        seconds = median(repeats.of(get))
        table.add(route, duration(seconds) + f" (target {limit} s)" * (seconds > limit))
    return [table]
