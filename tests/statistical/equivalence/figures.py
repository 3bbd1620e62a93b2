"""Comparable numbers from every route, each with its Monte Carlo standard error.

An extractor yields names and figures in the labels and units of the generated case. The errors are
approximate, and the transformation `another seed` holds them to account.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesd.inference.analysis import ranking
from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.inference.fit import Fit
from bayesd.schemas.errors import InputError
from bayesd.schemas.families import RESPONSE_FAMILIES
from tests.statistical.equivalence.fitting import fit_case
from tests.statistical.equivalence.models import ORDINAL, Case
from tests.support.asking import ask
from tests.support.fitting import plain

INTERVAL = {"prob": 0.8, "interval": "eti"}
_REPLICATES = 100
_FOLDS = 2


class Figure(NamedTuple):
    value: float | str | None
    error: float = 0
    """0 for what the data alone decide."""
    spread: float = 0
    """Its posterior sd, or the like."""

    def in_units(self, factor, shift=0):
        if self.value is None:
            return self
        return Figure((self.value - shift) / factor, self.error / factor, self.spread / factor)


@dataclass(frozen=True)
class Fitted:
    case: Case
    fit: Fit
    seed: int

    @classmethod
    def of(cls, case, seed):
        return cls(case, fit_case(case, seed), seed)

    def ask(self, route, **options):
        return ask(self.fit, route, **options)

    def answer(self, route, **options):
        """Before it is encoded."""
        question = QUESTIONS[route]
        return question.answer(self.fit, question.request.model_validate(options))

    @cached_property
    def ess(self):
        """For what may depend on any parameter."""
        mixing = self.fit.posterior.mixing
        return min(np.nanmin(np.fmin(mixing.ess_bulk, mixing.ess_tail)), self.fit.posterior.draws)

    def estimate(self, value, spread, draws=np.inf):
        """Of a posterior mean, over at most that many draws."""
        return Figure(value, spread / np.sqrt(min(self.ess, draws)), spread)

    def band(self, name, band, factor=1, shift=0):
        """Of an 80% interval. The density at each quantile is judged from the band's shape."""
        if band["median"] is None:
            yield f"{name}/median", Figure(None)
            return
        below, above = band["median"] - band["lower"], band["upper"] - band["median"]
        skew = np.sqrt(above / below) if above and below else 1
        spreads = {
            "median": 0.49 * (below + above),
            "lower": 1.34 * below * max(1, 1 / skew),
            "upper": 1.34 * above * max(1, skew),
        }
        for key, spread in spreads.items():
            yield f"{name}/{key}", self.estimate(band[key], spread).in_units(factor, shift)
        # With a tail far heavier than its middle, a mean has no standard error to speak of.
        if band["sd"] is not None and band["sd"] < below + above:
            yield f"{name}/mean?", self.estimate(band["mean"], band["sd"]).in_units(factor, shift)

    def parameter(self, name, mean, spread):
        figure = self.estimate(mean, spread).in_units(*self.case.unit_of(name))
        return f"parameters/{name}/mean", figure

    def score(self, value, complexity):
        """Of a sum of log scores, whose noise grows with the effective number of parameters."""
        return self.estimate(value, 2 * np.sqrt(max(complexity, 1)))

    def kept(self, cells):
        """Of a column of the case, the rows that the fit has not dropped."""
        return np.delete(cells, self.fit.task.recipe.dropped_rows)

    def blocks(self):
        """Sets of rows that every transformation keeps together."""
        cells = self.kept(self.case.data["block"])
        return {label: cells == label for label in np.unique(cells)}


EXTRACTORS = {}
"""By route of `QUESTIONS`."""
WITHOUT_FIGURES = {"backtest": "The generated models have no time; `series` reads it."}
"""For a route that has no extractor, the reason."""
COSTLY = set()
"""The routes that refit or draw."""


def extractor(route=None, *, costly=False):
    """A name that ends in `?` is compared only if both fits have it."""

    def register(extract):
        EXTRACTORS[route or extract.__name__] = extract
        COSTLY.update([route or extract.__name__] * costly)
        return extract

    return register


@extractor()
def summary(fitted):
    reply, case = fitted.ask("summary", **INTERVAL), fitted.case
    for name, estimate in reply["parameters"].items():
        yield from fitted.band(f"parameters/{name}", estimate, *case.unit_of(name))
    for share in reply["icc"]:
        yield from fitted.band(f"icc/{'+'.join(share['groupings'])}", share)
    for table in reply["shrinkage"]:
        groups = {label: own for label, own in table["groups"].items() if own["rows"]}
        # A group's mean is surer than the groups are spread or, under a link, than half its size.
        spread = np.std([own["raw"] for own in groups.values()])
        for label, own in groups.items():
            name = f"shrinkage/{table['parameter']}/{label}"
            yield f"{name}/rows", Figure(own["rows"])
            yield f"{name}/raw", Figure(own["raw"]).in_units(case.y_unit)
            sd = max(spread, abs(own["pooled"]) * (not case.is_linear) / 2)
            yield f"{name}/pooled", fitted.estimate(own["pooled"], sd, 300).in_units(case.y_unit)
            yield f"{name}/share", fitted.estimate(own["shrinkage"], 0.2, 100)


@extractor()
def diagnostics(fitted):
    """How well the chains mix is the sampler's own affair. The posterior's shape is not."""
    names = sorted(fitted.fit.posterior.names, key=fitted.case.original)
    reply = fitted.ask("diagnostics", vars=[name for name in names if "|" not in name][:6])
    yield "converged", Figure(reply["converged"])
    yield "warnings", Figure(" ".join(sorted({warning["code"] for warning in reply["warnings"]})))
    names, matrix = reply["correlation_matrix"]["parameters"], reply["correlation_matrix"]["matrix"]
    for i, j in zip(*np.triu_indices(len(names), 1), strict=True):
        if (r := matrix[i][j]) is not None:
            yield f"correlation/{names[i]}/{names[j]}", fitted.estimate(r, 1.5 * (1 - r**2))


@extractor()
def draws(fitted):
    names = sorted(fitted.fit.posterior.names, key=fitted.case.original)
    for name, cells in fitted.ask("draws", vars=names[-3:])["draws"].items():
        yield fitted.parameter(name, np.mean(cells), np.std(cells))


def _criterion(fitted, reply, noise=0):
    """`noise` is that of dealing the folds."""
    case = fitted.case
    cells = np.array(reply["pointwise"]["elpd"]) - fitted.kept(case.log_jacobians)

    def score(value):
        figure = fitted.score(value, reply["p"])
        return figure._replace(error=np.hypot(figure.error, noise))

    yield "cases", Figure(reply["cases"])
    yield "elpd", score(reply["elpd"] - case.log_jacobians.sum())
    yield "p", score(reply["p"])
    yield name_of_se(case), score(reply["se"])
    for label, rows in fitted.blocks().items():
        yield f"pointwise/{label}", score(cells[rows].sum())


def name_of_se(case):
    is_mixed = case.is_censored or "hurdle" in case.family or case.weights in ("share", "survey")
    return "se of unlike rows" if is_mixed else "se"


@extractor()
def waic(fitted):
    yield from _criterion(fitted, fitted.ask("waic", pointwise=True))


@extractor()
def loo(fitted):
    yield from _criterion(fitted, fitted.ask("loo", pointwise=True))


@extractor(costly=True)
def kfold(fitted):
    """Each block is a fold, however they are dealt. Folds of rows differ by luck."""
    grouped = fitted.ask("kfold", group="block", pointwise=True)
    yield from ((f"grouped/{name}", own) for name, own in _criterion(fitted, grouped))
    reply = fitted.ask("kfold", k=_FOLDS, pointwise=True)
    yield from _criterion(fitted, reply, np.sqrt(2 * max(reply["p"], grouped["p"], 1)))


@extractor(costly=True)
def compare(fitted):
    """The route's ranking, without its HTTP. It is the one extractor that is no question."""
    both = {"own": fitted, "rival": Fitted.of(fitted.case.rival(), fitted.seed)}
    for criterion in ("loo", "waic"):
        scores = {job: each.answer(criterion, pointwise=True) for job, each in both.items()}
        entrants = [ranking.Entrant(job, None, score) for job, score in scores.items()]
        own, rival = sorted(ranking.by_prediction(entrants, criterion).models, key=lambda m: m.job)
        worst = min(both.values(), key=lambda each: each.ess)
        lead = worst.score(own.elpd_diff - rival.elpd_diff, own.p + rival.p)
        yield f"{criterion}/lead", lead
        yield f"{criterion}/dse", lead._replace(value=own.dse + rival.dse)
        # Near an even split, the weight is a half plus the lead over its variance.
        weight = lead.in_units((own.dse + rival.dse) ** 2 / 2)
        yield f"{criterion}/weight", weight._replace(value=own.weight)


def statistic(fitted, name, own, replicates):
    """Of a predictive check. A censored value is drawn anew for each, so it has no observed one."""
    unit = fitted.case.y_unit if name in ("mean", "sd", "min", "max") else 1
    if own["upper"] is not None and name in ("mean", "zeros"):
        spread = (own["upper"] - own["lower"]) / 3
        yield f"{name}/simulated", fitted.estimate(own["mean"], spread, replicates).in_units(unit)
    if not fitted.case.is_censored:
        yield f"{name}/observed", Figure(own["observed"]).in_units(unit)
        yield f"{name}/p", fitted.estimate(own["p_value"], 0.5, replicates)


@extractor()
def ppc(fitted):
    reply, case = fitted.ask("ppc", draws=_REPLICATES), fitted.case
    for name, own in reply["statistics"]["y"].items():
        yield from statistic(fitted, name, own, _REPLICATES)
    rows = np.count_nonzero(case.counted)
    for prob, share in reply["coverage"]["y"].items():
        # Only the rows near an end of their interval are in doubt, about a sixth of them.
        yield f"coverage/{prob}", Figure(share, 0.2 / np.sqrt(rows))
    if (r2 := reply["r2"]["y"])["mean"] is not None:
        yield "r2/mean", fitted.estimate(r2["mean"], r2["sd"], _REPLICATES)
        yield "r2/sd", fitted.estimate(r2["sd"], r2["sd"], _REPLICATES)
    residuals = np.array(reply["residuals"]["y"], dtype=float) / case.y_unit
    weights = np.array(reply["weights"].get("y", np.ones(len(residuals))))
    if not case.is_censored and np.isfinite(residuals).all():
        for label, at in fitted.blocks().items():
            mean = np.average(residuals[at], weights=weights[at])
            yield f"residuals/{label}", fitted.estimate(mean, residuals.std() / 5, _REPLICATES)


@extractor()
def netcdf(fitted):
    groups, case = fitted.answer("netcdf").groups, fitted.case
    posterior = groups["posterior"]
    for name, variable in posterior.variables.items():
        cells = variable.values.reshape(-1, *variable.values.shape[2:])
        if name in fitted.fit.posterior.slices and len(variable.dims) <= 3:
            labels = posterior.coords.get(variable.dims[-1], range(cells[0].size))
            for label, own in zip(labels, cells.reshape(len(cells), -1).T, strict=True):
                yield fitted.parameter(f"{name}[{label}]", own.mean(), own.std())
    observed = groups["observed_data"].variables["y"].values
    yield "rows/observed", Figure(observed.sum()).in_units(case.y_unit)
    x = groups["constant_data"].variables["x"].values
    yield "rows/x by y", Figure((x - case.x_origin) @ observed).in_units(case.x_unit * case.y_unit)
    totals = groups["log_likelihood"].variables["y"].values.sum(axis=2)
    total = totals.mean() - case.log_jacobians.sum() - case.log_constant
    yield "log likelihood", fitted.estimate(total, totals.std())
    copies = groups["posterior_predictive"].variables["y"].values.sum(axis=2)
    yield "simulated", fitted.estimate(copies.mean(), copies.std()).in_units(case.y_unit)


@extractor()
def sensitivity(fitted):
    """A shift is a covariance with a log density, so its noise is that density's sd."""
    parameters = fitted.ask("sensitivity")["parameters"]
    shifts = [own["prior_shift"] or 0 for own in parameters.values()]
    distance = max(own["prior"] or 0 for own in parameters.values())
    spreads = {
        "prior_shift": 2 * np.linalg.norm(shifts) + 8 * distance + 0.05,
        "likelihood_shift": np.sqrt(fitted.fit.model.size),
    }
    for name, own in parameters.items():
        for key, spread in spreads.items():
            yield f"{name}/{key}", fitted.estimate(own[key], spread)


def _forecast(fitted, name, forecast):
    unit, predictive = fitted.case.y_unit, forecast["predictive"]
    yield from fitted.band(f"{name}/expected", forecast["expected"], unit)
    for label, band in forecast.get("probabilities", {}).items():
        yield from fitted.band(f"{name}/{label}", band)
    if fitted.case.data["y"].dtype == float and not RESPONSE_FAMILIES[fitted.case.family].atoms:
        yield from fitted.band(f"{name}/predictive", predictive, unit)
    elif predictive["sd"] is not None:  # The quantiles of a mass move in jumps.
        mean = fitted.estimate(predictive["mean"], predictive["sd"])
        yield f"{name}/predictive/mean?", mean.in_units(unit)


@extractor()
def predict(fitted):
    # Angles have no total.
    total = None if fitted.case.family == "von_mises" else {"weights": "hours", "stat": "sum"}
    reply = fitted.ask("predict", data=plain(fitted.case.new), aggregate=total, **INTERVAL)
    for number, row in enumerate(reply["predictions"]["y"]):
        yield from _forecast(fitted, f"row {number}", row)
        yield f"row {number}/flags", Figure(" ".join(row["flags"]))
    other = fitted.ask("predict", data=plain(fitted.case.new), groups="typical", **INTERVAL)
    yield from _forecast(fitted, "typical", other["predictions"]["y"][0])
    if total:
        yield from _forecast(fitted, "total", reply["aggregate"]["y"][0])


@extractor(costly=True)
def survival(fitted):
    case = fitted.case
    try:
        reply = fitted.ask("survival", data=case.new, times=[3.5 * case.y_unit], **INTERVAL)
    except InputError:
        yield "suits", Figure(False)
        return
    for number, row in enumerate(reply["curves"]["y"]):
        band = {key: own for key, [own] in row["survival"].items()}
        yield f"row {number}/mean", fitted.estimate(band["mean"], band["sd"])


@extractor()
def query(fitted):
    """A query adds up the rows as they are written, so the weights are in its expression."""
    average = {"average": "sum(w * expected(y)) / sum(w * n)"}
    of_new = {"each": "expected(y)", "gap": "max(expected(y)) - mean(expected(y))"}
    for asked in ({"expressions": average}, {"expressions": of_new, "data": fitted.case.new}):
        for name, estimate in fitted.ask("query", **asked, **INTERVAL)["results"].items():
            yield from fitted.band(name, estimate, fitted.case.y_unit)


@extractor()
def effects(fitted):
    case = fitted.case
    at = (np.array([1.5]) * case.x_unit + case.x_origin).tolist()
    questions = {
        "arm": {"variable": "arm", "by": "block"},
        "x": {"variable": "x", "values": at},
        "z": {"variable": "z", "values": [0, 1], "data": case.new},
        "population": {"variable": "arm", "contrasts": "pairwise", "grid": "balanced"},
    }
    for title, asked in questions.items():
        reply = fitted.ask("effects", **asked, **INTERVAL)
        for part in ("predictions", "contrasts", "slopes", "average_slopes"):
            unit = case.y_unit / (case.x_unit if "slopes" in part and title == "x" else 1)
            for effect in reply[part]:
                values = [effect["value"], effect["reference"]]
                values = [at.index(v) if title == "x" and v in at else v for v in values]
                # Of two categories only the second is given, and a binomial's has no name.
                is_named = case.family in ("categorical", *ORDINAL)
                category = effect["category"] if is_named else ""
                name = f"{title}/{part}/{category}/{json.dumps(effect['by'])}/{values}"
                yield from fitted.band(name, effect, unit)
                if effect["p_best"] is not None and title == "population":
                    yield f"{name}/p_best", fitted.estimate(effect["p_best"], 0.5)


@extractor(costly=True)
def evidence(fitted):
    """Only under given priors, as the defaults depend on the data."""
    if (case := fitted.case).priors == "given":
        reply = fitted.ask("evidence")
        value = reply["log_evidence"] - case.log_jacobians.sum() - case.log_constant
        yield "log", Figure(value, 1.5 * reply["se"])


@extractor("bayes-factor", costly=True)
def bayes_factor(fitted):
    names = [name for name in ("x", "b_x") if name in fitted.fit.posterior.names]
    if fitted.case.priors == "given" and names:
        reply = fitted.ask("bayes-factor", parameter=names[0])
        yield "log", Figure(reply["log_bf10"], 1.5 * reply["se"])
