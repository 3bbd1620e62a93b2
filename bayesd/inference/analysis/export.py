"""The fit as InferenceData for download, with the groups by row that are not stored."""

from collections.abc import Mapping

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.blockwise import map_fitted_rows
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.fit import SAMPLE_DIMS, netcdf_names
from bayesd.inference.graph.nodes import columns_of
from bayesd.schemas.archive import Archive, Group, Labelled
from bayesd.schemas.errors import InputError, did_you_mean
from bayesd.schemas.jobs import Size
from bayesd.schemas.results import NetcdfQuery

BY_DRAW_AND_ROW = ("log_likelihood", "posterior_predictive")
GROUPS = ("posterior", "sample_stats", "observed_data", "constant_data", *BY_DRAW_AND_ROW)
DEFAULT_BYTES = 200 * 10**6
MOST_BYTES = 2 * 10**9
_WITHOUT_ROWS = {"posterior", "sample_stats"}


def _asked(query: NetcdfQuery) -> list[str]:
    return [name.strip() for text in query.groups for name in text.split(",") if name.strip()]


def nanoseconds(size: Size, query: NetcdfQuery) -> float:
    """Returns the rough cost of a download of these groups."""
    asked, cells = _asked(query), (size.cases or size.rows) * size.draws
    by_row = set(asked) & set(BY_DRAW_AND_ROW) if asked else 8 * cells <= DEFAULT_BYTES
    stored = costs.NETCDF_VALUE * size.parameters * size.draws + costs.NETCDF_ROW * size.rows
    return stored + costs.NETCDF_CASE_AND_DRAW * cells * bool(by_row)


def _chosen_groups(view: FitView, query: NetcdfQuery) -> list[str]:
    asked = _asked(query)
    entries = [view.total_cases, sum(response.cells for response in view.responses.values())]
    sizes = {g: 8 * view.posterior.draws * n for g, n in zip(BY_DRAW_AND_ROW, entries, strict=True)}
    if not asked:
        spent = dict(zip(sizes, np.cumsum(list(sizes.values())), strict=True))
        offered = GROUPS[:-1] if view.unpredictable else GROUPS
        return [group for group in offered if spent.get(group, 0) <= DEFAULT_BYTES]
    for name in asked:
        if name not in GROUPS:
            hint = did_you_mean(name, GROUPS) or f" There are: {', '.join(GROUPS)}."
            raise InputError(f"There is no group '{name}'.{hint}", ("query", "groups"))
    if "posterior_predictive" in asked and view.responses:
        view.predictable(None, ("query", "groups"))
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


def _by_response(view: FitView, group: str, response: ResponseView, at: Array | None) -> Array:
    table, posterior, is_density = view.model.table, view.posterior, group == "log_likelihood"
    if group == "observed_data":
        return response.compact(response.blanked(response.observed(at), at))
    node = view.scored([response], with_others=False)[0].term if is_density else response.draw()
    values = np.empty((posterior.draws, response.rows if at is None else len(at), *node.shape))

    def keep(rows: slice, block: Array) -> None:
        values[:, rows] = block.swapaxes(0, 1)

    map_fitted_rows(
        [node], table, posterior.values, keep, at=at, rng=view.rng(f"netcdf {response.name}")
    )
    values = values.reshape(posterior.chains, -1, *values.shape[1:])
    return values if is_density else response.compact(values)


def inference_data(view: FitView, query: NetcdfQuery) -> Archive:
    """Returns the groups of InferenceData that are asked for, or else those of a moderate size.

    Raises `InputError` for an unknown group, or past `MOST_BYTES`.
    """
    asked, archive = _asked(query), view.inference_data()
    # The model reads all the rows, so it is built only if they are wanted.
    has_rows = not (asked and {*asked} <= _WITHOUT_ROWS)
    chosen = _chosen_groups(view, query) if has_rows else asked
    groups = {name: group for name, group in archive.groups.items() if name in chosen}
    if not has_rows:
        return Archive(groups, archive.attributes)
    model = view.model
    titles = {name: name for name in model.columns}
    titles |= {name: "_".join(whole.columns) for name, whole in view.wholes.items()}
    names = dict(zip(titles, netcdf_names(titles.values()), strict=True))
    # ArviZ knows no weights, so beside values by row and draw a frequency table is written out.
    at: dict[str, Array | None] = {}
    for name, response in view.wholes.items() if {*chosen} & {*BY_DRAW_AND_ROW} else ():
        at[name] = response.cases.written_out(view.rng("netcdf"), response.cases.total)
        at |= dict.fromkeys(columns_of(response.row_log_likelihood()), at[name])
    for group in ("observed_data", *BY_DRAW_AND_ROW):
        if group in chosen and view.responses:
            arrays = {n: _by_response(view, group, o, at.get(n)) for n, o in view.wholes.items()}
            for name, whole in view.wholes.items() if group != "log_likelihood" else ():
                if whole.columns[1:]:
                    arrays |= zip(whole.columns, np.moveaxis(arrays.pop(name), -1, 0), strict=True)
            groups[group] = _group(arrays, names, SAMPLE_DIMS if group in BY_DRAW_AND_ROW else ())
    predictors = {
        name: model.table[name] if (rows := at.get(name)) is None else model.table[name].take(rows)
        for name in model.columns
        if name not in view.responses
    }
    if "constant_data" in chosen and predictors:
        cells = {
            name: np.asarray(
                np.array(column.labels, dtype=object)[column.categories[0]], dtype=object
            )
            if column.is_text
            else column.cells
            for name, column in ((n, own.as_written()) for n, own in predictors.items())
        }
        groups["constant_data"] = _group(cells, names, ())
    return Archive(groups, archive.attributes)
