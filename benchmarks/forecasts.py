"""The suite `time`: whether forecasts hold, and their speed and accuracy against Prophet's."""

import numpy as np
import orjson
import pandas as pd

from bayesd.inference.statistics.forecasts import covered, crps
from benchmarks import prophet_peer
from benchmarks.decisions import percentage
from benchmarks.timing import (
    Table,
    duration,
    fetch,
    fit_and_summarise,
    peak_memory,
    timed,
    verdict,
    within,
)
from tests.statistical import forecasts
from tests.statistical.decisions import COVERAGE
from tests.support.environment import SHARED
from tests.support.fitting import plain

PAGE_VIEWS = SHARED / "data" / "page_views.csv"
FORMULA = 'y ~ trend(ds) + season(ds, period="week") + season(ds, period="year") + ar(ds)'
# For each of the benchmark's repeats. Five give a standard error of 1% over all kinds of series.
_SERIES, _LAUNCHES = 40, 60
_AHEAD, _TESTED, _ORIGINS = 90, 30, (10, 24, 48)
_MOST_SECONDS, _SPEED_UP, _PEER_SECONDS = 2, 10, 90
_LONG_STEPS, _LONG_SECONDS, _LONG_MEGABYTES = 100_000, 30, 2000


def _coverage(_, repeats):
    head = ", ".join(["series, count", *(f"{h} ahead" for h in forecasts.HORIZONS), "converged"])
    table, parts = Table("Coverage of 95% forecast intervals, in per cent", head), []

    def add(name, *found):
        whole = {key: [each for own in found for each in own[key]] for key in found[0]}
        cells = [percentage(whole[ahead], *COVERAGE) for ahead in forecasts.HORIZONS]
        table.add(name, len(whole["converged"]), *cells, percentage(whole["converged"]))

    for kind in forecasts.KINDS:
        parts.append(forecasts.coverage(kind, _SERIES * repeats.count))
        add(kind, parts[-1])
    add("all", *parts)
    return table


def _placebos(_, repeats):
    table = Table("Launches that did nothing, in per cent", "analysis, count, effect, ppc warns")
    for name, formula in forecasts.LAUNCHES.items():
        found = forecasts.placebos(name, count := _LAUNCHES * repeats.count)
        target = forecasts.FALSE_EFFECTS if "ar(" in formula else (0, 1)
        table.add(name, count, percentage(found["effect"], *target), percentage(found["warned"]))
    return table


def _body(formula, seed, **fields):
    return orjson.dumps({"model": {"formula": formula}, "sampling": {"seed": seed}, **fields})


def _fit_page_views(client, seed):
    dataset = fetch(client, "/datasets", PAGE_VIEWS.read_bytes())["id"]
    return fit_and_summarise(client, _body(FORMULA, seed, dataset=dataset))


def _forecast(client, job):
    return fetch(client, f"{job}/predict?wait=300", orjson.dumps({"horizon": _AHEAD}))


def _speed(client, repeats):
    def forecast(seed):
        job, summary = _fit_page_views(client, seed)
        assert summary["converged"] and len(_forecast(client, job)["predictions"]["y"]) == _AHEAD

    title = f"Page views: from the file to a forecast of {_AHEAD} days"
    table = Table(title, "bayesd, Prophet's MCMC, speed-up")
    seconds, peer = repeats.median_seconds(forecast), ["", ""]
    if prophet_peer.IS_INSTALLED and repeats.peers.names:
        limit = repeats.peers.limit or _PEER_SECONDS
        slow, finished = prophet_peer.mcmc_seconds(pd.read_csv(PAGE_VIEWS), _AHEAD, limit)
        ratio = verdict(slow / seconds, _SPEED_UP, is_bound=not finished)
        peer = [">" * (not finished) + duration(slow), ratio]
    table.add(within(duration(seconds), seconds < _MOST_SECONDS), *peer)
    return table


def _prophet_scores(origins):
    """The CRPS, absolute error and coverage of each forecast row, as a backtest defines them."""
    frame = pd.read_csv(PAGE_VIEWS, parse_dates=["ds"])
    for origin in pd.to_datetime(origins):
        ahead = (frame.ds - origin).dt.days
        later = frame[ahead.between(1, _TESTED)]
        draws = np.sort(prophet_peer.forecast_draws(frame[ahead <= 0], later.ds), axis=1)
        truth = later.y.to_numpy()
        errors = np.abs(np.median(draws, axis=1) - truth)
        yield np.column_stack([crps(draws, truth), errors, covered(draws, truth, 0.95)])


def _backtest(client, _repeats):
    title = f"Page views: forecasts of {_TESTED} days"
    table = Table(title, "origins, by, rows, CRPS, MAE, coverage of 95%")
    job, _ = _fit_page_views(client, 1)
    for k in _ORIGINS:
        ours = fetch(client, f"{job}/backtest?wait=300", orjson.dumps({"horizon": _TESTED, "k": k}))
        assert ours["converged"], ours["warnings"]
        found = {"bayesd": (ours["rows"], ours["crps"], ours["mae"], ours["coverage"])}
        if prophet_peer.IS_INSTALLED:
            scores = np.concatenate([*_prophet_scores(ours["origins"])])
            found["Prophet"] = (len(scores), *scores.mean(axis=0))
        for name, (rows, score, error, share) in found.items():
            is_best = name != "bayesd" or score == min(own[1] for own in found.values())
            table.add(
                k, name, rows, within(f"{score:.4f}", is_best), f"{error:.4f}", f"{share:.1%}"
            )
    return table


def _long(client, _repeats):
    title = f"{_LONG_STEPS:,} steps"
    table = Table(title, f"formula, fit, forecast of {_AHEAD}, largest process, converged")
    rng, steps = np.random.default_rng(1), _LONG_STEPS
    trend = forecasts.changing_trend(rng, steps, stretch=steps / 365)
    for formula, y in {
        "y ~ trend(t) + season(t, period=7) + ar(t)": trend,
        "y ~ rw(t)": forecasts.local_level(rng, steps),
    }.items():
        body = _body(formula, 1, data=plain({"t": np.arange(steps), "y": y}))
        with peak_memory(client.process) as megabytes:
            seconds, (job, summary) = timed(fit_and_summarise, client, body)
            later = timed(_forecast, client, job)[0]
        table.add(
            f"`{formula}`",
            within(duration(seconds), seconds < _LONG_SECONDS),
            duration(later),
            within(f"{megabytes[0]:,.0f} MB", megabytes[0] < _LONG_MEGABYTES),
            within(str(summary["converged"]).lower(), summary["converged"]),
        )
    return table


PARTS = {
    "coverage": _coverage,
    "placebos": _placebos,
    "speed": _speed,
    "backtest": _backtest,
    "long": _long,
}


def compare(client, names, repeats):
    return [part(client, repeats) for name, part in PARTS.items() if not names or name in names]
