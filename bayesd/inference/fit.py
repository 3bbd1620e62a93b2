"""A finished fit, and its form as InferenceData."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from bayesd.inference.arrays import Array
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior, Quantity
from bayesd.inference.preparation import Task
from bayesd.inference.statistics.mixing import ChainDiagnostics
from bayesd.inference.tables.conventions import FORMAT
from bayesd.schemas.archive import Archive, Group, Labelled
from bayesd.schemas.errors import ConflictError
from bayesd.schemas.fit import Recipe
from bayesd.schemas.results import Verdict

SAMPLE_DIMS = ("chain", "draw")
_MOST_REMEMBERED = 32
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
        return int(self.posterior.matrix.nbytes + 3 * len(self.task.data) + 50_000)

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
        data = Labelled(("byte",), np.frombuffer(self.task.data, dtype=np.uint8))
        mixing = Labelled(("statistic", "element"), np.stack(self.posterior.mixing))
        archive.groups["bayesd"] = Group({"data": data, "mixing": mixing})
        return archive

    @classmethod
    def from_archive(cls, archive: Archive) -> "Fit":
        """Reads what `to_archive` gave. Raises `ConflictError` for a newer release's format."""
        attributes, own = archive.attributes, archive.groups["bayesd"].variables
        if int(attributes["bayesd_format"]) > FORMAT:
            raise ConflictError(
                "This fit was stored by a newer release; upgrade bayesd to open it."
            )
        stored = _QUANTITIES.validate_json(attributes["quantities"])
        arrays = {
            q.name: archive.groups["posterior"].variables[n].values for n, q in stored.items()
        }
        chains = len(next(iter(arrays.values())))
        values = {name: array.reshape(-1, *array.shape[2:]) for name, array in arrays.items()}
        matrix = Posterior.from_arrays(list(stored.values()), values, chains).matrix
        stats = archive.groups.get("sample_stats", Group()).variables
        task = Task(Recipe.model_validate_json(attributes["recipe"]), own["data"].values.tobytes())
        quantities = _labelled_apart(list(stored.values()), task)
        return cls(
            task,
            Verdict.model_validate_json(attributes["verdict"]),
            Posterior(quantities, matrix, ChainDiagnostics(*own["mixing"].values)),
            {name: stat.values for name, stat in stats.items()},
            attributes["libraries"],
        )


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
