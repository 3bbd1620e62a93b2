"""A finished fit, and its form as InferenceData."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from pydantic import TypeAdapter

from bayesd.inference.arrays import Array
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior, Quantity
from bayesd.inference.preparation import Task
from bayesd.inference.statistics.mixing import ChainDiagnostics
from bayesd.inference.tables.conventions import FORMAT
from bayesd.schemas.archive import Archive, Group, Labelled
from bayesd.schemas.errors import ConflictError, InputError
from bayesd.schemas.fit import Recipe
from bayesd.schemas.jobs import Outcome
from bayesd.schemas.results import Verdict

SAMPLE_DIMS = ("chain", "draw")
BY_ELEMENT = "by_element"
"""Marks a stored fit in which each element's draws lie together, so that they can be read alone."""
_MOST_REMEMBERED = 32
# What a mapped fit is charged for its open file, and for each element's labels and statistics.
_MAPPING_BYTES, _ELEMENT_BYTES = 2**18, 300
_QUANTITIES = TypeAdapter(dict[str, Quantity])


@cache
def _libraries() -> str:
    return json.dumps({n: version(n) for n in ("bayesd", "numpy", "scipy", "pymc", "nutpie")})


@dataclass(frozen=True)
class Fit:
    """A finished fit: what it was made from, its draws, and the verdict on them."""

    task: Task
    verdict: Verdict
    posterior: Posterior
    sample_stats: Mapping[str, Array]
    """The sampler's statistics, each of shape (chains, draws)."""
    libraries: str = field(default_factory=_libraries)
    """The versions that made it, as JSON."""
    known_model: Model | None = None
    unload: Callable[[], None] | None = None
    """If its draws are read from a file as they are used: frees those that have been read."""

    @cached_property
    def model(self) -> Model:
        """The model that was sampled, which is built again from the task if it is not at hand."""
        return self.known_model or self.task.model()

    @cached_property
    def _remembered(self) -> dict[Hashable, Any]:
        return {}

    def remember[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Returns what `compute` gives, and keeps it under a key for later questions.

        It is meant for graphs and other small things. Few are kept, and None never is.
        """
        if (value := self._remembered.get(key)) is None:
            if len(self._remembered) >= _MOST_REMEMBERED:  # Requests choose the keys.
                self._remembered.clear()
            value = self._remembered[key] = compute()
        return value

    @property
    def converged(self) -> bool:
        """Whether the draws passed every check."""
        return self.verdict.converged

    @property
    def nbytes(self) -> int:
        """About how many bytes it holds in memory once its model is built."""
        matrix = self.posterior.matrix
        draws = _MAPPING_BYTES + _ELEMENT_BYTES * len(matrix) if self.unload else matrix.nbytes
        return int(draws + 3 * len(self.task.data) + 50_000)

    def outcome(self, timings: dict[str, float]) -> dict[str, Any]:
        """Returns what the row of its job records, once `to_archive` has been stored."""
        method, plan = self.verdict.method, self.verdict.plan
        told = Outcome(method=method, plan=plan, converged=self.converged, timings=timings)
        # Where a default prior was widened, the statements are no longer those that were accepted.
        return told.model_dump() | {"statements": self.task.recipe.statements, BY_ELEMENT: True}

    def rng(self, purpose: str, seed: int | None = None) -> np.random.Generator:
        """Returns a generator that repeats for the same purpose and seed; by default the fit's.

        Its numbers are independent of those that made the fit.
        """
        seed = self.task.recipe.sampling.seed if seed is None else seed
        return np.random.default_rng([seed or 0, *purpose.encode()])

    def inference_data(self) -> Archive:
        """Returns the InferenceData groups that have no rows: `posterior` and `sample_stats`."""
        quantities = self.posterior.quantities
        stored = dict(zip(netcdf_names(q.name for q in quantities), quantities, strict=True))
        posterior = Group()
        for name, quantity in stored.items():
            values = self.posterior.values[quantity.name]
            by_chain = values.reshape(self.posterior.chains, -1, *quantity.shape)
            dims = _add_dims(posterior, name, quantity, stored.keys())
            posterior.variables[name] = Labelled((*SAMPLE_DIMS, *dims), by_chain)
        groups = {"posterior": posterior}
        if self.sample_stats:
            stats = {name: Labelled(SAMPLE_DIMS, v) for name, v in self.sample_stats.items()}
            groups["sample_stats"] = Group(stats)
        attributes = {
            "bayesd_format": str(FORMAT),
            "recipe": self.task.recipe.model_dump_json(),
            "verdict": self.verdict.model_dump_json(),
            "quantities": _QUANTITIES.dump_json(stored).decode(),
            "libraries": self.libraries,
        }
        return Archive(groups, attributes)

    def to_archive(self) -> Archive:
        """Returns the form in which it is stored: its InferenceData, table and diagnostics."""
        archive = self.inference_data()
        archive.attributes[BY_ELEMENT] = "true"
        variables = archive.groups["posterior"].variables
        for name, own in variables.items():
            values = own.values.transpose(*range(2, own.values.ndim), 0, 1)
            variables[name] = Labelled((*own.dims[2:], *SAMPLE_DIMS), values)
        data = Labelled(("byte",), np.frombuffer(self.task.data, dtype=np.uint8))
        mixing = Labelled(("statistic", "element"), np.stack(self.posterior.mixing))
        archive.groups["bayesd"] = Group({"data": data, "mixing": mixing})
        return archive

    @classmethod
    def from_archive(cls, archive: Archive) -> "Fit":
        """Reads what `to_archive` gave.

        Raises `ConflictError` for a newer release's format, and `InputError` for wrong shapes.
        """
        attributes, own = archive.attributes, archive.groups["bayesd"].variables
        require_known_format(archive)
        stored = _QUANTITIES.validate_json(attributes["quantities"])
        parts = _by_element(archive, stored)
        in_place = _end_to_end(parts)
        shape = (sum(map(len, parts)), *parts[0].shape[1:])
        matrix = np.concatenate(parts, out=np.empty(shape)) if in_place is None else in_place
        stats = archive.groups.get("sample_stats", Group()).variables
        _require_shape("mixing", own["mixing"].values, (len(ChainDiagnostics._fields), len(matrix)))
        for name, stat in stats.items():
            _require_shape(name, stat.values, shape[1:])
        task = Task(Recipe.model_validate_json(attributes["recipe"]), own["data"].values.tobytes())
        quantities = _labelled_apart(list(stored.values()), task)
        return cls(
            task,
            Verdict.model_validate_json(attributes["verdict"]),
            Posterior(quantities, matrix, ChainDiagnostics(*own["mixing"].values.copy())),
            {name: stat.values.copy() for name, stat in stats.items()},
            attributes["libraries"],
            unload=None if in_place is None else archive.release,
        )


def require_known_format(archive: Archive) -> None:
    """Raises `ConflictError` if a newer release has stored this fit."""
    if int(archive.attributes["bayesd_format"]) > FORMAT:
        raise ConflictError("This fit was stored by a newer release; upgrade bayesd to open it.")


def _require_shape(name: str, values: Array, shape: tuple[int, ...]) -> None:
    if values.shape != shape:
        found = f"the shape {list(values.shape)}, where the fit needs {list(shape)}"
        raise InputError(f"In the file, '{name[:200]}' has {found}.")


def _by_element(archive: Archive, stored: Mapping[str, Quantity]) -> list[Array]:
    """Each quantity's draws, of shape (elements, chains, draws)."""
    variables, parts = archive.groups["posterior"].variables, []
    is_by_element, first = BY_ELEMENT in archive.attributes, variables[next(iter(stored))].values
    sample = first.shape[-2:] if is_by_element else first.shape[:2]
    for name, quantity in stored.items():
        values, shape = variables[name].values, quantity.shape
        _require_shape(name, values, (*shape, *sample) if is_by_element else (*sample, *shape))
        values = values if is_by_element else np.moveaxis(values, (0, 1), (-2, -1))
        parts.append(values.reshape(quantity.size, *sample))
    return parts


def _end_to_end(parts: list[Array]) -> Array | None:
    """The parts as one array with no copy, if they follow one another in one buffer."""
    first, parts = parts[0], [part for part in parts if part.size]
    are_alike = all(
        p.base is first.base and p.dtype == float and p.flags.c_contiguous for p in parts
    )
    if not (first.size and are_alike) or any(
        a[1] != b[0] for a, b in pairwise(map(byte_bounds, parts))
    ):
        return None
    flat = as_strided(first, (sum(part.size for part in parts),), (first.itemsize,))
    return flat.reshape(-1, *first.shape[1:])


def _labelled_apart(quantities: list[Quantity], task: Task) -> list[Quantity]:
    """Format 1 stored one label for the levels (A, "B,C") and ("A,B", C)."""
    axes = (axis for quantity in quantities for axis in quantity.axes if axis)
    if task.recipe.format > 1 or all(len(set(axis.labels)) == len(axis.labels) for axis in axes):
        return quantities
    nodes = task.model().reported
    return [Quantity.of(q.name, nodes[q.name], q.column_of) for q in quantities]


def netcdf_names(names: Iterable[str], taken: Iterable[str] = SAMPLE_DIMS) -> list[str]:
    """Returns distinct names that NetCDF accepts, none of them `taken`.

    `km/h` becomes `km_h`, and `chain` becomes `chain_`.
    """
    names = list(names)
    reserved = set(taken)
    used = reserved | set(names)
    result = []
    for name in names:
        safe = re.sub(r"^\W|[/\x00-\x1f\x7f]|\s$", "_", name)[:60] or "_"
        if safe != name or name in reserved:
            while safe in used:
                safe += "_"
            used.add(safe)
        result.append(safe)
    return result


def _add_dims(group: Group, name: str, quantity: Quantity, variables: Iterable[str]) -> list[str]:
    """Names a quantity's axes as PyMC would, and adds their labels to the group."""
    dims: list[str] = []
    for place, axis in enumerate(quantity.axes):
        wanted = axis.name if axis else f"{name}_dim_{place}"
        others = [dim for dim, labels in group.coords.items() if not axis or labels != axis.labels]
        dims += netcdf_names([wanted], [*SAMPLE_DIMS, *variables, *others, *dims])
        if axis:
            group.coords[dims[-1]] = axis.labels
    return dims
