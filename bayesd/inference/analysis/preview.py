"""What a model says before it is fitted: its structure, and the data that its priors expect."""

import numpy as np

from bayesd.inference import costs, engine
from bayesd.inference.analysis.bands import bands
from bayesd.inference.analysis.estimates import QUANTILES
from bayesd.inference.analysis.ppc import check_statistics
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import columns_of, walk
from bayesd.inference.language.parser import parse_statements
from bayesd.inference.model.building.outline import Outline
from bayesd.inference.model.model import Model, improper_priors
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.model.time.errors import ErrorPart
from bayesd.inference.model.time.history import meanings
from bayesd.inference.model.time.lags import lags_under
from bayesd.inference.preparation import Task
from bayesd.schemas.criticism import Check, PriorPredictive
from bayesd.schemas.errors import listing
from bayesd.schemas.limits import UNLIMITED
from bayesd.schemas.results import Caution, IntervalQuery

# A check answers at once, so a large model gets fewer draws, and a sample of its rows.
_ENTRIES = 2**21
_DRAWS = (20, 1000)
MOST_ROWS = 5000
MOST_DESCRIBED = 10_000
_MOST_POOLED = 2**18


def check(task: Task, model: Model, seed: int) -> Check:
    """Returns a model's structure and plan, with prior predictive checks where they are possible.

    Raises `InputError` if the sampling options do not suit it.
    """
    recipe, view = task.recipe, ModelView(model)
    engine.check(model, recipe.sampling)
    outline = Outline(parse_statements(recipe.statements, UNLIMITED), model.table)
    statements = {d.name: d.statement for d in outline.definitions if d.role == "parameter"}
    factors = [factor for v in model.variables.values() for factor in v.node.factors.values()]
    factors += [o.categories for o in view.responses.values() if o.categories]
    reply = Check(
        statements=recipe.statements,
        priors={name: own.source.quote(own.right) for name, own in statements.items()},
        levels={factor.name: list(factor.labels) for factor in factors},
        rows=view.table_rows,
        dropped_rows=recipe.dropped_rows,
        unused_columns=[name for name in model.table.names if name not in model.columns],
        plan=engine.plan(model, recipe.sampling),
        warnings=_obstacles(view),
    )
    if not reply.warnings:
        with np.errstate(all="ignore"):
            _simulate(reply, view, np.random.default_rng(seed))
    return reply


def _width(view: ModelView) -> int:
    """The numbers in one draw of the parameters and of the rows that are simulated."""
    cells = (min(o.cases.total, MOST_ROWS) * o.value.size for o in view.responses.values())
    return view.model.size + sum(cells)


def _affordable_draws(view: ModelView) -> int:
    """By the numbers that are kept, and by those computed on the way, which take only time."""
    model = view.model
    laws = [v.prior for v in model.variables.values()] + [o.law for o in view.responses.values()]
    nodes = walk([*model.reported.values(), *(node for law in laws for node in law.nodes)])
    computed = sum(node.size * min(node.rows or 1, MOST_ROWS) for node in nodes if node.varies)
    return min(_ENTRIES // _width(view), costs.PRIOR_CHECK_ENTRIES // max(1, computed))


def _obstacles(view: ModelView) -> list[Caution]:
    model = view.model
    if flat := improper_priors(model):
        cause, remedy = f"the prior of {listing(flat)} is flat", "Give each a proper prior."
    elif uneven := [name for name, own in model.variables.items() if own.unevenly_ordered]:
        cause = f"the entries of the ordered {listing(uneven)} have different priors"
        remedy = "Fit the model without its responses."
    elif model.potentials:
        cause, remedy = "'target +=' changes the density", "Fit the model without its responses."
    elif _width(view) * _DRAWS[0] > 4 * _ENTRIES:
        cause, remedy = "the model is too large", "Check it on a part of the data."
    else:
        return []
    message = f"Nothing was drawn from the prior, as {cause}."
    return [Caution(code="no_prior_draws", message=message, parameters=flat, remedy=remedy)]


def _simulate(reply: Check, view: ModelView, rng: np.random.Generator) -> None:
    model, count = view.model, int(np.clip(_affordable_draws(view), *_DRAWS))
    values = draw_prior(model.variables.values(), model.table, count, rng)
    prior = Posterior.from_values(model, values, chains=1)
    shown = prior.select([])[:MOST_DESCRIBED]
    described = bands(prior.pooled[shown], IntervalQuery(interval="eti"))
    reply.prior = {prior.names[place]: band for place, band in zip(shown, described, strict=True)}
    for name, response in view.responses.items():
        if response.law.no_draws:
            continue
        if name in columns_of(*(lag.source for lag in lags_under(response.law.nodes))) or meanings(
            response.law.nodes, ErrorPart
        ):
            message = f"'{name}' was not simulated, as each of its rows is given the earlier ones."
            remedy = "Check the model without its terms in time, or fit it and see /backtest."
            reply.warnings.append(Caution(code="no_prior_draws", message=message, remedy=remedy))
            continue
        at = response.cases.alike(rng, MOST_ROWS)
        simulated = response.simulated(values, rng, at)
        statistics = check_statistics(response.observed(at), simulated)
        found = PriorPredictive.model_validate(_pooled(simulated, rng) | {"statistics": statistics})
        reply.prior_predictive[name] = found
        reply.warnings += _surprises(name, simulated, found)


def _pooled(simulated: Array, rng: np.random.Generator) -> dict[str, object]:
    """Of all cells together. The few draws decide the error, to which a sample adds little."""
    cells = simulated.ravel()
    if len(cells) > _MOST_POOLED:
        cells = rng.choice(cells, _MOST_POOLED)
    defined = cells[~np.isnan(cells)]
    return dict(bands((defined if len(defined) else cells)[None], IntervalQuery(), QUANTILES)[0])


def _surprises(name: str, simulated: Array, found: PriorPredictive) -> list[Caution]:
    warnings = []
    if undefined := np.isnan(simulated).any(axis=0).mean():
        warnings.append(
            Caution(
                code="undefined",
                message=f"In {undefined:.0%} of the prior draws, an argument of '{name}' is "
                "outside its domain. Those values are left out.",
                remedy="Use priors or a link (exp, invlogit) that keep each argument valid.",
            )
        )
    mean = found.statistics["mean"]
    if mean.p_value is not None and not 0.005 < mean.p_value < 0.995:
        warnings.append(
            Caution(
                code="prior_data_conflict",
                message=f"The mean of '{name}' is {mean.observed:.4g}, but the priors expect it "
                f"between {mean.lower:.4g} and {mean.upper:.4g}.",
                remedy="Check that the priors are on the scale of the data.",
            )
        )
    return warnings
