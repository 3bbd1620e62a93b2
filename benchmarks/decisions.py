"""How often the service's decisions are right, on simulated studies whose truth is known.

95% intervals should cover 93 to 97%, and `/compare` should name a false winner in at most 5%.
"""

from collections import defaultdict

import numpy as np

from benchmarks.designs import DESIGNS
from benchmarks.timing import Table
from tests.support.fitting import plain

COVERAGE = (0.93, 0.97)
MOST_FALSE_WINNERS = 0.05
INTERVALS = ("effects", "expected", "predictive")
CRITERIA = ("loo", "waic", "kfold", "grouped kfold")
FOLDS = 4
# For each of the benchmark's repeats. Five give a standard error of 1% to a coverage.
_STUDIES, _COMPARED = 100, 10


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


def share(by_study):
    """The mean, and its standard error over studies."""
    return np.mean(by_study), np.std(by_study, ddof=1) / np.sqrt(len(by_study))


def _cell(by_study, least=0, most=1):
    """In bold if it is over two standard errors outside its target."""
    if not by_study:
        return ""
    mean, error = share(by_study)
    text = f"{100 * mean:.1f} ± {100 * error:.1f}" if error else f"{100 * mean:.0f}"
    return text if least - 2 * error <= mean <= most + 2 * error else f"**{text}**"


def compare(client, names, repeats):
    chosen = [name for name in DESIGNS if not names or name in names]
    head = "design, studies"
    intervals = Table(
        "Coverage of 95% intervals, in per cent", ", ".join([head, *INTERVALS, "converged"])
    )
    winners = Table("False winners, in per cent", ", ".join([head, *CRITERIA, "withheld"]))
    count = _STUDIES * repeats.count
    for name in chosen:
        found = coverage(client, name, count)
        cells = [_cell(found[kind], *COVERAGE) for kind in INTERVALS]
        intervals.add(name, count, *cells, _cell(found["converged"]))
    count = _COMPARED * repeats.count
    for name in chosen:
        found = false_winners(client, name, count)
        cells = [_cell(found[each], most=MOST_FALSE_WINNERS) for each in CRITERIA]
        winners.add(name, count, *cells, _cell(found["withheld"]))
    return [intervals, winners]
