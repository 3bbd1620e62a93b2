"""stanli, in this process, from a Stan program's text to a summary.

The programs in `stan/` state the same posteriors as the models of the same names. Their data are
the request's columns, with `N` for the rows and `K` for the width of `X`. A column `g` of which
they declare `N_g` comes as codes from 1 to `N_g`. A name in backticks stands for the default prior
of that parameter of a formula.
"""

import _thread
import re
import threading
import time
from pathlib import Path

import numpy as np
import orjson
import stanli

from benchmarks.timing import Timing, timed

_IN_STAN = {
    "Normal": "normal({}, {})",
    "LogNormal": "lognormal({}, {})",
    "HalfNormal": "normal(0, {})",
    "HalfStudentT": "student_t({}, 0, {})",
}


def stan_program(name, priors=None):
    """Returns the text of a program in `stan/`. `priors` are as `priors_of` gives them."""

    def prior(found):
        family, arguments = priors[found[1]]
        return _IN_STAN[family].format(*arguments)

    return re.sub("`(.+?)`", prior, (Path(__file__).parent / "stan" / f"{name}.stan").read_text())


def stan_data(workload):
    """Returns, as JSON, the data that a workload's program declares."""
    data = {"N": workload.rows, "K": np.shape(workload.data.get("X", [[]])[0])[0], **workload.data}
    declared = set(re.findall(r"\w+", re.search(r"data \{.*?\}", workload.stan, re.DOTALL)[0]))
    for name, cells in workload.data.items():
        if f"N_{name}" in declared:
            levels, codes = np.unique(cells, return_inverse=True)
            data |= {f"N_{name}": len(levels), name: (codes + 1).tolist()}
    return orjson.dumps({name: data[name] for name in data if name in declared}).decode()


class StanPeer:
    variant = ""

    def __init__(self, workload):
        # The data are encoded beforehand, as those of the service's request are.
        self._program, self._data = workload.stan, workload.stan_data or stan_data(workload)

    def fit(self, seed, limit=None):
        """Times a fit with default settings, giving up after `limit` seconds of sampling."""
        seconds, found = timed(self._sample, seed, limit)
        if found is None:
            return Timing.given_up(limit)
        fit, summary = found
        ess = np.nanmin([summary.ess_bulk, summary.ess_tail])
        return Timing.of_chains(seconds, ess, np.nanmax(summary.r_hat), fit.divergences.sum())

    def _sample(self, seed, limit):
        model = stanli.Model(stan_code=self._program, data=self._data)
        # stanli has no time limit, but stops its chains at an interrupt.
        alarm, started = threading.Timer(limit, _thread.interrupt_main), time.monotonic()
        try:
            if limit:
                alarm.start()
            fit = model.sample(chains=4, seed=seed + 1, refresh=0)
        except KeyboardInterrupt:
            if limit and time.monotonic() - started >= limit:
                return None
            raise
        finally:
            alarm.cancel()
        return fit, fit.summary()
