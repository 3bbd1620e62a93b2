"""What can be told of damage from the content alone, for fits and tasks that have no checksum.

A fit that comes from elsewhere is also held to all that a request would be.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap, zip_longest

import numpy as np
import orjson
from pydantic import TypeAdapter

from bayesd.inference.arrays import Array
from bayesd.inference.fit import Fit, require_known_format
from bayesd.inference.graph.budget import allowance
from bayesd.inference.language.parser import parse_statements
from bayesd.inference.many.batch import Batch, Entry, Stored, is_batch
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import quantities_of
from bayesd.inference.statistics.mixing import mixing
from bayesd.inference.tables.calendar import Calendar
from bayesd.inference.tables.column import Column
from bayesd.inference.tables.table import Table
from bayesd.schemas.archive import Archive
from bayesd.schemas.errors import InputError, Problem
from bayesd.schemas.fit import Recipe
from bayesd.schemas.limits import Limits

# Random bytes, read as numbers, are past this and below its inverse a sixth of the time each.
_ABSURD = 1e200


def is_coherent(fit: Stored) -> bool:
    """Whether a fit's draws give its stored convergence statistics, and its table is plausible."""
    if isinstance(fit, Batch):
        return all(is_coherent(fit.part(label)) for label in fit.fitted)
    posterior = fit.posterior
    with np.errstate(all="ignore"):
        stored, again = posterior.mixing, mixing(posterior.matrix)
        rounding = 1e-12 * np.nan_to_num(np.abs(posterior.matrix[:, 0, 0]))
        comparisons: list[tuple[Array, Array, Array | float]] = [
            (1 / stored.r_hat, 1 / again.r_hat, 1e-9),  # It may be infinite, to rounding.
            (stored.ess_bulk, again.ess_bulk, 0),
            (stored.ess_tail, again.ess_tail, 0),
            (stored.mcse_mean, again.mcse_mean, rounding),
        ]
        agree = all(np.allclose(a, b, 1e-6, atol, equal_nan=True) for a, b, atol in comparisons)
    return agree and is_plausible(fit.task.data)


def is_plausible(packed: bytes | memoryview) -> bool:
    """Whether a packed table has no codes without a label, nor numbers of every magnitude."""
    for column in Table.from_bytes(packed).columns.values():
        if column.codes is not None and (column.codes >= len(column.labels)).any():
            return False
        if column.numbers is not None:
            sizes = np.abs(column.numbers)
            if (sizes > _ABSURD).any() and ((sizes > 0) & (sizes < 1 / _ABSURD)).any():
                return False
    return True


def admitted(archive: Archive, limits: Limits) -> Stored:
    """Returns the fit in an archive that anyone may have written, with its model built.

    Raises `InputError` past a limit, or if its parts disagree. Content that is malformed may raise
    anything, and building its model may take any time, so the caller confines both.
    """
    if not is_batch(archive):
        return _admitted_fit(archive, limits)
    batch = Batch.from_archive(archive)
    spans = (own.stop - own.start for own in batch.entries.values())
    if not batch.fitted or not batch.by or sum(map(abs, spans)) > sum(map(len, batch.shares)):
        raise InputError("In the file, the list of parts is malformed.")
    _require_row_numbers(batch.dropped_rows, limits)
    stored = 0

    def part(label: str, entry: Entry) -> tuple[str, Fit | Problem]:
        nonlocal stored
        if entry.error:
            return label, entry.error
        fit = _admitted_fit(batch.archive_of(label), limits)
        limits.enforce("max_stored_values", stored := stored + fit.posterior.matrix.size)
        if not all(fit.model.table[name].rows for name in batch.by):
            raise InputError("In the file, the list of parts is malformed.")
        return label, fit

    checked = Batch.of(batch.by, batch.seed, starmap(part, batch.entries.items()))
    return replace(checked, dropped_rows=batch.dropped_rows)


def _admitted_fit(archive: Archive, limits: Limits) -> Fit:
    if "bayesd" not in archive.groups:
        raise InputError("The file holds no model or data. Use GET /jobs/{id}/export, not /netcdf.")
    require_known_format(archive)
    _require_recipe_within(Recipe.model_validate_json(archive.attributes["recipe"]), limits)
    stored = sum(each.values.size for each in archive.groups["posterior"].variables.values())
    limits.enforce("max_stored_values", stored)
    table = Table.from_bytes(archive.groups["bayesd"].variables["data"].values.data)
    for own in (table, *table.attached.values()):
        for name, column in own.columns.items():
            limits.enforce("max_rows", column.rows or 1)
            if not _is_well_formed(column):
                raise InputError(f"In the file, column '{name[:200]}' is malformed.")
    TypeAdapter(dict[str, str]).validate_json(archive.attributes["libraries"])
    with allowance(table):
        fit = Fit.from_archive(archive)
        model = fit.task.model()
    sampling = fit.task.recipe.sampling  # Every refit runs by these.
    limits.enforce("max_stored_values", sampling.chains * sampling.draws * model.size)
    _require_draws_of(model, fit)
    if not is_coherent(fit):
        raise InputError("The file's draws or data have changed since it was exported.")
    return replace(fit, known_model=model)


def _require_recipe_within(recipe: Recipe, limits: Limits) -> None:
    parse_statements(recipe.statements, limits)
    asked = recipe.model_dump(include={"formula", "sampling", "levels"})
    limits.enforce("max_other_values", orjson.dumps(asked).count(b","))
    if source := recipe.formula:
        lines = [source.formula] if isinstance(source.formula, str) else source.formula or []
        limits.enforce("max_model_length", sum(map(len, [*lines, *source.priors.values()])))
    _require_row_numbers(recipe.dropped_rows, limits)


def _require_row_numbers(dropped: Sequence[int], limits: Limits) -> None:
    limits.enforce("max_rows", max(dropped, default=0))
    if len(set(dropped)) < len(dropped) or min(dropped, default=0) < 0:
        raise InputError("In the file, the list of dropped rows is malformed.")


def _is_well_formed(column: Column) -> bool:
    """Whether some reader of tables could have made it."""
    numbers, codes, cells = column.numbers, column.codes, column.cells
    if calendar := column.calendar:
        TypeAdapter(Calendar).validate_python(vars(calendar))
    return (
        cells.ndim <= 3
        and cells.size > 0
        and all(own is None or own.shape == cells.shape for own in (codes, column.leads))
        and (numbers is None or (numbers.dtype.kind in "fi" and not np.isinf(numbers).any()))
        and (
            codes is None
            or (codes.dtype.kind == "i" and -1 <= codes.min() <= codes.max() < len(column.labels))
        )
        and (column.leads is None or column.leads.dtype.kind in "fi")
        and all(isinstance(label, str) for label in (*column.labels, *column.order))
    )


def _require_draws_of(model: Model, fit: Fit) -> None:
    """A result would otherwise read one parameter's draws, or one group's, as another's."""
    for wanted, found in zip_longest(quantities_of(model), fit.posterior.quantities):
        if wanted != found:
            name = (wanted or found).name[:200]
            raise InputError(f"In the file, the draws of '{name}' do not match its model and data.")
    for name in model.variables.keys() & fit.posterior.values.keys():
        if np.isnan(fit.posterior.values[name]).any():
            raise InputError(f"In the file, some draws of '{name[:200]}' are not numbers.")
