"""Models of many shapes, and every named method, at several numbers of rows.

The names are sizes, shapes or methods: `make bench ARGS="--suite scaling 10000 crossed advi"`.
"""

import io
import secrets
import warnings
from functools import partial
from statistics import median

import arviz as az
import orjson
import pyarrow as pa
import pyarrow.parquet
import pymc as pm

from benchmarks.priors import unseen
from benchmarks.pymc_peer import best_peer, least_ess, pymc_model
from benchmarks.shapes import MOST_ROWS, SHAPES
from benchmarks.timing import Table, Timing, duration, extra_memory, fetch, timed, verdict

SIZES = (100, 10_000, 1_000_000)
MOST_JSON_ROWS = 20_000
COMPILED = ("nuts", "advi", "smc")
QUIET = {"progressbar": False}


def _walk(model):
    """pm.Metropolis"""
    with model:
        options = {"chains": 4, "cores": 2, "compute_convergence_checks": False}
        return az.summary(pm.sample(step=pm.Metropolis(), **options, **QUIET), round_to="none")


def _tempering(model):
    """pm.sample_smc"""
    trace = pm.sample_smc(1000, model=model, chains=4, cores=2, **QUIET)
    return az.summary(trace, round_to="none")


def _variational(model):
    """pm.fit"""
    az.summary(pm.fit(model=model, **QUIET).sample(4000))


def _optimum(model):
    """pm.find_MAP, pm.find_hessian"""
    pm.find_hessian(pm.find_MAP(model=model, **QUIET), model=model)


# For each method: a shape that it suits, and its peer if not nutpie.
METHODS = {
    "exact": ("groups", None),
    "empirical_bayes": ("groups", None),
    "independence": ("logistic", None),
    "importance": ("logistic", None),
    "rejection": ("logistic", None),
    "nuts": ("logistic", None),
    "metropolis": ("logistic", _walk),
    "gibbs": ("logistic", _walk),
    "smc": ("logistic", _tempering),
    "advi": ("logistic", _variational),
    "laplace": ("logistic", _optimum),
    "map": ("logistic", _optimum),
    "mle": ("logistic", _optimum),
}


def _parquet(data):
    columns = {
        name: pa.FixedSizeListArray.from_arrays(cells.ravel(), cells.shape[1])
        if cells.ndim > 1
        else cells
        for name, cells in data.items()
    }
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), file)
    return file.getvalue()


def _fitter(client, workload, method="auto"):
    """Small tables go as JSON, and large ones as an upload, which is timed too."""
    file = _parquet(workload.data) if len(workload.data["y"]) > MOST_JSON_ROWS else None

    def fit():
        model = workload.model
        # The methods that PyMC compiles are timed with that done already.
        request = {"model": model if method in COMPILED else unseen(model, model["statements"])}
        request["sampling"] = {"seed": secrets.randbits(31), "method": method}
        if file:
            request["dataset"] = fetch(client, "/datasets", file)["id"]
        else:
            request["data"] = workload.data
        job = fetch(client, "/fit", orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY))
        return job["links"]["self"], fetch(client, f"{job['links']['summary']}?wait=300")

    def measure(_):
        seconds, (job, summary) = timed(fit)
        assert summary["converged"] or method != "auto", summary["warnings"]
        rows = summary["parameters"].values()
        ess = min(min(row["ess_bulk"] or 0, row["ess_tail"] or 0) for row in rows)
        found = fetch(client, job) | {"converged": summary["converged"]}
        client.delete(job)
        return Timing(seconds, ess, found)

    return measure


def _middle(runs):
    return Timing(median(r.seconds for r in runs), median(r.ess for r in runs), runs[0].result)


def _cell(run):
    return duration(run.seconds) + (f", {run.ess:,.0f}" if run.ess else "")


def _ratio(ours, theirs):
    """Of effective draws a second, or of times where the peer has no chains."""
    return theirs.seconds / ours.seconds * (ours.ess / theirs.ess if theirs.ess else 1)


class Comparison:
    def __init__(self, client, repeats):
        self.client, self.repeats, self._peers = client, repeats, {}
        header = "shape, rows, parameters, method, bayesd, extra MB, peer, ratio"
        self.shapes = Table("Shapes (time, least ESS)", header)
        self.methods = Table("Methods", "method, rows, bayesd, peer's calls, peer, ratio")

    def _peer(self, shape, rows):
        if (shape, rows) not in self._peers:
            self._peers[shape, rows] = best_peer(SHAPES[shape](rows))
        return self._peers[shape, rows]

    def add_shape(self, shape, rows):
        if rows > MOST_ROWS.get(shape, rows):
            return
        workload = SHAPES[shape](rows)
        fit = _fitter(self.client, workload)
        with extra_memory(self.client.process) as gained:
            ours = _middle(self.repeats.of(fit))
        other = ("", "")
        if rows <= self.repeats.peer_rows:
            theirs = self._peer(shape, rows)[1]
            other = _cell(theirs), verdict(_ratio(ours, theirs), workload.target(theirs.seconds))
        job = ours.result
        size = f"{rows:,}", f"{job['size']['parameters']:,}"
        self.shapes.add(shape, *size, job["method"], _cell(ours), f"{gained[0]:.0f}", *other)

    def add_method(self, method, rows):
        shape, call = METHODS[method]
        fit = _fitter(self.client, SHAPES[shape](rows), method)
        if method in ("nuts", "advi"):
            _fitter(self.client, SHAPES[shape](SIZES[0]), method)(0)  # It compiles.
        ours, other = _middle(self.repeats.of(fit)), ("", "", "")
        if rows <= self.repeats.peer_rows:
            theirs = self._called(call, shape, rows)
            other = (
                call.__doc__ if call else "nutpie",
                _cell(theirs),
                verdict(_ratio(ours, theirs), 1 / 1.1),
            )
        note = "" if ours.result["converged"] else ", not converged"
        self.methods.add(method, f"{rows:,}", _cell(ours) + note, *other)

    def _called(self, call, shape, rows):
        """Once for all the methods that share it. Its first run only fills its disk cache."""
        if call is None:
            return self._peer(shape, rows)[1]
        if (call, rows) not in self._peers:
            run = partial(call, pymc_model(SHAPES[shape](rows)))
            if not any(key[0] is call for key in self._peers):
                run()
            seconds, summary = timed(run)
            self._peers[call, rows] = Timing(
                seconds, 0 if summary is None else least_ess(summary), None
            )
        return self._peers[call, rows]


def sizes_and_names(names, everything):
    sizes = [int(name) for name in names if name.isdigit()] or SIZES
    return sizes, [name for name in names if not name.isdigit()] or everything


def compare(client, names, repeats):
    sizes, wanted = sizes_and_names(names, [*SHAPES, *METHODS])
    comparison = Comparison(client, repeats)
    with warnings.catch_warnings(action="ignore"):
        for name in wanted:
            for rows in sizes:
                if name in SHAPES:
                    comparison.add_shape(name, rows)
                elif name in METHODS:
                    comparison.add_method(name, rows)
    return [comparison.shapes, comparison.methods]
