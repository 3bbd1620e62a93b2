"""Fits over HTTP against the faster peer, by effective draws a second."""

import secrets
from statistics import geometric_mean, median

import orjson

from benchmarks.priors import statements_of, unseen
from benchmarks.timing import Table, Timing, duration, fetch, timed, verdict
from benchmarks.workloads import SLOW_PEER

MEAN_TARGET = 10


def product_fit(client, workload, method="auto"):
    """Times a fit with a new seed, of a model that the service has not seen.

    The result is the job's address. A job that fails is a run that did not finish. The method
    `nuts` is timed with its model compiled already, so it is sent the same one each time.
    """
    model = workload.model
    if method != "nuts":
        model = unseen(model, statements_of(model, workload.data, **workload.fields))
    sampling = {"seed": secrets.randbits(31), "method": method}
    body = orjson.dumps(
        {"model": model, "data": workload.data, "sampling": sampling, **workload.fields}
    )

    def fit():
        job = fetch(client, "/fit", body)["links"]["self"]
        while (reply := client.get(f"{job}/summary?wait=300")).status_code == 202:
            pass
        is_failed = reply.status_code == 409
        return job, None if is_failed else orjson.loads(reply.raise_for_status().content)

    seconds, (job, summary) = timed(fit)
    if summary is None:
        return Timing(seconds, 0, job, converged=False, finished=False)
    # A constant has no ESS.
    sizes = [row[key] for row in summary["parameters"].values() for key in ("ess_bulk", "ess_tail")]
    return Timing(seconds, min(filter(None, sizes), default=0), job, summary["converged"])


def time_and_ess(runs):
    seconds = duration(median(run.seconds for run in runs))
    if not any(run.finished for run in runs):
        return f"over {seconds}"
    return f"{seconds}, {median(run.ess for run in runs if run.finished):,.0f}"


def _converged(runs):
    count = sum(run.converged for run in runs)
    return f"{count} of {len(runs)}"


def _peer_cells(record):
    checked = "gave up"
    if done := [run for run in record.runs if run.finished]:
        r_hat, divergences = max(run.r_hat for run in done), max(run.divergences for run in done)
        checked = f"{_converged(record.runs)}: R-hat {r_hat:.3f}, {divergences:,} divergent"
    return f"{record.peer} {record.variant}".strip(), time_and_ess(record.runs), checked


class Race:
    """A table with a row for each model, and the geometric means of its ratios."""

    def __init__(self, title, client, repeats):
        self.client, self.repeats = client, repeats
        self._table = Table(
            f"{title} (time, least ESS; of the peer's runs, the worst R-hat and divergences)",
            "model, rows, parameters, route, bayesd, converged, "
            "peer, its fit, its runs converged, ratio",
        )
        self._rows = []

    def add(self, name, workload):
        """Times a model and adds its row. Returns the service's runs and the peers' records."""
        ours = self.repeats.of(lambda _: product_fit(self.client, workload))
        records = self.repeats.peers.records(name, workload, self.repeats)
        # The row describes the worst run.
        shown = min(ours, key=lambda run: (run.finished, run.converged))
        job = fetch(self.client, shown.result)
        route, faults = self._route_and_faults(shown, job)
        other = ("", "", "", "")
        if records:
            best = max(records.values(), key=lambda record: record.speed)
            ratio = median(run.speed for run in ours) / best.speed if shown.converged else None
            self._rows.append((ratio, best))
            cell = "**not converged**"
            if ratio:
                cell = verdict(ratio, workload.target(best.seconds), is_bound=not best.finished)
            other = *_peer_cells(best), cell
        self._table.add(
            name,
            *(f"{job['size'][key]:,}" for key in ("rows", "parameters")),
            route,
            time_and_ess(ours),
            _converged(ours) if shown.converged else f"**{_converged(ours)}**: {faults}",
            *other,
        )
        return ours, records

    def _route_and_faults(self, run, job):
        if not run.finished:
            return "", job["error"]["detail"]
        found = fetch(self.client, f"{run.result}/diagnostics?wait=300")
        routes = dict.fromkeys(step["route"] for step in found["steps"])
        codes = dict.fromkeys(warning["code"] for warning in found["warnings"])
        return " then ".join(routes), ", ".join(codes)

    def show(self):
        self._table.show()
        slow = [row for row in self._rows if row[1].seconds > SLOW_PEER]
        means = Table("Geometric means of those ratios", "models, count, not converged, ratio")
        for label, rows, target in (
            ("all", self._rows, 0),
            (f"over {SLOW_PEER} s for the peer", slow, MEAN_TARGET),
            ("of those, where the peer converged", [row for row in slow if row[1].converged], 0),
        ):
            # A fit that did not converge has no ratio, so it is counted beside the mean.
            if ratios := [ratio for ratio, _ in rows if ratio]:
                is_bound = any(ratio and not best.finished for ratio, best in rows)
                mean = verdict(geometric_mean(ratios), target, is_bound=is_bound)
                means.add(label, len(ratios), len(rows) - len(ratios), mean, quietly=True)
        means.show()
