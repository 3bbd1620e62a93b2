"""PyMC, nutpie and ArviZ, in this process."""

import warnings
from dataclasses import dataclass, replace

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from pymc.distributions import moments
from scipy import stats

from bayesd.inference.analysis.calibration import COVERAGES, draws_used
from bayesd.inference.model.posterior import spread_places
from benchmarks.timing import Timing, timed, warm_fit


def pymc_model(workload, centred=None):
    with pm.Model() as model:
        workload.pymc({name: np.array(cells) for name, cells in workload.data.items()}, centred)
    return model


def least_ess(summary):
    return summary[["ess_bulk", "ess_tail"]].min().min()


@dataclass(frozen=True)
class PymcPeer:
    model: pm.Model
    compiled: object
    centred: bool | None
    adaptation: str = "diag"

    @classmethod
    def of(cls, workload, centred):
        model = pymc_model(workload, centred)
        return cls(model, nutpie.compile_pymc_model(model), centred)

    @property
    def variant(self):
        return self.adaptation + {None: "", True: ", centred", False: ", non-centred"}[self.centred]

    def fit(self, seed, limit=None):
        """Times a fit, giving up after `limit` seconds of sampling. The result is the trace."""
        seconds, found = timed(self._sample, seed, limit)
        if found is None:
            return Timing.given_up(limit)
        trace, summary = found
        r_hat, divergences = summary["r_hat"].max(), trace.sample_stats["diverging"].sum()
        return Timing.of_chains(seconds, least_ess(summary), r_hat, divergences, trace)

    def _sample(self, seed, limit):
        sampler = nutpie.sample(
            self.compiled,
            chains=4,
            seed=seed + 1,
            adaptation=self.adaptation,
            save_warmup=False,
            progress_bar=False,
            blocking=False,
        )
        try:
            trace = sampler.wait(timeout=limit)
        except TimeoutError:
            sampler.cancel()
            return None
        # At 0.95 the tail ESS is that of the 5% and 95% points, as the service's is.
        with az.rc_context({"stats.ci_prob": 0.95}), warnings.catch_warnings(action="ignore"):
            return trace, az.summary(trace, round_to="none")


class Criteria:
    """What a user of PyMC and ArviZ calls for the replies of /loo, /waic and /ppc."""

    def __init__(self, model):
        self._model, self._with_mean = model, model.copy()
        [observed] = self._with_mean.observed_RVs
        self._name = observed.name
        pm.Deterministic("expected", moments.mean(observed), model=self._with_mean)

    def log_likelihood(self, trace):
        return pm.compute_log_likelihood(trace.copy(), model=self._model, progressbar=False)

    def loo(self, trace):
        with warnings.catch_warnings(action="ignore"):
            return az.loo(self.log_likelihood(trace), pointwise=True)

    def waic(self, trace):
        terms = self.log_likelihood(trace).log_likelihood[self._name].values
        terms = terms.reshape(-1, terms.shape[-1])
        peak = terms.max(axis=0)
        return (peak + np.log(np.exp(terms - peak).mean(axis=0)) - terms.var(axis=0, ddof=1)).sum()

    def replicates(self, trace):
        return pm.sample_posterior_predictive(_thinned(trace, 100), self._model, progressbar=False)

    def ppc(self, trace):
        """On as many draws as the service uses, which spares the peer most of the 4,000."""
        observed = self._model.rvs_to_values[self._model[self._name]].eval()
        tree = self.log_likelihood(_thinned(trace, draws_used(observed.size, 100)))
        found = pm.sample_posterior_predictive(
            tree, self._with_mean, var_names=[self._name, "expected"], progressbar=False
        )
        tree["posterior_predictive"] = found.posterior_predictive
        tree["observed_data"] = found.observed_data
        tree.posterior["expected"] = means = found.posterior_predictive["expected"]
        copies = found.posterior_predictive[self._name].values.reshape(-1, observed.size)[:100]
        both = np.vstack([observed, copies])
        statistics = [own(both, axis=1) for own in (np.mean, np.std, np.min, np.max, stats.skew)]
        ranks = (copies < observed).mean(axis=0)
        with warnings.catch_warnings(action="ignore"):
            return (
                [(own[1:] > own[0]).mean() for own in (*statistics, (both == 0).mean(axis=1))],
                [(np.abs(ranks - 0.5) < share / 2).mean() for share in COVERAGES],
                observed - means.mean(("chain", "draw")).values,
                az.loo_pit(tree, var_names=self._name),
                az.residual_r2(tree, pred_mean="expected", obs_name=self._name),
            )


def _thinned(trace, draws):
    posterior = trace.posterior.to_dataset()
    kept = spread_places(posterior.sizes["draw"], draws // posterior.sizes["chain"])
    return xr.DataTree.from_dict({"posterior": posterior.isel(draw=kept)})


def best_peer(workload, limit=None):
    """The variant with most effective draws a second, and its one run."""
    tried, compiled = [], {}
    for adaptation, centred in workload.variants:
        if centred not in compiled:
            compiled[centred] = PymcPeer.of(workload, centred)
        peer = replace(compiled[centred], adaptation=adaptation)
        tried.append((peer, warm_fit(peer, limit)))
    return max(tried, key=lambda each: each[1].speed)
