"""A smooth of a million rows and maps of 10,000 regions, against limits of time and memory."""

import secrets

import numpy as np
import orjson
from scipy.ndimage import gaussian_filter

from benchmarks.timing import Table, duration, fit_and_summarise, peak_memory, timed, within
from tests.statistical.forms.curves import lattice

_ROWS, _SIDE = 1_000_000, 100
_MOST_SECONDS, _MOST_MEGABYTES = 30, 2000


def _smooth(rng):
    x = rng.uniform(0, 10, _ROWS).round(4)
    return {"model": {"formula": "y ~ s(x)"}, "data": {"x": x, "y": rng.normal(np.sin(x)).round(4)}}


def _map(kind):
    def request(rng):
        field = gaussian_filter(rng.normal(size=(_SIDE, _SIDE)), 3).ravel()
        x, own = rng.normal(size=(2, len(field)))
        y = rng.poisson(np.exp(2 + 0.2 * x + 0.5 * field / field.std() + 0.15 * own))
        return {
            "model": {"formula": f'y ~ x + car(W, gr=area, type="{kind}")', "family": "poisson"},
            "data": {"y": y, "x": x, "area": np.arange(len(y))},
            "tables": {"W": dict(zip("ab", lattice(_SIDE), strict=True))},
        }

    return request


REQUESTS = {"smooth": _smooth} | {kind: _map(kind) for kind in ("icar", "escar", "bym2")}


def compare(client, names, _):
    table = Table("Large models, once each", "model, converged, time, least ESS, largest process")
    for name in (name for name in REQUESTS if not names or name in names):
        request = REQUESTS[name](np.random.default_rng(0))
        request["sampling"] = {"seed": secrets.randbits(31)}
        body = orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)
        with peak_memory(client.process) as held:
            seconds, (job, summary) = timed(fit_and_summarise, client, body)
        client.delete(job)
        rows = summary["parameters"].values()
        table.add(
            name,
            str(summary["converged"]),
            within(duration(seconds), seconds < _MOST_SECONDS),
            f"{min(min(row['ess_bulk'], row['ess_tail']) for row in rows):,.0f}",
            within(f"{held[0]:,.0f} MB", held[0] < _MOST_MEGABYTES),
        )
    return [table]
