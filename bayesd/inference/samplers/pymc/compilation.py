"""PyMC models of a target, compiled for nutpie and kept by structure."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from bayesd.inference.arrays import Array
from bayesd.inference.model.coordinates import POINT
from bayesd.inference.model.target import Target
from bayesd.inference.samplers.pymc.translation import Tensor, Translation

POINT_NAME = "point"

type Prepare = Callable[[Translation], dict[str, Array]]


@dataclass(frozen=True)
class _Compiled:
    model: Any
    prepare: Prepare


_compiled: LRUCache[Hashable, _Compiled] = LRUCache(64)


def _fixed_parts(density: Tensor, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The inputs, and the largest elementwise terms of the density that depend on them alone.

    PyTensor would fold a term such as log(y!) if y were a constant. For an input it would compute
    the term again at every step.
    """
    fixed, literal, parts = set(inputs), set(), {}
    for node in toposort([density]):
        unknown = [i for i in node.inputs if i not in literal and not isinstance(i, Constant)]
        moves_rows = isinstance(node.op, DimShuffle) and None in node.inputs[0].type.shape
        if not unknown:
            literal.update(node.outputs)
        elif (
            fixed.issuperset(unknown)
            and isinstance(node.op, Elemwise | DimShuffle)
            and not moves_rows
        ):
            fixed.update(node.outputs)
        else:
            parts.update(dict.fromkeys(i for i in unknown if i in fixed))
    return list(parts)


def with_data(translation: Translation, point: Tensor) -> tuple[Tensor, Prepare]:
    """Returns the density over shared variables, and a function that gives their values by name.

    That function takes any translation of the same structure.
    """
    density, inputs = translation.tensor({POINT: point})
    parts = _fixed_parts(density, inputs)
    mode = pytensor.Mode(linker="py", optimizer=None)
    compute = pytensor.function(
        inputs, parts, mode=mode, on_unused_input="ignore", allow_input_downcast=True
    )
    # nutpie takes most of a second to compile each shared variable, so all of fixed size share one.
    packed = [None not in part.type.shape for part in parts]

    def prepare(translation: Translation) -> dict[str, Array]:
        values = compute(*translation.inputs.values())
        constants = [np.ravel(value) for value in compress(values, packed)]
        by_row = {f"rows_{n}": value for n, value in enumerate(values) if not packed[n]}
        return {"constants": np.concatenate([[0.0], *constants]), **by_row}

    values = prepare(translation)
    constants = pytensor.shared(
        values["constants"], name="constants", shape=values["constants"].shape
    )
    shared, start = {}, 1
    for number, part in enumerate(parts):
        name, shape = f"rows_{number}", part.type.shape
        if packed[number]:
            size = math.prod(shape)
            cells = (
                constants[start : start + size].reshape(shape)
                if size > 1
                else pt.expand_dims(constants[start], tuple(range(len(shape))))
            )
            shared[part], start = cells.astype(part.dtype), start + size
        else:
            shared[part] = pytensor.shared(values[name], name=name, shape=shape)
    return graph_replace(density, shared, strict=False) if shared else density, prepare


def compiled_model(target: Target, before_compiling: Callable[[], None]) -> Any:
    """Returns a nutpie model of a target, which holds the target's own data.

    It compiles only if no model of the same structure is kept, and then calls `before_compiling`.
    """
    translation = Translation(target.node, target.model.table)
    if translation.structure not in _compiled:
        before_compiling()
        with pm.Model() as model:
            density, prepare = with_data(translation, pm.Flat(POINT_NAME, shape=target.dimension))
            pm.Potential("density", density)
        _compiled[translation.structure] = _Compiled(nutpie.compile_pymc_model(model), prepare)
    found = _compiled[translation.structure]
    used = {variable.name for variable in found.model.shared_var_keys}
    return found.model.with_data(
        **{n: v for n, v in found.prepare(translation).items() if n in used}
    )
