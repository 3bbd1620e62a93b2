"""Compiles streams to machine code with LLVM, and runs it. It needs no C compiler."""

import ctypes
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from bayesd.inference.arrays import LANES, Array
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.streams import Stream
from bayesd.inference.graph.flat.tracer import Untraceable
from bayesd.inference.graph.native.elementary import LIBRARY, expanded
from bayesd.inference.graph.native.emitter import Module, library_text
from bayesd.inference.graph.native.schedule import scheduled
from bayesd.inference.numerics import lanes

# Longer code would keep LLVM for several seconds.
MOST_INSTRUCTIONS = 100_000
_KEPT_MODULES = 32
_RUN, _CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p), ctypes.CFUNCTYPE(None, ctypes.c_int64)


def _target_machine(triple: str, cpu: str, features: str) -> Any:
    """LLVM's code generator, for code that may be loaded far from what it calls.

    In Mach-O code the loader adds no stub to a direct call, which on Arm reaches only 128 MB. The
    JIT's default code model calls through a register. x86 Linux has stubs, and can do with less.
    """
    is_x86_linux = triple.startswith("x86_64") and "linux" in triple
    layout = {"reloc": "pic", "codemodel": "small"} if is_x86_linux else {}
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=2, jit=True, **layout)


class Compiler:
    """LLVM for one kind of processor, by default this one, with the functions that kernels call.

    It loads code with MCJIT, as numba does on every platform. llvmlite does not test its ORC JIT.
    """

    def __init__(self, cpu: str | None = None, triple: str | None = None) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = "" if cpu else llvm.get_host_cpu_features().flatten()
        self._target = triple or llvm.get_process_triple(), cpu or llvm.get_host_cpu_name()
        self.machine = _target_machine(*self._target, features)
        x = streams.variable("x", 1)
        bodies = {name: expanded([x, body(x)], 1) for name, body in LIBRARY.items()}
        names = [f"bayesd_{name}" for name in LIBRARY]
        self._imports = {f"bayesd_{name}": address for name, address in lanes.ADDRESSES.items()}
        self._library = self._link(library_text(bodies))
        self._imports |= {name: self._library.get_function_address(name) for name in names}
        self.compiled = lru_cache(_KEPT_MODULES)(self._link)
        """From a module's text to an engine that holds its code, and frees it with itself."""

    def _link(self, text: str) -> Any:
        module = llvm.parse_assembly(text)
        module.triple = self.machine.triple
        code = llvm.ObjectFileRef.from_data(self.machine.emit_object(module))
        # An engine owns its machine, and a new one is slow to emit. So the engine only loads.
        machine = _target_machine(*self._target, "")
        is_arm = module.triple.startswith(("arm64", "aarch64"))
        # There llvmlite's memory manager keeps code and constants within reach of each other.
        engine = llvm.create_mcjit_compiler(module, machine, use_lmm=is_arm)
        for function in module.functions:
            if function.name in self._imports:
                engine.add_global_mapping(function, self._imports[function.name])
        engine.remove_module(module)
        engine.add_object_file(code)
        engine.finalize_object()
        return engine


@cache
def compiler(cpu: str | None = None) -> Compiler:
    """Returns this process's compiler for a processor, under LLVM's name; by default, its own."""
    return Compiler(cpu)


class Kernel:
    """Machine code that computes output streams from input streams, for `LANES` draws at once.

    Making one raises `Untraceable` if the code would be too long.
    """

    def __init__(
        self, outputs: Sequence[Stream], inputs: Sequence[Stream], cpu: str | None = None
    ) -> None:
        # An output must lie in memory, where a constant does not.
        outputs = [
            streams.scatter(each.length, [(each, range(each.length))]) if each.is_constant else each
            for each in outputs
        ]
        ends = expanded([*inputs, *outputs])
        self.inputs, self.outputs = ends[: len(inputs)], ends[len(inputs) :]
        self.schedule = scheduled(self.outputs, self.inputs)
        self.module = Module(self.schedule)
        if len(self.module.lines) > MOST_INSTRUCTIONS:
            raise Untraceable("so many distinct terms")
        self.cost = self.module.cost
        """Roughly the nanoseconds of one run."""
        self._engine = compiler(cpu).compiled(self.module.text)
        self.address: int = self._engine.get_function_address("run")
        """Of the function, which takes a workspace's `table`."""


class Workspace:
    """The memory in which one thread runs a kernel. Its arrays have the shape (length, LANES)."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._memory = lanes.aligned(kernel.schedule.size)
        self.inputs = [self._view(stream) for stream in kernel.inputs]
        self.outputs = [self._view(stream) for stream in kernel.outputs]
        calls = [
            (call.data.compute, self._view(call), [self._view(each) for each in call.operands])
            for call in kernel.module.calls
        ]

        def call_numpy(number: int) -> None:
            compute, result, operands = calls[number]
            result[:] = np.nan  # If it raises, that cannot pass through the machine code.
            with np.errstate(all="ignore"):
                result[:] = compute(*operands)

        self._callback, self._run = _CALLBACK(call_numpy), _RUN(kernel.address)
        callback = ctypes.cast(self._callback, ctypes.c_void_p).value
        addresses = [self._memory.ctypes.data, callback]
        self.table = np.array(
            [*addresses, *(a.ctypes.data for a in kernel.module.arrays)], np.int64
        )
        self._argument = self.table.ctypes.data

    def _view(self, stream: Stream) -> Array:
        if stream.is_constant:
            return np.asarray(stream.data[:, None])
        first = self.kernel.schedule.rows[stream]
        return self._memory[first : first + stream.length]

    def run(self) -> None:
        """Computes `outputs` from `inputs`, without holding the interpreter's lock."""
        self._run(self._argument)

    def __call__(self, points: Array) -> list[Array]:
        """Returns the outputs for any number of values of the first input, as (draws, length).

        Further columns of `points` fill the next inputs. The others keep their values.
        """
        count, runs = len(points), -(-len(points) // LANES)
        padded = points[np.arange(runs * LANES).clip(max=count - 1)] if count % LANES else points
        given = np.ascontiguousarray(padded.reshape(runs, LANES, -1).swapaxes(1, 2))
        rows, (places, ends) = self.kernel.schedule.rows, self._places
        found = np.empty((runs * LANES, len(places)))
        first = self._memory[rows[self.kernel.inputs[0]] :][: points.shape[1]]
        lanes.run_each(
            self.kernel.address, self._argument, given, first, self._memory, places, found
        )
        return [found[:count, start:stop] for start, stop in pairwise(ends)]

    @cached_property
    def _places(self) -> tuple[Array, list[int]]:
        """The rows of memory that hold the outputs, and where among those each begins and ends."""
        rows, outputs = self.kernel.schedule.rows, self.kernel.outputs
        places = np.concatenate([rows[own] + np.arange(own.length) for own in outputs])
        return places, [0, *accumulate(own.length for own in outputs)]
