"""Holds new data to the columns that the model was fitted to."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.arrays import Shape
from bayesd.inference.language.parser import parse_statements
from bayesd.inference.model.building.outline import Definition, Outline
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.errors import InputError, did_you_mean
from bayesd.schemas.limits import UNLIMITED


def repeated(column: Column, rows: int) -> Column:
    """Returns a single value's column with that value in each of so many rows."""
    return column.rearranged(lambda cells: np.broadcast_to(cells, (rows, *cells.shape)))


def _cell_shape(view: ModelView, name: str) -> Shape:
    if name in view.responses:
        return view.responses[name].value.shape
    return view.model.table[name].cells.shape[1:] if name in view.model.columns else ()


def require_columns(table: Table, names: Iterable[str]) -> None:
    """Raises `InputError` unless the table has each of these columns."""
    for name in names:
        if name not in table:
            hint = did_you_mean(name, table.names).replace("Did you mean", "Is it meant by")
            message = f"The model needs the column '{name}', which these data lack.{hint}"
            raise InputError(message, ("data", name))


def aligned(
    view: ModelView, table: Table, needed: Sequence[str], hint: str = ""
) -> tuple[Table, int]:
    """Returns the columns as long as the needed ones, single values repeated, and that length.

    Where no needed column has a length, that of the column `hint` counts, or else the greatest.
    Raises `InputError` if a needed one is absent, misshapen or of another length.
    """
    require_columns(table, needed)
    lengths: dict[str, int | None] = {}
    for name in dict.fromkeys([*needed, *table.columns]):
        shape, each = table[name].cells.shape, _cell_shape(view, name)
        if shape == each or shape[1:] == each:
            lengths[name] = None if shape == each else shape[0]
        elif name in needed:
            wanted = f"a list of shape {list(each)}" if each else "one value"
            raise InputError(f"Column '{name}' must hold {wanted} in each row.", ("data", name))
    listed = {lengths[name]: name for name in needed if lengths[name]}
    if len(listed) > 1:
        (rows, first), (others, second) = list(listed.items())[:2]
        message = f"Column '{first}' has {rows} rows, but '{second}' has {others}."
        raise InputError(message, ("data", second))
    rows = next(iter(listed), None) or lengths.get(hint)
    rows = rows or max((length or 1 for length in lengths.values()), default=1)
    columns = {
        name: table[name] if length else repeated(table[name], rows)
        for name, length in lengths.items()
        if length in (rows, None)
    }
    for name in columns.keys() & view.model.table.columns.keys():
        columns[name] = columns[name].spelt_like(view.model.table[name])
    for name in columns.keys() & view.model.imputations.keys():
        if columns[name].row_numbers is None:
            columns[name] = replace(columns[name], row_numbers=-1 - np.arange(rows))
    return replace(table, columns=columns), rows


def as_new_rows(table: Table) -> Table:
    """Returns fitted rows as those of other cases, whose true values the fit has not inferred."""
    columns = {name: replace(own, row_numbers=None) for name, own in table.columns.items()}
    return replace(table, columns=columns)


def outline_of(view: FitView) -> Outline:
    """Returns the outline of the fit's statements, which is parsed once for each open fit."""
    statements = view.task.recipe.statements
    return view.remember(
        "outline", lambda: Outline(parse_statements(statements, UNLIMITED), view.model.table)
    )


def mentioned(outline: Outline, definitions: Iterable[Definition]) -> set[str]:
    """Returns the columns that these statements read, themselves or through derived values."""
    names = (name for d in outline.reached_from(definitions) for name in d.mentions)
    return {name.name for name in names if outline.is_column(name)}


def readers(view: FitView, column: str) -> list[str]:
    """Returns the responses whose distributions are written in terms of a column."""
    outline = outline_of(view)
    observed = (d for d in outline.definitions if d.role == "observation")
    names = (name for d in observed if column in mentioned(outline, [d]) for name in d.defined)
    return [name for name in names if name in view.responses]


def of_plain_priors(view: FitView) -> set[str]:
    """Returns the columns used only by priors of parameters without levels, as a Dirichlet's is."""
    outline = outline_of(view)
    rest = [d for d in outline.definitions if d.role != "parameter" or d.groups]
    others = mentioned(outline, rest).union(*(d.groups for d in rest), view.responses)
    return set(view.model.columns) - others - {view.model.table.time, view.model.table.series}


def changed_values(view: FitView, table: Table) -> list[str]:
    """Returns the columns that were one value at the fit, such as `"n": 100`, and differ here."""
    fitted = view.model.table
    return [
        name
        for name in view.model.columns
        if name in table
        and fitted[name].rows is None
        and table[name].categories[1] != fitted[name].categories[1]
    ]


def with_rows(view: FitView, names: Collection[str]) -> Table:
    """Returns the fitted table, with these single values repeated in each row that they apply to.

    Raises `InputError` for one that belongs to the whole model, as in a prior.
    """
    model, outline = view.model, outline_of(view)
    fixed = mentioned(outline, (d for d in outline.definitions if d.role == "parameter"))
    columns = dict(model.table.columns)
    for name in names:
        lengths = {view.responses[response].rows for response in readers(view, name)}
        lengths |= {1} if name in view.responses else set()
        if name in fixed or len(lengths) != 1:
            raise InputError(
                f"'{name}' was one value for the whole model, as in a prior or a shape, so new "
                "data cannot change it. Leave it out.",
                ("data", name),
            )
        columns[name] = repeated(columns[name], lengths.pop())
    return replace(model.table, columns=columns)


def model_for(view: FitView, table: Table) -> ModelView:
    """Returns the view of the model in which each constant that these data change is read by row.

    If they change none, that is the fit's own view.
    """
    changed = changed_values(view, table)
    names = tuple(n for n in changed if n not in view.responses or readers(view, n))
    if not names:
        return view
    model = view.remember(
        ("model", names), lambda: replace(view.task, data=with_rows(view, names).to_bytes()).model()
    )
    return ModelView(model)
