"""One HTML file that tells a colleague what was fitted, what came of it and whether to trust it."""

import base64
import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis import criteria
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.estimates import estimates
from bayesd.inference.analysis.plots import catalogue, checks, replication
from bayesd.inference.analysis.plots.canvas import Sheet, drawing, number, r_hat_words
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.ppc import check_statistics
from bayesd.inference.analysis.prediction.inputs import outline_of
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.preparation import describe_responses
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.plots import PlotRequest, ReportRequest
from bayesd.schemas.results import Document, Estimate, Loo, LooQuery, TestStatistic

_MOST_RESPONSES = 3
# A longer vector is folded away, and the longest are cut short.
_MOST_UNFOLDED = 20
_MOST_LISTED = 1000
_REPLICATES = 200
_RARE = 0.004


@dataclass(frozen=True)
class Picture:
    """An image that is embedded in the report, and its alternative text."""

    description: str
    address: str

    @classmethod
    def of(cls, sheet: Sheet) -> "Picture":
        """Encodes a sheet as SVG in a data URL."""
        content = base64.b64encode(sheet.encode("svg").content).decode()
        return cls(
            " ".join([f"{sheet.title}.", *sheet.notes]), f"data:image/svg+xml;base64,{content}"
        )


@dataclass(frozen=True)
class Checked:
    """The report's posterior predictive checks of one response."""

    name: str
    statistics: dict[str, TestStatistic]
    surprises: list[str]
    sampled: bool
    pictures: list[Picture]


@dataclass(frozen=True)
class _Author:
    view: FitView
    request: ReportRequest
    context: QuestionContext

    def pictures(self, *kinds: str, response: str | None = None) -> list[Picture]:
        """Those that suit the fit."""
        found = []
        for kind in kinds:
            self.context.monitor.report("drawing", 0)
            asked = self.request.model_dump(include={"prob", "interval"})
            query = PlotRequest(kind=kind, response=response, **asked)
            try:
                found.append(
                    Picture.of(catalogue.sheet_of(PlotContext(self.view, query, in_report=True)))
                )
            except InputError:
                continue
        return found

    def curves(self) -> list[Picture]:
        """The survival curves of the responses that are censored, or are modelled by a hazard."""
        timed = [name for name, response in self.view.responses.items() if response.is_timed]
        return [p for n in timed[:_MOST_RESPONSES] for p in self.pictures("survival", response=n)]

    def tables(self) -> list[tuple[str, int, dict[str, Estimate]]]:
        """The short quantities together under no name, and then each long one, with its size."""
        posterior = self.view.posterior
        groups: dict[str, list[int]] = {"": []}
        for quantity in (q for q in posterior.quantities if not q.hidden):
            part = posterior.slices[quantity.name]
            name = quantity.name if quantity.size > _MOST_UNFOLDED else ""
            groups.setdefault(name, []).extend(range(part.start, part.stop))
        return [
            (name, len(places), estimates(posterior, places[:_MOST_LISTED], self.request))
            for name, places in groups.items()
            if places
        ]

    def check(self, response: ResponseView) -> Checked:
        rng = self.view.rng("report")
        observed, copies = replication.replicates(self.view, response, _REPLICATES, rng)
        statistics = {}
        # Codes of categories have no mean, and censored values none that the copies should match.
        if not (response.is_censored or response.is_nominal):
            found = check_statistics(observed, copies.T).items()
            statistics = {key: s for key, s in found if _is_telling(key, s)}
        surprises = [
            key for key, s in statistics.items() if not _RARE < (s.p_value or 0) < 1 - _RARE
        ]
        pictures = self.pictures("ppc", "loo_pit", "residuals", response=response.name)
        sampled = len(observed) < response.cells
        return Checked(response.name, statistics, surprises, sampled, pictures)

    def loo(self) -> tuple[Loo | None, list[Picture]]:
        """With a picture only if some row needs a look."""
        view = self.view
        if view.model.rows * view.posterior.draws > costs.REPORT_LOO_ENTRIES:
            return None, []
        try:
            loo = criteria.loo(view, LooQuery(pointwise=True))
        except InputError:
            return None, []
        return loo, [Picture.of(checks.influence(view, loo))] if loo.pareto_k.rows else []

    def statements(self) -> dict[str, list[str]]:
        """By what they do."""
        definitions = outline_of(self.view).definitions
        priors = {d.statement.source.text for d in definitions if d.role == "parameter"}
        statements = self.view.task.recipe.statements
        return {
            "Model": [text for text in statements if text not in priors],
            "Priors": [text for text in statements if text in priors],
        }

    def columns(self) -> list[tuple[str, int, str]]:
        """Enough of each to tell whether a table is the one that was fitted."""
        described = []
        for name in self.view.model.columns:
            column = self.view.model.table[name]
            cells = column.local.cells
            cells = cells[~column.missing()] if cells.ndim == 1 else cells
            if not cells.size:
                words = "none"
            elif column.labels:
                words = f"{len(np.unique(cells)):,} labels"
            elif column.calendar:
                words = "from {} to {}".format(*column.calendar.labels(np.quantile(cells, [0, 1])))
            else:
                words = f"from {cells.min():.6g} to {cells.max():.6g}, mean {cells.mean():.6g}"
            described.append((name, column.rows or 1, words))
        return described

    def repetition(self) -> str:
        recipe = self.view.task.recipe
        body: dict[str, Any] = {
            "model": {"statements": recipe.statements},
            "sampling": recipe.sampling.model_dump(exclude_none=True),
        }
        body |= {"levels": recipe.levels} if recipe.levels else {}
        body |= {"dates": dates} if (dates := self.view.model.table.dates) else {}
        table = self.view.model.table
        body |= {key: name for key in ("time", "series") if (name := getattr(table, key))}
        body |= {"missing": "drop"} if recipe.dropped_rows else {}
        return json.dumps(body, indent=2, ensure_ascii=False)

    def mixing(self) -> dict[str, float | None]:
        posterior, stats = self.view.posterior, self.view.sample_stats
        mixing = posterior.mixing
        return {
            "r_hat": np.fmax.reduce(mixing.r_hat),
            "ess": np.fmin.reduce(np.fmin(mixing.ess_bulk, mixing.ess_tail)),
            "divergences": stats["diverging"].sum() if "diverging" in stats else None,
        }


def _is_telling(key: str, statistic: TestStatistic) -> bool:
    if statistic.p_value is None or statistic.observed == statistic.lower == statistic.upper:
        return False
    # A continuous value, once rounded, is zero now and then.
    return not (key == "zeros" and statistic.upper == 0 and (statistic.observed or 0) < 0.1)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": number, "r_hat": r_hat_words, "listing": listing}
    return environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))


def report(view: FitView, request: ReportRequest, context: QuestionContext) -> Document:
    """Returns one self-contained HTML page on the model, its estimates and their checks."""
    author, altered = _Author(view, request, context), view.altered_by_target
    checked = [o for o in view.responses.values() if o.name not in view.unpredictable]
    with drawing():
        loo, influence = author.loo()
        page = _template().render(
            request=request,
            view=view,
            verdict=view.sampler_verdict,
            mixing=author.mixing(),
            tables=author.tables(),
            estimate_pictures=[
                *author.pictures("forest", "forecast", "components"),
                *author.pictures("regression", "smooths", "shrinkage"),
                *author.curves(),
            ],
            statements=author.statements(),
            prior_pictures=author.pictures("prior_posterior"),
            sampler_pictures=author.pictures("trace", "energy", "density"),
            checked=[author.check(o) for o in checked[:_MOST_RESPONSES]],
            unchecked=[o.name for o in checked[_MOST_RESPONSES:]],
            altered=sorted(altered),
            undrawn=sorted(view.unpredictable - altered),
            cases=view.table_cases,
            cautions=loo.warnings if loo else view.verdict_with()["warnings"],
            loo=loo,
            influence=influence,
            columns=author.columns(),
            responses=describe_responses(view.model),
            kept=list(outline_of(view).in_force(view.task.recipe.frozen)),
            repetition=author.repetition(),
            libraries=json.loads(view.libraries),
        )
    return Document(page.encode(errors="replace"), "text/html; charset=utf-8")
