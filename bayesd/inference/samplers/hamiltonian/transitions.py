"""Hamiltonian transitions that refine their own step size, for one chain in each lane.

A trajectory has a random length. If its energy ranges too widely, it is
run again at half the step, and so on. One that was refined is accepted only if every coarser run
back from its end fails too, which keeps the chain reversible (the check of WALNUTS, here for a
whole trajectory). So a chain can enter the neck of a funnel, at a cost only while it is there. A
transition has diverged if even the finest step fails. No step is fine enough for an edge, where
the density jumps, so a trajectory that meets one is simply rejected.

Each turn takes one leapfrog step in every lane, whatever that lane is doing, so none waits.
"""

from typing import Any

import numba
import numpy as np

from bayesd.inference.arrays import LANES, Array
from bayesd.inference.numerics import lanes
from bayesd.inference.numerics.jit import (
    FLOATS,
    FLOATS_OUT,
    GENERATOR,
    INTEGER,
    MATRIX_OUT,
    compiled,
    inlined,
)
from bayesd.inference.numerics.lanes import load, splat, store

# The parts of `moving`, each with a row for every coordinate and a lane for every chain.
MOMENTUM, FORCE, _INNER, _OUTER, _PATH, MOVING_PARTS = range(6)
# The parts of each chain's `saved`: where it stands, and where a refined trajectory has ended.
POSITION, _FORCE, _MOMENTUM, _END, SAVED_PARTS = 0, 1, 2, 3, 6
# The numbers in each chain's `state`.
(
    TRANSITIONS,
    STEPS,
    _LEFT,
    _LENGTH,
    _STEP_SIZE,
    _LEVEL,
    _IS_BACKWARD,
    _LOWEST,
    _HIGHEST,
    _LATEST,
    _CHANGE,
    _LOG_DENSITY,
    _ENERGY,
    _END_LOG_DENSITY,
    _END_ENERGY,
    _ACCEPTANCE,
    STATE_PARTS,
) = range(17)
# The numbers in `tuning`, which the chains share.
(
    LOG_STEP_SIZE,
    DURATION,
    MOST_STEPS,
    ENERGY_RANGE,
    FINEST_LEVEL,
    HAS_EDGES,
    TARGET_ACCEPT,
    UPDATES,
    LOG_STEP_SUM,
    TUNING_PARTS,
) = range(10)
STATISTICS = ("lp", "energy", "n_steps", "acceptance_rate", "refined", "diverging")
"""What is recorded with each draw. All but the first two are sums over its transitions."""

# At an edge, a step changes the energy this many times as much as the calm step before it.
_ABRUPT, _CALM = 10, 0.2

_CUBE = numba.types.float64[:, :, ::1]
_SYSTEM = (INTEGER, INTEGER, MATRIX_OUT, MATRIX_OUT, MATRIX_OUT, FLOATS, MATRIX_OUT, FLOATS, _CUBE)
"""The kernel, its table, its point, value and gradient; the metric; and `moving`."""


@inlined
def _stretched(rows: Any, axes: Any, stretches: Any, moving: Any) -> None:
    """Sets the outer part of `moving` to what the metric's axes add to these rows."""
    inner = moving[_INNER]
    lanes.multiply(inner, axes, rows, True)
    for k in range(len(stretches)):
        store(inner, k, load(inner, k) * splat(stretches[k]))
    lanes.multiply(moving[_OUTER], axes, inner, False)


@compiled(*_SYSTEM, FLOATS, FLOATS_OUT)
def leapfrog(
    kernel: int,
    table: int,
    point: Array,
    value: Array,
    gradient: Array,
    scales: Array,
    axes: Array,
    stretches: Array,
    moving: Array,
    sizes: Array,
    energies: Array,
) -> None:
    """Takes a step of each lane's own size, and sets each lane's energy."""
    momentum, force, outer = moving[MOMENTUM], moving[FORCE], moving[_OUTER]
    whole = load(sizes, 0)
    half, kinetic = whole * splat(0.5), splat(0.0)
    if len(stretches):
        for i in range(len(scales)):
            store(momentum, i, load(momentum, i) + half * load(force, i))
        _stretched(momentum, axes, stretches, moving)
        for i in range(len(scales)):
            velocity = (load(momentum, i) + load(outer, i)) * splat(scales[i])
            store(point, i, load(point, i) + whole * velocity)
    else:
        for i in range(len(scales)):
            kicked = load(momentum, i) + half * load(force, i)
            store(momentum, i, kicked)
            store(point, i, load(point, i) + whole * splat(scales[i]) * kicked)
    lanes.call(kernel, table)
    if len(stretches):
        for i in range(len(scales)):
            store(force, i, load(gradient, i) * splat(scales[i]))
        _stretched(force, axes, stretches, moving)
    for i in range(len(scales)):
        pull = load(gradient, i) * splat(scales[i])
        if len(stretches):
            pull = pull + load(outer, i)
        kicked = load(momentum, i) + half * pull
        store(force, i, pull)
        store(momentum, i, kicked)
        kinetic = kinetic + kicked * kicked
    store(energies, 0, kinetic * splat(0.5) - load(value, 0))


@inlined
def _save(saved: Any, first: int, lane: int, point: Any, moving: Any) -> None:
    for i in range(len(point)):
        saved[lane, first + POSITION, i] = point[i, lane]
        saved[lane, first + _FORCE, i] = moving[FORCE, i, lane]
        saved[lane, first + _MOMENTUM, i] = -moving[MOMENTUM, i, lane]


@inlined
def _launch(saved: Any, lane: int, point: Any, moving: Any, own: Any, sizes: Any) -> None:
    """Starts a run at the chain's level: forward from where it stands, or back from the end."""
    first, fineness = _END if own[_IS_BACKWARD] else 0, 2 ** int(own[_LEVEL])
    for i in range(len(point)):
        point[i, lane] = saved[lane, first + POSITION, i]
        moving[FORCE, i, lane] = saved[lane, first + _FORCE, i]
        moving[MOMENTUM, i, lane] = saved[lane, first + _MOMENTUM, i]
    own[_LOWEST] = own[_HIGHEST] = own[_END_ENERGY] if own[_IS_BACKWARD] else own[_ENERGY]
    own[_LATEST], own[_CHANGE] = own[_LOWEST], 0
    own[_LEFT], sizes[lane] = own[_LENGTH] * fineness, own[_STEP_SIZE] / fineness


@inlined
def _refresh(saved: Any, lane: int, own: Any, tuning: Any, rng: Any) -> None:
    """Draws a chain's momentum, and the step size and length of its next trajectory."""
    kinetic = 0.0
    for i in range(saved.shape[2]):
        noise = saved[lane, _MOMENTUM, i] = rng.standard_normal()
        kinetic += noise * noise
    own[_ENERGY] = kinetic / 2 - own[_LOG_DENSITY]
    size = own[_STEP_SIZE] = np.exp(tuning[LOG_STEP_SIZE]) * (0.8 + 0.4 * rng.random())
    length = np.floor(tuning[DURATION] * (0.5 + rng.random()) / size + rng.random())
    own[_LENGTH] = min(max(length, 1), tuning[MOST_STEPS])
    own[_LEVEL] = own[_IS_BACKWARD] = own[_ACCEPTANCE] = 0


@inlined
def _adapt(tuning: Any, acceptance: float) -> None:
    """A Robbins-Monro step of the shared step size, with a sum that weighs later ones more."""
    tuning[UPDATES] += 1
    tuning[LOG_STEP_SIZE] += (acceptance - tuning[TARGET_ACCEPT]) / np.sqrt(tuning[UPDATES] + 1)
    tuning[LOG_STEP_SUM] += tuning[UPDATES] * tuning[LOG_STEP_SIZE]


@compiled(
    *_SYSTEM, _CUBE, MATRIX_OUT, FLOATS_OUT, FLOATS_OUT, _CUBE, _CUBE, INTEGER, INTEGER, GENERATOR
)
def advance(
    kernel: int,
    table: int,
    point: Array,
    value: Array,
    gradient: Array,
    scales: Array,
    axes: Array,
    stretches: Array,
    moving: Array,
    saved: Array,
    state: Array,
    sizes: Array,
    tuning: Array,
    draws: Array,
    statistics: Array,
    thinning: int,
    turns: int,
    rng: np.random.Generator,
) -> bool:
    """Takes up to that many turns, and returns whether every chain has filled its `draws`.

    `draws` has the shape (LANES, count, dimension), and `statistics` (LANES, count, statistics).
    With a state of zeros, the chains start from the kernel's point. A `TARGET_ACCEPT` other than
    zero adapts the step size.
    """
    energies, wanted = np.empty(LANES), draws.shape[1] * thinning
    system = (kernel, table, point, value, gradient, scales, axes, stretches, moving)
    if not state.any():
        sizes[:], moving[:] = 0, 0
        leapfrog(*system, sizes, energies)
        for lane in range(LANES):
            state[lane, _LOG_DENSITY] = value[0, lane]
            _save(saved, 0, lane, point, moving)
            _refresh(saved, lane, state[lane], tuning, rng)
            _launch(saved, lane, point, moving, state[lane], sizes)
    for _ in range(turns):
        leapfrog(*system, sizes, energies)
        unfinished = 0
        for lane in range(LANES):
            if state[lane, TRANSITIONS] == wanted:
                continue
            unfinished += 1
            energy = energies[lane]
            state[lane, STEPS] += 1
            state[lane, _LEFT] -= 1
            before, change = state[lane, _CHANGE], abs(energy - state[lane, _LATEST])
            state[lane, _LATEST], state[lane, _CHANGE] = energy, change
            lowest = state[lane, _LOWEST] = min(state[lane, _LOWEST], energy)
            highest = state[lane, _HIGHEST] = max(state[lane, _HIGHEST], energy)
            has_failed = not (np.isfinite(energy) and highest - lowest <= tuning[ENERGY_RANGE])
            if state[lane, _LEFT] and not has_failed:
                continue
            own, is_over, has_diverged = state[lane], True, False
            is_abrupt = before < _CALM and not change < _ABRUPT * before
            is_at_edge = has_failed and is_abrupt and own[_LEVEL] * tuning[HAS_EDGES] > 0
            if is_at_edge:
                pass  # Backward too: from its end, this trajectory would not have been refined.
            elif own[_IS_BACKWARD]:
                if has_failed and own[_LEVEL]:
                    own[_LEVEL] -= 1
                    is_over = False
                elif has_failed:
                    saved[lane, :_MOMENTUM] = saved[lane, _END : _END + _MOMENTUM]
                    own[_LOG_DENSITY], own[_ENERGY] = own[_END_LOG_DENSITY], own[_END_ENERGY]
            elif has_failed:
                is_over = has_diverged = own[_LEVEL] == tuning[FINEST_LEVEL]
                own[_LEVEL] += 1
            else:
                chance = np.exp(min(0, own[_ENERGY] - energy))
                is_accepted = rng.random() < chance
                if not own[_LEVEL]:
                    own[_ACCEPTANCE] = chance
                    if is_accepted:
                        _save(saved, 0, lane, point, moving)
                        own[_LOG_DENSITY], own[_ENERGY] = value[0, lane], energy
                elif is_accepted:
                    _save(saved, _END, lane, point, moving)
                    own[_END_LOG_DENSITY], own[_END_ENERGY] = value[0, lane], energy
                    own[_LEVEL] -= 1
                    own[_IS_BACKWARD], is_over = 1, False
            if is_over:
                draw = int(own[TRANSITIONS]) // thinning
                recorded = statistics[lane, draw]
                recorded[0], recorded[1] = own[_LOG_DENSITY], own[_ENERGY]
                recorded[2] += own[STEPS]
                recorded[3] += own[_ACCEPTANCE]
                recorded[4] += own[_LEVEL] + own[_IS_BACKWARD] > 0
                recorded[5] += has_diverged
                own[STEPS] = 0
                own[TRANSITIONS] += 1
                if own[TRANSITIONS] % thinning == 0:
                    for i in range(len(scales)):
                        draws[lane, draw, i] = saved[lane, POSITION, i]
                if tuning[TARGET_ACCEPT] and not is_at_edge:
                    _adapt(tuning, own[_ACCEPTANCE])
                _refresh(saved, lane, own, tuning, rng)
            _launch(saved, lane, point, moving, own, sizes)
            if own[TRANSITIONS] == wanted:
                sizes[lane] = 0
        if not unfinished:
            return True
    return False


@compiled(*_SYSTEM, numba.types.float64, INTEGER, GENERATOR)
def u_turns(
    kernel: int,
    table: int,
    point: Array,
    value: Array,
    gradient: Array,
    scales: Array,
    axes: Array,
    stretches: Array,
    moving: Array,
    size: float,
    most_steps: int,
    rng: np.random.Generator,
) -> Array:
    """Returns after how many steps a fresh trajectory from each lane's point turns back.

    It stops once most have, and the others count as that long. One that blows up gives NaN.
    """
    system = (kernel, table, point, value, gradient, scales, axes, stretches, moving)
    sizes, first = np.zeros(LANES), np.zeros(LANES)
    energies, products = np.zeros(LANES), np.zeros(LANES)
    momentum, path = moving[MOMENTUM], moving[_PATH]
    moving[:] = 0
    for i in range(len(scales)):
        for lane in range(LANES):
            momentum[i, lane] = rng.standard_normal()
    leapfrog(*system, sizes, first)
    path[:], sizes[:] = momentum / 2, size
    turned, step = np.zeros(LANES), 0
    while step < most_steps and 4 * np.count_nonzero(turned) < 3 * LANES:
        leapfrog(*system, sizes, energies)
        step, product = step + 1, splat(0.0)
        for i in range(len(scales)):
            latest = load(momentum, i)
            product = product + (load(path, i) + splat(0.5) * latest) * latest
            store(path, i, load(path, i) + latest)
        store(products, 0, product)
        for lane in range(LANES):
            if not turned[lane] and not energies[lane] - first[lane] < 1000:
                turned[lane] = np.nan
            elif not turned[lane] and products[lane] < 0:
                turned[lane] = step - 0.5
    return np.where(turned == 0, step, turned)
