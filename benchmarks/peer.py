"""PyMC, nutpie and ArviZ, in this process."""

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import arviz as az
import numpy as np
import nutpie
import pymc as pm

from benchmarks.timing import timed


class Timing(NamedTuple):
    seconds: float
    """From the request, or the start of sampling, to the summary."""
    ess: float
    """The least of bulk and tail, over all parameters."""
    result: object


@dataclass(frozen=True)
class Peer:
    model: pm.Model
    compiled: object
    centred: bool | None
    adaptation: str = "diag"

    @classmethod
    def of(cls, workload, centred):
        with pm.Model() as model:
            workload.peer({name: np.array(cells) for name, cells in workload.data.items()}, centred)
        return cls(model, nutpie.compile_pymc_model(model), centred)

    def fit(self, seed):
        seconds, (trace, summary) = timed(self._sample, seed)
        return Timing(seconds, summary[["ess_bulk", "ess_tail"]].min().min(), trace)

    def _sample(self, seed):
        trace = nutpie.sample(
            self.compiled,
            chains=4,
            seed=seed + 1,
            adaptation=self.adaptation,
            save_warmup=False,
            progress_bar=False,
        )
        # At 0.95 the tail ESS is that of the 5% and 95% points, as the service's is.
        with az.rc_context({"stats.ci_prob": 0.95}), warnings.catch_warnings(action="ignore"):
            return trace, az.summary(trace, round_to="none")

    def _log_likelihood(self, trace):
        return pm.compute_log_likelihood(trace.copy(), model=self.model, progressbar=False)

    def loo(self, trace):
        with warnings.catch_warnings(action="ignore"):
            return az.loo(self._log_likelihood(trace))

    def waic(self, trace):
        [terms] = self._log_likelihood(trace).log_likelihood.data_vars.values()
        terms = terms.values.reshape(-1, terms.shape[-1])
        peak = terms.max(axis=0)
        return (peak + np.log(np.exp(terms - peak).mean(axis=0)) - terms.var(axis=0, ddof=1)).sum()

    def ppc(self, trace):
        hundred = trace.posterior.to_dataset().isel(draw=slice(None, None, 40))
        return pm.sample_posterior_predictive(hundred, model=self.model, progressbar=False)


def best_peer(workload):
    """The variant with most effective draws a second, and its one run."""
    tried, compiled = [], {}
    for adaptation, centred in workload.variants:
        if centred not in compiled:
            compiled[centred] = Peer.of(workload, centred)
        peer = replace(compiled[centred], adaptation=adaptation)
        tried.append((peer, peer.fit(0)))
    return max(tried, key=lambda each: each[1].ess / each[1].seconds)
