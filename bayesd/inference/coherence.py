"""What can be told of damage from the content alone, for fits and tasks that have no checksum."""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.fit import Fit
from bayesd.inference.statistics.mixing import mixing
from bayesd.inference.tables.table import Table

# Random bytes, read as numbers, are past this and below its inverse a sixth of the time each.
_ABSURD = 1e200


def is_coherent(fit: Fit) -> bool:
    """Whether a fit's draws give its stored convergence statistics, and its table is plausible."""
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
