"""Fits and their criteria: the service over HTTP, against the peer."""

import secrets
from statistics import median

import orjson

from benchmarks.peer import Criteria, Peer, Timing, best_peer
from benchmarks.timing import (
    Table,
    duration,
    extra_memory,
    fetch,
    fit_and_summarise,
    timed,
    verdict,
)
from benchmarks.workloads import LARGE, SMALL, WORKLOADS

FIRST_FIT, CRITERIA, NUTS = 20, 10, 1.15
WITH_CRITERIA = ("wells", "diamonds", "radon")
WITH_NUTS = ("wells", "diamonds")
WITH_MEMORY = ("normal_100000_10",)
ROUTES = ("loo", "waic", "ppc")


def product_fit(client, workload, method="auto"):
    request = {"model": {"statements": workload.statements}, "data": workload.data}
    request["sampling"] = {"seed": secrets.randbits(31), "method": method}
    seconds, (job, summary) = timed(fit_and_summarise, client, orjson.dumps(request))
    assert summary["converged"], summary["warnings"]
    ess = min(min(each["ess_bulk"], each["ess_tail"]) for each in summary["parameters"].values())
    return Timing(seconds, ess, job)


def _seconds(runs):
    return median(run.seconds for run in runs)


def _cell(runs):
    return f"{duration(_seconds(runs))}, {median(run.ess for run in runs):,.0f}"


def _speed(runs, extra_seconds=0):
    return median(run.ess / (run.seconds + extra_seconds) for run in runs)


class Comparison:
    def __init__(self, client, repeats):
        self.client, self.repeats = client, repeats
        self.fits = Table(
            "Fits (time, least ESS)",
            "model, rows, parameters, method, bayesd, peer, peer runs, ratio, first fit",
        )
        self.nuts = Table("The method `nuts`, compiled already", "model, bayesd, peer, time ratio")
        self.criteria = Table(
            "Criteria and checks", "model, route, bayesd, peer's work, peer, ratio"
        )
        self.memory = Table("Memory", "model, route, time, extra MB")

    def add(self, name):
        workload = WORKLOADS[name]()
        ours = self.repeats.of(lambda _: product_fit(self.client, workload))
        peer, first = best_peer(workload)
        theirs = self.repeats.of(lambda turn: peer.fit(turn) if turn else first)
        compiling = timed(Peer.of, workload, peer.centred)[0]  # Its disk cache is warm by now.
        job = fetch(self.client, ours[0].result)
        self.fits.add(
            name,
            *(f"{job['size'][key]:,}" for key in ("rows", "parameters")),
            job["method"],
            _cell(ours),
            _cell(theirs),
            len(theirs),
            verdict(_speed(ours) / _speed(theirs), workload.target),
            verdict(
                _speed(ours[:1]) / _speed(theirs, compiling),
                FIRST_FIT * (workload.target in (SMALL, LARGE)),
            ),
        )
        if name in WITH_NUTS:
            self._add_nuts(name, workload, theirs)
        for route in ROUTES * (name in WITH_CRITERIA):
            self._add_criterion(name, route, ours, Criteria(peer.model), first.result)
        for route in ROUTES * (name in WITH_MEMORY):
            with extra_memory(self.client.process) as gained:
                seconds = timed(self.client.get, f"{ours[0].result}/{route}?wait=300")[0]
            self.memory.add(name, route, duration(seconds), f"{gained[0]:.0f}")

    def _add_nuts(self, name, workload, theirs):
        product_fit(self.client, workload, "nuts")
        ours = self.repeats.of(lambda _: product_fit(self.client, workload, "nuts"))
        ratio = _seconds(ours) / _seconds(theirs)
        self.nuts.add(
            name, _cell(ours), _cell(theirs), f"{ratio:.2f}" + f" (target {NUTS})" * (ratio > NUTS)
        )

    def _add_criterion(self, name, route, ours, peer, trace):
        # Each job is asked once, so that no reply comes from a cache.
        own = median(timed(fetch, self.client, f"{run.result}/{route}?wait=300")[0] for run in ours)
        works = [("the same reply", getattr(peer, route), CRITERIA)]
        works += [("100 replicates alone", peer.replicates, 0)] * (route == "ppc")
        for label, work, target in works:
            work(trace.isel(draw=slice(0, 200)))
            other = self.repeats.median_seconds(lambda _, work=work: work(trace))
            times = duration(own), label, duration(other)
            self.criteria.add(name, route, *times, verdict(other / own, target))


def compare(client, names, repeats):
    comparison = Comparison(client, repeats)
    for name in WORKLOADS:
        if not names or name in names:
            comparison.add(name)
    return [comparison.fits, comparison.nuts, comparison.criteria, comparison.memory]
