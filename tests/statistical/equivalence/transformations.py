"""Other ways to state the same study. Each says which models it suits, and how the results map."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from tests.reading import files
from tests.statistical.equivalence.fitting import by_update, from_file, rows_of
from tests.statistical.equivalence.models import ARMS, MEASURED, Case


@dataclass(frozen=True)
class Transformation:
    twin: Callable[[Case, np.random.Generator], Case]
    """It records in the twin what is needed to read its results as the original's."""
    suits: Callable[[Case], bool] = lambda _: True
    changes: str = ""
    """A pattern that finds the names of the figures which it rightly changes."""
    slack: float = 0
    """In posterior sds: how far it may move a figure through the priors."""
    exact: bool = False
    """Whether the same seed must give the very same numbers."""


TRANSFORMATIONS: dict[str, Transformation] = {}
# The figures that have a parameter's own meaning, and those that hang on the priors' widths.
_PARAMETERS = "/parameters/|^diagnostics/correlation"
_OF_PRIORS = "^sensitivity|^evidence|^bayes-factor"
# A default prior is left alone unless it pulls an estimate farther than this.
_PULL = 0.15


def transformation(**fields):
    def register(twin):
        TRANSFORMATIONS[twin.__name__.replace("_", " ")] = Transformation(twin, **fields)
        return twin

    return register


def _is_unfrozen(case):
    """`scale()` and its like take the rows as they are written, and at the first fit."""
    return "scale(" not in case.text


def _has_defaults(case):
    return case.priors == "default"


def _with_columns(case, change, **fields):
    """`change` gives columns anew, from the fitted rows and from the new ones alike."""
    data, new = (rows | change(rows) for rows in (case.data, case.new))
    return replace(case, data=data, new=new, **fields)


@transformation()
def another_seed(case, _):
    """This tests the standard errors themselves."""
    return case


@transformation()
def rows_shuffled(case, rng):
    return replace(case, data=rows_of(case.data, rng.permutation(len(case.counted))))


@transformation()
def rows_sorted(case, _):
    return replace(case, data=rows_of(case.data, np.lexsort([case.data["x"], case.data["y"]])))


@transformation(suits=lambda case: case.weights == "count" and _is_unfrozen(case))
def rows_repeated(case, _):
    data = rows_of(case.data, np.repeat(np.arange(len(case.counted)), case.counted.astype(int)))
    return replace(case, data=data | {"w": np.ones(len(data["w"]))}, weights=None)


@transformation(suits=lambda case: case.weights == "survey")
def weights_rescaled(case, _):
    return replace(case, data=case.data | {"w": case.data["w"] / 7000})


# Whole rows are scored and simulated, so a row of trials is another event than its single ones.
@transformation(
    suits=lambda case: (
        case.family == "binomial" and case.weights != "survey" and _is_unfrozen(case)
    ),
    changes="^(ppc|loo|waic|kfold|compare|report/(checks|loo|cases)|netcdf/rows|plots/.*/data)"
    "|^plots/(residuals|regression/new)|/cases$|^summary/shrinkage.*/rows",
)
def trials_as_single_rows(case, _):
    n, y = case.data["n"], case.data["y"]
    data = rows_of(case.data, np.repeat(np.arange(len(n)), n))
    successes = np.concatenate([np.arange(trials) < k for trials, k in zip(n, y, strict=True)])
    orders = gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)
    return replace(
        case,
        family="bernoulli" if case.is_formula else case.family,
        data=data | {"y": successes.astype(int), "n": np.ones(n.sum(), dtype=int)},
        additions=(),
        log_constant=-case.counted @ orders,
    )


# A unit moves the scores of densities, each by its weight, and not those of masses. Where the
# rows do not all move alike, their spread changes.
@transformation(changes="/se of unlike rows")
def units_changed(case, rng):
    x_unit, y_unit = rng.choice([1e-4, 0.03, 250, 1e5], 2).tolist()
    y_unit = y_unit if case.family in MEASURED else 1
    twin = _with_columns(case, lambda rows: {"x": rows["x"] * x_unit}, x_unit=x_unit, y_unit=y_unit)
    return replace(twin, data=twin.data | {"y": case.data["y"] * y_unit}) if y_unit != 1 else twin


@transformation(
    suits=lambda case: _has_defaults(case) and "x|" not in case.text,
    changes=f"{_OF_PRIORS}|^diagnostics/correlation|/(psi_|hu_)?(Intercept|threshold|arm|z)(\\[.*\\])?/",
    slack=_PULL,
)
def origin_moved(case, _):
    """As from years since 2000 to calendar years."""
    return _with_columns(case, lambda rows: {"x": rows["x"] + 2000}, x_origin=2000)


def _renamed(case, names):
    def change(rows):
        texts = {name: cells for name, cells in rows.items() if cells.dtype.kind == "U"}
        return {name: np.array([names.get(c, c) for c in own]) for name, own in texts.items()}

    return _with_columns(case, change, names={new: old for old, new in names.items()})


@transformation()
def labels_renamed(case, _):
    """To labels that sort the other way round, with `levels` to keep the reference."""
    names = dict(zip(ARMS.tolist(), ["Zürich", "new york", "Bonn"], strict=True))
    names |= {f"s{k:02}": f"Q{99 - k:02}" for k in (*range(len(set(case.data["site"]))), 99)}
    levels = {"arm": [names[arm] for arm in ARMS]}
    if case.data["y"].dtype.kind == "U":
        order = case.levels.get("y") or sorted(set(case.data["y"].tolist()))
        names |= dict(zip(order, ["Top", "Mid", "Low"], strict=False))
        levels["y"] = [names[label] for label in order]
    return replace(_renamed(case, names), levels=levels)


@transformation(
    suits=_has_defaults,
    changes=f"{_PARAMETERS}|^effects/(arm|population)/contrasts|{_OF_PRIORS}",
    slack=_PULL,
)
def reference_changed(case, _):
    return replace(case, levels=case.levels | {"arm": ARMS[::-1].tolist()})


@transformation(suits=lambda case: "subject" in case.text or "room" in case.text)
def ids_made_unique(case, _):
    outer, inner = ("arm", "subject") if "subject" in case.text else ("site", "room")

    def pairs(rows):
        return list(zip(rows[outer].tolist(), rows[inner].tolist(), strict=True))

    known = sorted({*pairs(case.data), *pairs(case.new)})
    ids = {pair: f"id{99 - k}" for k, pair in enumerate(known)}
    lines = [line.replace(f"{outer}:{inner}", "unit") for line in case.lines]
    return _with_columns(
        case,
        lambda rows: {"unit": np.array([ids[pair] for pair in pairs(rows)])},
        lines=tuple(line.replace(f"{outer}, {inner}", "unit") for line in lines),
        names={"unit": f"{outer}:{inner}"} | {new: f"{a},{b}" for (a, b), new in ids.items()},
    )


@transformation(suits=_is_unfrozen)
def updated(case, _):
    """The first fit has seen a narrow range of `x`, and not every group."""
    data = case.data
    is_late = (np.abs(data["x"] - 1) > 0.6) | (data["site"] == "s03") | (data["subject"] == 2)
    data = rows_of(data, np.argsort(is_late, kind="stable"))
    return replace(case, data=data, fitter=by_update(int((~is_late).sum())))


def _grid(columns):
    return [list(columns), *zip(*columns.values(), strict=True)]


@transformation(exact=True)
def read_from_csv(case, _):
    return replace(case, fitter=from_file(lambda columns: files.text(_grid(columns)).encode()))


@transformation(exact=True)
def read_from_xlsx(case, _):
    return replace(case, fitter=from_file(lambda columns: files.sheet(_grid(columns))))


@transformation(exact=True)
def read_from_parquet(case, _):
    return replace(case, fitter=from_file(files.parquet))


@transformation(suits=_has_defaults, changes=_OF_PRIORS, slack=_PULL)
def priors_widened(case, _):
    return replace(case, priors="wide")
