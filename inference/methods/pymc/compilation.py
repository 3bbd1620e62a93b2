"""PyMC models of a target, compiled for nutpie and kept by structure."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import nutpie
import pymc as pm
import pytensor
from cachetools import LRUCache
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from inference.arrays import Array
from inference.methods.pymc.translation import Tensor, Translation
from inference.methods.target import Target
from inference.model.space import POINT

POINT_NAME = "point"


@dataclass(frozen=True)
class _Compiled:
    model: Any
    prepare: Callable[..., Sequence[Array]]
    """From the translation's inputs to the values of the model's shared variables."""


_compiled: LRUCache[Hashable, _Compiled] = LRUCache(64)


def _fixed_parts(density: Tensor, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The inputs, and the largest elementwise terms of the density that depend on them alone.

    PyTensor would fold a term such as log(y!) if y were a constant. For an input it would compute
    the term again at every step.
    """
    fixed, parts = set(inputs), {}
    for node in toposort([density]):
        known = [i in fixed or isinstance(i, pytensor.graph.Constant) for i in node.inputs]
        of_inputs = [i for i in node.inputs if i in fixed]
        simple = isinstance(node.op, Elemwise | pytensor.tensor.elemwise.DimShuffle)
        if all(known) and simple:
            fixed.update(node.outputs)
        else:
            parts.update(dict.fromkeys(of_inputs))
    return list(parts)


def with_data(translation: Translation, point: Tensor) -> tuple[Tensor, Callable[..., Sequence[Array]]]:
    """The density with shared variables `data_0`, ... and the function that gives their values."""
    density, inputs = translation.tensor({POINT: point})
    parts = _fixed_parts(density, inputs)
    mode = pytensor.Mode(linker="py", optimizer=None)
    prepare = pytensor.function(inputs, parts, mode=mode, on_unused_input="ignore", allow_input_downcast=True)
    values = prepare(*translation.inputs.values())
    shared = {
        part: pytensor.shared(value, name=f"data_{number}", shape=part.type.shape)
        for number, (part, value) in enumerate(zip(parts, values, strict=True))
    }
    return graph_replace(density, shared, strict=False) if shared else density, prepare


def compiled_model(target: Target, before_compiling: Callable[[], None]) -> Any:
    """A nutpie model of the target, which holds the target's own data."""
    translation = Translation(target.node, target.model.table)
    if translation.structure not in _compiled:
        before_compiling()
        with pm.Model() as model:
            density, prepare = with_data(translation, pm.Flat(POINT_NAME, shape=target.dimension))
            pm.Potential("density", density)
        _compiled[translation.structure] = _Compiled(nutpie.compile_pymc_model(model), prepare)
    found = _compiled[translation.structure]
    values = found.prepare(*translation.inputs.values())
    used = {variable.name for variable in found.model.shared_var_keys}
    return found.model.with_data(**{f"data_{n}": v for n, v in enumerate(values) if f"data_{n}" in used})
