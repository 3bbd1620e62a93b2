"""The one sequential step of independence Metropolis."""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.numerics.jit import FLOAT, FLOATS, compiled


@compiled(FLOATS, FLOATS, FLOAT)
def accept(log_weights: Array, log_uniforms: Array, current: float) -> Array:
    """Returns, for each proposal in turn, the index of the one that the chain then stands at.

    The index is -1 until the chain first moves. `current` is the log weight where it starts.
    """
    states = np.empty(len(log_weights), dtype=np.int64)
    state = -1
    for step in range(len(log_weights)):
        if log_uniforms[step] + current < log_weights[step]:
            state, current = step, log_weights[step]
        states[step] = state
    return states
