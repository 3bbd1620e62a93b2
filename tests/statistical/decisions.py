"""How often the service's decisions are right, on simulated studies whose truth is known.

95% intervals should cover 93 to 97%, and `/compare` should name a false winner in at most 5%.
"""

from collections import defaultdict

import numpy as np

from tests.statistical.designs import DESIGNS
from tests.support.fitting import plain

COVERAGE = (0.93, 0.97)
MOST_FALSE_WINNERS = 0.05
INTERVALS = ("effects", "expected", "predictive")
CRITERIA = ("loo", "waic", "kfold", "grouped kfold")
FOLDS = 4


def _post(client, path, body):
    reply = client.post(path, json=body, params={"wait": 300})
    assert reply.status_code == 200, reply.text
    return reply.json()


def _studies(name, count, purpose):
    """Each with a seed for its fits. A longer run begins with the studies of a shorter one."""
    for number in range(count):
        rng = np.random.default_rng([number, *f"{purpose} {name}".encode()])
        yield DESIGNS[name].simulate(rng), number


def _covered(bands, truths):
    pairs = zip(bands, truths, strict=True)
    return np.mean([band["lower"] <= truth <= band["upper"] for band, truth in pairs])


def coverage(client, name, count):
    """By kind of interval, the share of them that hold the truth in each study."""
    design, found = DESIGNS[name], defaultdict(list)
    for study, seed in _studies(name, count, "coverage"):
        job = client.fit(design.model, study.data, seed=seed)
        effects = _post(client, f"{job}/effects", design.asked)
        rows = _post(client, f"{job}/predict", {"data": plain(study.new)})["predictions"]["y"]
        found["converged"].append(effects["converged"])
        found["effects"].append(_covered(effects["contrasts"], [study.effect]))
        found["expected"].append(_covered([row["expected"] for row in rows], study.means))
        if study.outcomes is not None:
            bands = [row["predictive"] for row in rows]
            found["predictive"].append(_covered(bands, study.outcomes))
        client.delete(job)
    return found


def false_winners(client, name, count, criteria=CRITERIA):
    """By criterion, whether the rival was named best in each study; and whether it was withheld."""
    design, found = DESIGNS[name], defaultdict(list)
    bodies = {
        "loo": {"criterion": "loo"},
        "waic": {"criterion": "waic"},
        "kfold": {"criterion": "kfold", "k": FOLDS},
        "grouped kfold": {"criterion": "kfold", "k": FOLDS, "group": design.group},
    }
    criteria = [each for each in criteria if design.ungrouped or "group" in bodies[each]]
    for study, seed in _studies(name, count, "comparison"):
        jobs = [client.fit(m, study.data, seed=seed) for m in (design.sound, design.rival)]
        ids = [job.rsplit("/", 1)[1] for job in jobs]
        for criterion in criteria:
            reply = _post(client, "/compare", {"jobs": ids, **bodies[criterion]})
            found[criterion].append(reply["best"] == ids[1])
            found["withheld"].append(reply["verdict"] in ("not reliable", "not converged"))
        for job in jobs:
            client.delete(job)
    return found
