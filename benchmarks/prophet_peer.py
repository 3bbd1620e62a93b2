"""Prophet with its defaults, on a frame of `ds` and `y`. It is optional: `pip install prophet`."""

import logging
from importlib.util import find_spec

import numpy as np
import pandas as pd

from benchmarks.timing import timed

IS_INSTALLED = find_spec("prophet") is not None
# Iterations of each of four chains, half of them warm-up: far fewer draws than the service makes.
_MCMC_SAMPLES = 300


def _model(**options):
    from prophet import Prophet

    for library in ("prophet", "cmdstanpy"):
        logging.getLogger(library).disabled = True
    return Prophet(**options)


def forecast_draws(past, dates):
    """Returns predictive draws from the posterior mode, as (dates, draws)."""
    np.random.seed(1)
    return _model().fit(past).predictive_samples(pd.DataFrame({"ds": dates}))["yhat"]


def mcmc_seconds(frame, horizon, limit):
    """Returns the seconds to a forecast from the full posterior, and whether it had finished."""
    model = _model(mcmc_samples=_MCMC_SAMPLES)

    def forecast():
        model.fit(frame, seed=1, parallel_chains=4, show_progress=False, timeout=limit)
        model.predict(model.make_future_dataframe(horizon, include_history=False))

    try:
        return timed(forecast)[0], True
    except TimeoutError:
        return limit, False
