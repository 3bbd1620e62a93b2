"""How often forecasts and the effects of launches are right, on simulated series.

95% forecast intervals should cover 93 to 97%, and a launch that did nothing should show an effect
in about 5%. The series come from NumPy and SciPy alone, and not from the models' own priors.
"""

from collections import defaultdict

import numpy as np
from scipy import signal

from tests.support.asking import ask
from tests.support.fitting import fit_of

HORIZONS = (1, 30)
FALSE_EFFECTS = (0.03, 0.07)
WEEK = 'season(date, period="week")'
_BURN_IN = 200


def dates(count):
    return (np.datetime64("2021-01-01") + np.arange(count)).astype(str)


def errors(rng, count, sd=1):
    """A stationary AR(1) process of this sd, whose coefficient is between 0.3 and 0.85."""
    phi = rng.uniform(0.3, 0.85)
    shocks = rng.normal(0, sd * np.sqrt(1 - phi**2), _BURN_IN + count)
    return signal.lfilter([1], [1, -phi], shocks)[_BURN_IN:]


def _weekly(rng, count, sd=1):
    return rng.normal(0, sd, 7)[np.arange(count) % 7]


def changing_trend(rng, count, stretch=1):
    """The slope changes on any day, the forecast ones too, once in 60 * `stretch` days."""
    changes = rng.normal(0, 0.03, count) * (rng.random(count) < 1 / (60 * stretch))
    trend = np.cumsum(rng.normal(0, 0.03) + np.cumsum(changes)) / stretch
    return 100 + trend + _weekly(rng, count) + errors(rng, count)


def local_level(rng, count):
    return 100 + np.cumsum(rng.normal(0, rng.uniform(0.1, 1), count)) + rng.normal(size=count)


def counts(rng, count):
    """They are large, since no interval of small counts holds just 95%."""
    return rng.poisson(np.exp(5.5 + _weekly(rng, count, 0.2) + errors(rng, count, 0.25)))


# By kind of series: how to simulate it, its fitted steps, and its model.
KINDS = {
    "changing trend": (changing_trend, 365, {"formula": f"y ~ trend(date) + {WEEK} + ar(date)"}),
    "local level": (local_level, 150, {"formula": "y ~ rw(date)"}),
    "counts": (counts, 120, {"formula": f"y ~ {WEEK} + ar(date)", "family": "poisson"}),
}
LAUNCHES = {
    "a step, with ar": "y ~ control + launched + ar(date)",
    "a forecast's total": "y ~ control + ar(date)",
    "a step, without ar": "y ~ control + launched",
}
_BEFORE, _AFTER = 150, 30


def _studies(name, count):
    """Each one's random numbers and seed. A longer run begins with those of a shorter one."""
    return ((np.random.default_rng([number, *name.encode()]), number) for number in range(count))


def _holds(band, truth):
    return band["lower"] <= truth <= band["upper"]


def coverage(kind, count):
    """By horizon, whether the interval held what came in each series; and whether it converged."""
    (simulate, steps, model), found = KINDS[kind], defaultdict(list)
    for rng, seed in _studies(kind, count):
        past, future = np.split(simulate(rng, steps + max(HORIZONS)), [steps])
        fit = fit_of(model, {"date": dates(steps), "y": past}, seed=seed)
        rows = ask(fit, "predict", horizon=max(HORIZONS))["predictions"]["y"]
        for ahead in HORIZONS:
            found[ahead].append(_holds(rows[ahead - 1]["predictive"], future[ahead - 1]))
        found["converged"].append(fit.verdict.converged)
    return found


def placebos(analysis, count):
    """Whether each launch that did nothing showed an effect, and whether `ppc` then warned."""
    model, steps, found = {"formula": LAUNCHES[analysis]}, _BEFORE + _AFTER, defaultdict(list)
    for rng, seed in _studies("placebo", count):
        control = 50 + errors(rng, steps, 3)
        rows = {"date": dates(steps), "control": control, "y": 2 * control + errors(rng, steps, 2)}
        if "launched" in model["formula"]:
            rows["launched"] = (np.arange(steps) >= _BEFORE) * 1
            fit = fit_of(model, rows, fields={"time": "date"}, seed=seed)
            band, truth = ask(fit, "effects", variable="launched")["contrasts"][0], 0
        else:
            fit = fit_of(model, {name: own[:_BEFORE] for name, own in rows.items()}, seed=seed)
            later = {name: rows[name][_BEFORE:] for name in ("date", "control")}
            [total] = ask(fit, "predict", data=later, aggregate={"stat": "sum"})["aggregate"]["y"]
            band, truth = total["predictive"], rows["y"][_BEFORE:].sum()
        found["effect"].append(not _holds(band, truth))
        codes = [warning["code"] for warning in ask(fit, "ppc")["warnings"]]
        found["warned"].append("autocorrelation" in codes)
    return found
