"""Simulated studies whose truth is known, by NumPy alone. Each is a design that invites an error.

All have an `arm` of A or B, and a column `noise` that has no bearing on the response.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

NEW_ROWS = 10
ARMS = np.array(["A", "B"])


@dataclass(frozen=True)
class Study:
    data: dict
    effect: float
    """The true contrast, averaged over the rows."""
    new: dict
    """Rows to predict."""
    means: np.ndarray
    """Their true expected values."""
    outcomes: np.ndarray | None
    """One observation of each; None for counts, where no interval holds just 95%."""


@dataclass(frozen=True)
class Design:
    simulate: Callable[[np.random.Generator], Study]
    model: dict
    """One that can state the truth."""
    asked: dict
    """Of `effects`."""
    sound: dict
    """A model of the truth with no term to spare."""
    rival: dict
    """One that predicts no better, so that it is a false winner."""
    group: str = "site"
    """What grouped folds leave out."""
    ungrouped: bool = True
    """Whether the rows are also compared one by one."""


def _rows(rng, count, sites=20):
    place = np.arange(count)
    return {
        "arm": ARMS[place % 2],
        "x": rng.normal(size=count),
        "noise": rng.normal(size=count),
        "site": place // 2 % sites,
    }


def _in_b(rows):
    return rows["arm"] == "B"


def regression(rng):
    rows, new = _rows(rng, 80), _rows(rng, NEW_ROWS)

    def mean(rows):
        return 10 + rows["x"] + 0.5 * _in_b(rows)

    data = rows | {"y": rng.normal(mean(rows), 2)}
    return Study(data, 0.5, new, mean(new), rng.normal(mean(new), 2))


def subjects_within_arms(rng):
    """Subject 3 of arm A is not subject 3 of arm B, and the arms do not differ."""
    person = np.repeat(np.arange(24), 5)
    levels, seen = rng.normal(50, 4, 24), rng.choice(24, NEW_ROWS, replace=False)

    def named(person):
        return {"arm": ARMS[person // 12], "subject": person % 12, "person": person}

    data = named(person) | {"y": rng.normal(levels[person], 2)}
    return Study(data, 0, named(seen), levels[seen], rng.normal(levels[seen], 2))


def hurdle(rng):
    """Arm B has more buyers, who each spend less. It takes more in all."""
    rows, new = _rows(rng, 400), _rows(rng, NEW_ROWS)
    buying, spending = np.array([0.3, 0.5]), np.array([3.2, 3.0])
    takings = buying * np.exp(spending + 0.6**2 / 2)

    def draw(rows):
        arm = _in_b(rows).astype(int)
        return rng.binomial(1, buying[arm]) * rng.lognormal(spending[arm], 0.6)

    means = takings[_in_b(new).astype(int)]
    return Study(rows | {"y": draw(rows)}, takings[1] - takings[0], new, means, draw(new))


def frequency_table(rng):
    """1,000 people in up to 160 cells. Most are old, and for those the arm matters less."""

    def chance(in_b, old):
        return expit(-0.3 + 0.8 * in_b + 2 * old)

    in_b, old, noise = (rng.random((3, 1000)) < [[0.5], [0.8], [0.5]]).astype(int)
    people = [in_b, old, noise, rng.integers(10, size=1000), rng.binomial(1, chance(in_b, old))]
    cells, counts = np.unique(people, axis=1, return_counts=True)
    data = dict(zip(["arm", "old", "noise", "site", "y"], cells, strict=True))
    data |= {"arm": ARMS[cells[0]], "n": counts}
    new = {"arm": ARMS[[0, 0, 1, 1]], "old": np.array([0, 1, 0, 1])}
    effect = np.mean(chance(1, old) - chance(0, old))
    return Study(data, effect, new, chance(_in_b(new), new["old"]), None)


def survey(rng):
    """Weights that vary as a survey's do, with a design effect of 1.3."""
    rows, new = _rows(rng, 200), _rows(rng, NEW_ROWS)

    def mean(rows):
        return 10 + rows["x"] + 0.5 * _in_b(rows)

    data = rows | {"y": rng.normal(mean(rows), 2), "w": rng.lognormal(7, 0.5, 200)}
    return Study(data, 0.5, new, mean(new), rng.normal(mean(new), 2))


def within_groups(rng):
    """The sites lie far apart in x and alike in y, so the slope shows only within them."""
    rows, new = _rows(rng, 120, 12), _rows(rng, NEW_ROWS, 12)
    centres = rng.normal(0, 30, 12)
    means, new_means = rows["x"], new["x"]
    rows["x"], new["x"] = (each["x"] + centres[each["site"]] for each in (rows, new))
    data = rows | {"y": rng.normal(means, 0.5)}
    return Study(data, 1, new, new_means, rng.normal(new_means, 0.5))


def row_effects(rng):
    """Counts, each with an effect of its own. Those of the fitted rows are predicted."""
    rows = _rows(rng, 80) | {"row": np.arange(80)}
    base = np.exp(2 + rng.normal(0, 0.6, 80))
    means = base * np.exp(0.3 * _in_b(rows))
    new = {name: cells[:NEW_ROWS] for name, cells in rows.items()}
    effect = base.mean() * np.expm1(0.3)
    return Study(rows | {"y": rng.poisson(means)}, effect, new, means[:NEW_ROWS], None)


def overdispersed(rng):
    """Negative binomial counts, which an effect for each row seems to fit far better."""
    rows, new = _rows(rng, 80) | {"row": np.arange(80)}, _rows(rng, NEW_ROWS)

    def mean(rows):
        return 8 + 3 * _in_b(rows)

    data = rows | {"y": rng.poisson(rng.gamma(3, mean(rows) / 3))}
    return Study(data, 3, new, mean(new), None)


def _nested(simulate, formula, family="gaussian", asked=None):
    """A design whose rival has one term too many."""
    model = {"formula": formula, "family": family}
    rival = model | {"formula": f"{formula} + noise"}
    return Design(simulate, model, asked or {"variable": "arm"}, model, rival)


_BY_SUBJECT = {"formula": "y ~ arm + (1|arm:subject)"}
_COUNTS = {"formula": "y ~ arm", "family": "negative_binomial"}
DESIGNS = {
    "regression": _nested(regression, "y ~ arm + x"),
    "subjects within arms": Design(
        subjects_within_arms,
        _BY_SUBJECT,
        {"variable": "arm"},
        {"formula": "y ~ 1 + (1|arm:subject)"},
        _BY_SUBJECT,
        group="person",
    ),
    # Grouped folds must allow for the subjects even where neither model does.
    "subjects ignored": Design(
        subjects_within_arms,
        {"formula": "y ~ arm + (1|person)"},
        {"variable": "arm"},
        {"formula": "y ~ 1"},
        {"formula": "y ~ arm"},
        group="person",
        ungrouped=False,
    ),
    "hurdle": _nested(hurdle, "y ~ arm", "hurdle_lognormal"),
    "frequency table": _nested(frequency_table, "y | weights(n) ~ arm + old", "bernoulli"),
    "survey weights": _nested(survey, "y | weights(w, scale=true) ~ arm + x"),
    "within groups": _nested(
        within_groups, "y ~ x + (1|site)", asked={"variable": "x", "values": [0, 1]}
    ),
    "row effects": _nested(row_effects, "y ~ arm + (1|row)", "poisson"),
    "overdispersed": Design(
        overdispersed,
        _COUNTS,
        {"variable": "arm"},
        _COUNTS,
        {"formula": "y ~ arm + (1|row)", "family": "poisson"},
    ),
}
