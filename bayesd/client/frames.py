"""Replies as DataFrames. Nested fields become columns whose names are joined by `_`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesd.client.errors import Json

type Index = pd.Index[Any]

_EFFECTS = ("predictions", "contrasts", "slopes", "average_slopes")
_OFFSET = re.compile(r"[-+]\d\d:\d\d")
_ISO_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d([ T][\d:.]+({_OFFSET.pattern})?)?")


def _flat(entry: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in entry.items():
        if name == "flags":
            yield name, " ".join(value)
        elif not isinstance(value, dict):
            yield prefix + name, value
        else:
            yield from _flat(value, f"{prefix}q" if name == "quantiles" else f"{prefix}{name}_")


def table(entries: Iterable[Mapping[str, Any]], index: Any = None) -> pd.DataFrame:
    """A row for each entry. A field that is null throughout is NaN, as it is elsewhere."""
    frame = pd.DataFrame([dict(_flat(entry)) for entry in entries], index=index)
    undefined = [name for name in frame if frame[name].isna().all()]
    return frame.astype(dict.fromkeys(undefined, float))


def noted(frame: pd.DataFrame, reply: Json, *shown: str) -> pd.DataFrame:
    """Puts in `attrs` the reply's fields other than those `shown`."""
    frame.attrs = {name: value for name, value in reply.items() if name not in shown}
    return frame


def by_name(entries: Mapping[str, Json], title: str) -> pd.DataFrame:
    return table(entries.values(), pd.Index(list(entries), name=title))


def summary(reply: Json) -> pd.DataFrame:
    if reply.get("parts"):
        found = {
            (part, name): estimate
            for part, own in reply["parts"].items()
            for name, estimate in (own.get("parameters") or {}).items()
        }
        index = pd.MultiIndex.from_tuples(list(found), names=["part", "parameter"])
        frame = table(found.values(), index)
    else:
        frame = by_name(reply["parameters"], "parameter")
    # pandas copies `attrs` at every step, so they must stay small.
    return noted(frame, reply, "parameters", "parts", "shrinkage")


def parts(reply: Json) -> pd.DataFrame:
    fields = ("converged", "warnings", "error")
    verdicts = [[own.get(name) for name in fields] for own in reply["parts"].values()]
    return pd.DataFrame(verdicts, pd.Index(list(reply["parts"]), name="part"), list(fields))


def _side_by_side(by_response: Mapping[str, Sequence[Json]]) -> pd.DataFrame:
    frames = {response: table(rows) for response, rows in by_response.items()}
    if len(frames) == 1:
        return frames.popitem()[1]
    return pd.concat([frame.add_prefix(f"{name}_") for name, frame in frames.items()], axis=1)


def _times(rows: Mapping[str, list[Any]]) -> pd.DataFrame:
    def are_dates(cells: list[Any]) -> bool:
        return all(isinstance(cell, str) and _ISO_DATE.fullmatch(cell) for cell in cells)

    def dated(cells: list[str]) -> pd.DatetimeIndex:
        """An index has one zone, so times with several offsets are shown in UTC."""
        offsets = {cell[-6:] for cell in cells if _OFFSET.search(cell)}
        return pd.to_datetime(cells, format="ISO8601", utc=len(offsets) > 1)

    return pd.DataFrame({n: dated(c) if are_dates(c) else c for n, c in rows.items()})


def predictions(reply: Json, index: Index | None, *, ahead: bool) -> pd.DataFrame:
    """By row: under the user's `index` or, if the service made up the rows `ahead`, their times."""
    frame = _side_by_side(reply["predictions"])
    times = _times(reply.get("rows") or {})
    if ahead and not times.empty:
        frame.index = times.set_index(list(times.columns)).index
    else:
        indexed = [] if index is None else index.names
        frame = pd.concat([times.drop(columns=indexed, errors="ignore"), frame], axis=1)
        if index is not None and len(index) == len(frame):
            frame.index = index
    return noted(frame, reply, "predictions", "aggregate", "rows")


def totals(reply: Json) -> pd.DataFrame:
    groups = next(iter(reply["aggregate"].values()))
    frame = _side_by_side(
        {
            response: [{name: own for name, own in row.items() if name != "by"} for row in rows]
            for response, rows in reply["aggregate"].items()
        }
    )
    if not (labels := pd.DataFrame([group["by"] for group in groups])).empty:
        frame.index = labels.set_index(list(labels.columns)).index
    return noted(frame, reply, "predictions", "aggregate", "rows")


def effects(reply: Json) -> pd.DataFrame:
    kinds = {kind: table(reply[kind]) for kind in _EFFECTS if reply.get(kind)}
    frame = pd.concat(kinds, names=["kind", None])
    for name in ("value", "reference"):  # Beside a gap, pandas makes floats of truths and long ids.
        cells = [own.get(name) for kind in kinds for own in reply[kind]]
        if None in cells and any(
            type(c) is bool or (type(c) is int and abs(c) > 2**53) for c in cells
        ):
            frame[name] = pd.Series(cells, frame.index, object)
    unused = [name for name in frame if frame[name].isna().all() and name not in ("mean", "sd")]
    frame = frame.drop(columns=unused)
    # As in the service's own tables, a column that would clash with one of ours ends in `_`.
    groups = {name: name.removeprefix("by_") for name in frame.columns if name.startswith("by_")}
    plain = {old: f"{new}_" if new in frame else new for old, new in groups.items()}
    return noted(frame.rename(columns=plain), reply, *_EFFECTS)


def survival(reply: Json, index: Index | None) -> pd.DataFrame:
    """A row for each of the user's rows and each time."""
    frame = _side_by_side(reply["curves"])
    if index is not None and len(index) == len(frame):
        frame.index = index
    curves = [name for name in frame if re.search(r"(^|_)survival_[a-z]+$", str(name))]
    times = np.tile(reply["times"], len(frame))
    frame = frame.explode(curves).astype(dict.fromkeys(curves, float))
    return noted(frame.set_index(pd.Index(times, name="time"), append=True), reply, "curves")


def draws(reply: Json) -> pd.DataFrame:
    chains = {name: np.array(each, float) for name, each in reply["draws"].items()}
    shape = next((each.shape for each in chains.values()), (0, 0))
    kept = range(shape[0]), np.arange(shape[1]) * reply["thin"]
    index = pd.MultiIndex.from_product(kept, names=["chain", "draw"])
    return noted(
        pd.DataFrame({n: each.ravel() for n, each in chains.items()}, index), reply, "draws"
    )


def comparison(reply: Json) -> pd.DataFrame:
    frame = table(reply["models"]).set_index("job").drop(columns="warnings")
    frame.insert(1, "clearly_best", frame.index == reply["best"])
    return noted(frame, reply, "models")


def by_fitted_row(
    columns: Mapping[str, list[Any]], index: Index | None, dropped: Sequence[int]
) -> pd.DataFrame | None:
    """Lists that leave out the dropped rows, with a gap at each. None if they are of other rows."""
    lengths = {len(cells) for cells in columns.values()}
    if len(lengths) != 1:
        return None
    rows = lengths.pop() + len(dropped)
    if max(dropped, default=0) >= rows or (index is not None and len(index) != rows):
        return None
    frame = pd.DataFrame(columns, np.delete(np.arange(rows), list(dropped))).reindex(range(rows))
    return frame if index is None else frame.set_axis(index)
