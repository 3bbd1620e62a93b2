"""The fit as InferenceData for download, with the groups by row that are not stored."""

from collections.abc import Mapping

import numpy as np

from bayesd.inference.analysis.blockwise import map_fitted_rows
from bayesd.inference.analysis.cases import Cases
from bayesd.inference.analysis.likelihood import likelihoods
from bayesd.inference.analysis.outcomes import compact, new_outcome, observed_outcome
from bayesd.inference.analysis.responses import altered_by_target, responses
from bayesd.inference.arrays import Array
from bayesd.inference.fit import SAMPLE_DIMS, Fit, netcdf_names
from bayesd.inference.graph.nodes import columns_of
from bayesd.inference.model.model import Observation
from bayesd.schemas.archive import Archive, Group, Labelled
from bayesd.schemas.errors import InputError, did_you_mean
from bayesd.schemas.jobs import Size
from bayesd.schemas.results import NetcdfQuery

BY_DRAW_AND_ROW = ("log_likelihood", "posterior_predictive")
GROUPS = ("posterior", "sample_stats", "observed_data", "constant_data", *BY_DRAW_AND_ROW)
DEFAULT_BYTES = 200 * 10**6
MOST_BYTES = 2 * 10**9


def _asked(query: NetcdfQuery) -> list[str]:
    return [name.strip() for text in query.groups for name in text.split(",") if name.strip()]


def nanoseconds(size: Size, query: NetcdfQuery) -> float:
    asked, cells = _asked(query), (size.cases or size.rows) * size.draws
    by_row = set(asked) & set(BY_DRAW_AND_ROW) if asked else 8 * cells <= DEFAULT_BYTES
    return 10 * size.parameters * size.draws + 100 * size.rows + 50 * cells * bool(by_row)


def _chosen_groups(fit: Fit, query: NetcdfQuery) -> list[str]:
    model, asked = fit.model, _asked(query)
    cases = [Cases.of(observation, model.table) for observation in model.observations.values()]
    entries = [sum(c.total for c in cases), sum(c.total * c.observation.value.size for c in cases)]
    sizes = {g: 8 * fit.posterior.draws * n for g, n in zip(BY_DRAW_AND_ROW, entries, strict=True)}
    if not asked:
        spent = dict(zip(sizes, np.cumsum(list(sizes.values())), strict=True))
        offered = GROUPS[:-1] if altered_by_target(model) else GROUPS
        return [group for group in offered if spent.get(group, 0) <= DEFAULT_BYTES]
    for name in asked:
        if name not in GROUPS:
            hint = did_you_mean(name, GROUPS) or f" There are: {', '.join(GROUPS)}."
            raise InputError(f"There is no group '{name}'.{hint}", ("query", "groups"))
    if "posterior_predictive" in asked and cases:
        responses(model, None, ("query", "groups"))
    if (size := sum(sizes.get(group, 0) for group in set(asked))) > MOST_BYTES:
        raise InputError(
            f"These groups take {size:,} bytes, past the limit of {MOST_BYTES:,} for a download. "
            "Use /loo and /ppc, or fit with fewer draws.",
            ("query", "groups"),
        )
    return asked


def _group(arrays: Mapping[str, Array], names: Mapping[str, str], lead: tuple[str, ...]) -> Group:
    """Each array's own axes follow those of `lead`, and are named as PyMC would name them."""
    group = Group()
    for name, values in arrays.items():
        own = (f"{names[name]}_dim_{axis}" for axis in range(values.ndim - len(lead)))
        group.variables[names[name]] = Labelled((*lead, *netcdf_names(own, names.values())), values)
    return group


def _by_response(fit: Fit, group: str, observation: Observation, at: Array | None) -> Array:
    table, posterior, is_density = fit.model.table, fit.posterior, group == "log_likelihood"
    if group == "observed_data":
        return compact(observation, observed_outcome(observation, table, at))
    node = (
        likelihoods(fit.model, observation.name)[0].term if is_density else new_outcome(observation)
    )
    values = np.empty((posterior.draws, observation.rows if at is None else len(at), *node.shape))

    def keep(rows: slice, block: Array) -> None:
        values[:, rows] = block.swapaxes(0, 1)

    map_fitted_rows(
        [node], table, posterior.values, keep, at=at, rng=fit.rng(f"netcdf {observation.name}")
    )
    values = values.reshape(posterior.chains, -1, *values.shape[1:])
    return values if is_density else compact(observation, values)


def inference_data(fit: Fit, query: NetcdfQuery) -> Archive:
    chosen = _chosen_groups(fit, query)
    model, archive = fit.model, fit.inference_data()
    names = dict(zip(model.columns, netcdf_names(model.columns), strict=True))
    groups = {name: group for name, group in archive.groups.items() if name in chosen}
    # ArviZ knows no weights, so beside values by row and draw a frequency table is written out.
    at: dict[str, Array | None] = {}
    for name, observation in model.observations.items() if {*chosen} & {*BY_DRAW_AND_ROW} else ():
        cases = Cases.of(observation, model.table)
        at[name] = cases.written_out(fit.rng("netcdf"), cases.total)
        at |= dict.fromkeys(columns_of(observation.log_likelihood()), at[name])
    for group in ("observed_data", *BY_DRAW_AND_ROW):
        if group in chosen and model.observations:
            arrays = {
                n: _by_response(fit, group, o, at.get(n)) for n, o in model.observations.items()
            }
            groups[group] = _group(arrays, names, SAMPLE_DIMS if group in BY_DRAW_AND_ROW else ())
    predictors = {
        name: model.table[name] if (rows := at.get(name)) is None else model.table[name].take(rows)
        for name in model.columns
        if name not in model.observations
    }
    if "constant_data" in chosen and predictors:
        cells = {
            name: np.asarray(np.array(column.labels, dtype=object)[column.keys], dtype=object)
            if column.is_text
            else column.cells
            for name, column in ((n, own.as_written()) for n, own in predictors.items())
        }
        groups["constant_data"] = _group(cells, names, ())
    return Archive(groups, archive.attributes)
