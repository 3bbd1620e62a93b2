"""Ordinary fits against the faster peer, and their criteria against PyMC and ArviZ."""

from functools import cache, partial
from statistics import median

from benchmarks.pymc_peer import Criteria, best_peer
from benchmarks.race import Race, product_fit, time_and_ess
from benchmarks.timing import Table, duration, extra_memory, fetch, timed, verdict
from benchmarks.workloads import WORKLOADS

CRITERIA, NUTS = 10, 1.15
WITH_CRITERIA = ("wells", "diamonds", "radon")
WITH_NUTS = ("wells", "diamonds")
WITH_MEMORY = ("normal_100000_10",)
ROUTES = ("loo", "waic", "ppc")


class Comparison:
    def __init__(self, client, repeats):
        self.client, self.repeats = client, repeats
        self.fits = Race("Fits", client, repeats)
        self.nuts = Table("The method `nuts`, compiled already", "model, bayesd, peer, time ratio")
        self.criteria = Table(
            "Criteria and checks", "model, route, bayesd, peer's work, peer, ratio"
        )
        self.memory = Table("Memory", "model, route, time, extra MB")

    def add(self, name):
        workload = WORKLOADS[name]()
        runs, records = self.fits.add(name, workload)
        jobs = [run.result for run in runs if run.finished]
        nutpie = records.get("nutpie")
        if jobs and nutpie and nutpie.finished:
            if name in WITH_NUTS:
                self._add_nuts(name, workload, nutpie)
            if name in WITH_CRITERIA:
                self._add_criteria(name, workload, jobs)
        for route in ROUTES * (name in WITH_MEMORY and bool(jobs)):
            with extra_memory(self.client.process) as gained:
                seconds = timed(self.client.get, f"{jobs[0]}/{route}?wait=300")[0]
            self.memory.add(name, route, duration(seconds), f"{gained[0]:.0f}")

    def _add_nuts(self, name, workload, theirs):
        product_fit(self.client, workload, "nuts")
        ours = self.repeats.of(lambda _: product_fit(self.client, workload, "nuts"))
        ratio = median(run.seconds for run in ours) / theirs.seconds
        cell = f"{ratio:.2f}" + f" (target {NUTS})" * (ratio > NUTS)
        if not all(run.converged for run in ours):
            cell = "**not converged**"
        self.nuts.add(name, time_and_ess(ours), time_and_ess(theirs.runs), cell)

    def _add_criteria(self, name, workload, jobs):
        fitted = cache(lambda: best_peer(workload))

        def peer_seconds(call):
            peer, run = fitted()
            work = getattr(Criteria(peer.model), call)
            work(run.result.isel(draw=slice(0, 200)))
            return self.repeats.median_seconds(lambda _: work(run.result))

        for route in ROUTES:
            # Each job is asked once, so that no reply comes from a cache.
            own = median(timed(fetch, self.client, f"{job}/{route}?wait=300")[0] for job in jobs)
            works = [("the same reply", route, CRITERIA)]
            works += [("100 replicates alone", "replicates", 0)] * (route == "ppc")
            for label, call, target in works:
                measure = partial(peer_seconds, call)
                other = self.repeats.peers.kept(f"{name}, {call}", "nutpie", workload, measure)
                times = duration(own), label, duration(other)
                self.criteria.add(name, route, *times, verdict(other / own, target))


def compare(client, names, repeats):
    comparison = Comparison(client, repeats)
    for name in WORKLOADS:
        if not names or name in names:
            comparison.add(name)
    return [comparison.fits, comparison.nuts, comparison.criteria, comparison.memory]
