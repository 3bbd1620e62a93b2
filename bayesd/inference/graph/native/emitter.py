"""Writes a schedule as LLVM IR, in which every value is a vector with one draw in each lane.

The text holds only this module's own words and numbers, so nothing of a request is ever compiled.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.graph.flat.loops import Loop
from bayesd.inference.graph.flat.streams import TESTS, Places, Stream, in_order
from bayesd.inference.graph.flat.tracer import Untraceable
from bayesd.inference.graph.native.elementary import LIBRARY, expanded
from bayesd.inference.graph.native.schedule import Block, Schedule

WORK, CALLBACK, FIRST_ARRAY = 0, 1, 2
"""Places in the table of addresses that is the compiled function's one argument."""

_V, _BITS, _MASK = (f"<{LANES} x {kind}>" for kind in ("double", "i64", "i1"))
_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_COMPARISONS = {"<": "olt", "<=": "ole", "==": "oeq", "!=": "une"}
_INTRINSICS = {"abs": "fabs", **{n: n for n in ("sqrt", "floor", "sin", "cos")}}
_ROOT_HALF, _ONE, _TWO_TO_52 = 0x3FE6A09E667F3BCD, 0x3FF << 52, 0x433 << 52
_DECLARATIONS = [
    *(f"declare {_V} @llvm.{n}.v{LANES}f64({_V})" for n in _INTRINSICS.values()),
    "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)",
]
_IMPORTS = [
    *(f"declare {_V} @bayesd_{name}({_V}) memory(none) nounwind" for name in LIBRARY),
    "declare void @bayesd_product(ptr, ptr, ptr, i64, i64, i64, i64)",
    "declare void @bayesd_cumulative(ptr, ptr, i64, i64, i64)",
]


def _number(value: float) -> str:
    return f"splat (double 0x{struct.pack('>d', value).hex()})"


class _Arithmetic:
    """Elementwise instructions."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.values: dict[Stream, str] = {}
        self.masks: dict[Stream, str] = {}

    def new(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def value(self, stream: Stream) -> str:
        return self.values.get(stream) or _number(stream.data[0])

    def mask(self, stream: Stream) -> str:
        if stream in self.masks:
            return self.masks[stream]
        return self.new(f"fcmp une {_V} {self.value(stream)}, zeroinitializer")

    def select(self, mask: str, then: str, otherwise: str) -> str:
        return self.new(f"select {_MASK} {mask}, {_V} {then}, {_V} {otherwise}")

    def compute(self, stream: Stream) -> str:
        operation, new = stream.operation, self.new
        if operation in TESTS:
            mask = self.masks[stream] = self._test(operation, stream.operands)
            return self.select(mask, _number(1), "zeroinitializer")
        if operation == "where":
            return self.select(self.mask(stream.operands[0]), *map(self.value, stream.operands[1:]))
        given = [self.value(operand) for operand in stream.operands]
        a, b = given[0], given[-1]
        if operation in _ARITHMETIC:
            return new(f"{_ARITHMETIC[operation]} contract {_V} {a}, {b}")
        match operation:
            case "negative":
                return new(f"fneg {_V} {a}")
            case "minimum" | "maximum":
                order = "olt" if operation == "minimum" else "ogt"
                chosen = self.select(new(f"fcmp {order} {_V} {b}, {a}"), b, a)
                second = stream.operands[1]
                if second.is_constant and not np.isnan(second.data).any():
                    return chosen
                return self.select(new(f"fcmp uno {_V} {b}, {b}"), b, chosen)
            case "chain":
                product = new(f"fmul {_V} {a}, {b}")
                return self.select(self.mask(stream.operands[0]), product, "zeroinitializer")
            case "as_exponent" | "exponent" | "mantissa":
                return self._by_bits(operation, new(f"bitcast {_V} {a} to {_BITS}"))
        intrinsic = _INTRINSICS.get(operation)
        name = f"llvm.{intrinsic}.v{LANES}f64" if intrinsic else f"bayesd_{operation}"
        return new(f"call {_V} @{name}({', '.join(f'{_V} {each}' for each in given)})")

    def _test(self, operation: str, operands: Sequence[Stream]) -> str:
        if operation in _COMPARISONS:
            a, b = map(self.value, operands)
            return self.new(f"fcmp {_COMPARISONS[operation]} {_V} {a}, {b}")
        masks = [self.mask(operand) for operand in operands]
        if operation == "not":
            return self.new(f"xor {_MASK} {masks[0]}, splat (i1 true)")
        return self.new(f"{operation} {_MASK} {masks[0]}, {masks[1]}")

    def _by_bits(self, operation: str, bits: str) -> str:
        """A number is its mantissa, between the roots of 1/2 and 2, times 2 to its exponent."""
        steps = {
            "as_exponent": [("shl", 52)],
            "exponent": [("add", _ONE - _ROOT_HALF), ("lshr", 52), ("or", _TWO_TO_52)],
            "mantissa": [("add", _ONE - _ROOT_HALF), ("and", 2**52 - 1), ("add", _ROOT_HALF)],
        }
        for instruction, number in steps[operation]:
            bits = self.new(f"{instruction} {_BITS} {bits}, splat (i64 {number})")
        value = self.new(f"bitcast {_BITS} {bits} to {_V}")
        is_biased = operation == "exponent"
        return self.new(f"fsub {_V} {value}, {_number(2**52 + 1023)}") if is_biased else value


def library_text(functions: Mapping[str, Sequence[Stream]]) -> str:
    """Returns a module that defines each named function, from its input and its result."""
    lines = [*_DECLARATIONS]
    for name, (argument, result) in functions.items():
        body = _Arithmetic()
        body.values[argument] = "%x"
        for stream in in_order([result]):
            if stream.operands:
                body.values[stream] = body.compute(stream)
        lines += [f"define {_V} @bayesd_{name}({_V} %x) nounwind {{", *body.lines]
        lines += [f"ret {_V} {body.values[result]}", "}"]
    return "\n".join(lines)


class Module(_Arithmetic):
    """The function `run`, which takes a table of addresses and follows a schedule."""

    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        self._rows = schedule.rows
        self.arrays: list[Array] = []
        """The data that the table must point to, from `FIRST_ARRAY` on."""
        self.calls: list[Stream] = []
        """The streams that the callback must compute, by the number that it is given."""
        self.cost = 0.0
        """Roughly the nanoseconds of one run."""
        self._label, self._place = "entry", "0"
        self._work = self._address(WORK)
        size = len(schedule.zeroed) * LANES * 8
        self.lines.append(
            f"call void @llvm.memset.p0.i64(ptr {self._work}, i8 0, i64 {size}, i1 0)"
        )
        for block in schedule.blocks:
            before = len(self.lines)
            self._loop(block) if block.length > 1 else self._body(block)
            self._charge(block.length, before, block.streams)

    def _charge(self, times: int, first_line: int, computed: Sequence[Stream]) -> None:
        calls = sum(stream.operation in LIBRARY for stream in computed)
        each = costs.COMPILED_INSTRUCTION * (len(self.lines) - first_line)
        self.cost += times * (each + costs.COMPILED_FUNCTION * calls)

    @property
    def text(self) -> str:
        """The whole module."""
        head = "define void @run(ptr %table) nounwind {", "entry:"
        return "\n".join([*_DECLARATIONS, *_IMPORTS, *head, *self.lines, "ret void", "}"])

    def _address(self, slot: int) -> str:
        return self.new(f"load ptr, ptr {self.new(f'getelementptr ptr, ptr %table, i64 {slot}')}")

    def _array(self, array: Array) -> str:
        self.arrays.append(array)
        return self._address(FIRST_ARRAY + len(self.arrays) - 1)

    def _cell(self, array: Array, kind: str) -> str:
        """This place's entry of an array of the data."""
        cell = self.new(f"getelementptr {kind}, ptr {self._array(array)}, i64 {self._place}")
        return self.new(f"load {kind}, ptr {cell}")

    def _row(self, stream: Stream, places: Places | None = None) -> str:
        """The address of a stream's entry at this place, or at this place's entry of `places`."""
        places = range(stream.length) if places is None else places
        if not isinstance(places, range):
            narrow = self._cell(places.astype(np.uint32), "i32")
            first, row = 0, self.new(f"zext i32 {narrow} to i64")
        elif len(places) == 1 or self._place == "0":
            first, row = places.start, "0"
        else:
            first, row = places.start, self.new(f"mul i64 {self._place}, {places.step}")
        start = self.new(f"getelementptr {_V}, ptr {self._work}, i64 {self._rows[stream] + first}")
        return start if row == "0" else self.new(f"getelementptr {_V}, ptr {start}, i64 {row}")

    def _load(self, address: str) -> str:
        return self.new(f"load {_V}, ptr {address}, align 64")

    def _store(self, value: str, address: str) -> None:
        self.lines.append(f"store {_V} {value}, ptr {address}, align 64")

    def value(self, stream: Stream) -> str:
        """Returns a stream's value at this place, reading it from memory if need be."""
        if stream in self.values or (stream.is_constant and stream.length == 1):
            return super().value(stream)
        if stream.is_constant:
            cell = self._cell(np.ascontiguousarray(stream.data), "double")
            first = self.new(f"insertelement {_V} poison, double {cell}, i32 0")
            value = self.new(
                f"shufflevector {_V} {first}, {_V} poison, <{LANES} x i32> zeroinitializer"
            )
        else:
            value = self._load(self._row(stream))
        self.values[stream] = value
        return value

    def _body(self, block: Block) -> None:
        for stream in block.streams:
            match stream.operation:
                case "product" | "cumulative" | "call":
                    self._routine(stream)
                    continue
                case "scan":
                    self._scan(stream)
                    continue
                case "input" | "scatter":
                    continue
                case "take":
                    self.values[stream] = self._load(self._row(stream.operands[0], stream.data))
                case operation if operation != "sum":
                    self.values[stream] = self.compute(stream)
            if stream in self._rows:
                self._store(self.values[stream], self._row(stream))
        for into, k in block.parts:
            value, address = self.value(into.operands[k]), self._row(into, into.data[k])
            self._store(self.new(f"fadd contract {_V} {self._load(address)}, {value}"), address)

    @contextmanager
    def _repeated(self, count: int, sums: Sequence[Stream] = ()) -> Iterator[None]:
        """What is written inside runs for each of so many places. Only the `sums` outlast it."""
        outer = dict(self.values), dict(self.masks)
        label, place = f"loop{len(self.lines)}", f"%place{len(self.lines)}"
        self.lines += [f"br label %{label}", f"{label}:"]
        carried = [place, *(f"{place}.sum{k}" for k in range(len(sums)))]
        for name in carried:
            kind = "i64" if name == place else _V
            incoming = f"[zeroinitializer, %{self._label}], [{name}.next, %{label}]"
            self.lines.append(f"{name} = phi {kind} {incoming}")
        self._place = place
        yield
        for name, stream in zip(carried[1:], sums, strict=True):
            term = self.value(stream.operands[0])
            self.lines.append(f"{name}.next = fadd contract {_V} {name}, {term}")
            outer[0][stream] = f"{name}.next"
        self.lines.append(f"{place}.next = add nuw nsw i64 {place}, 1")
        more = self.new(f"icmp ult i64 {place}.next, {count}")
        self._label, self._place = f"{label}.after", "0"
        self.lines += [f"br i1 {more}, label %{label}, label %{self._label}", f"{self._label}:"]
        self.values, self.masks = outer

    def _loop(self, block: Block) -> None:
        with self._repeated(block.length, block.sums):
            self._body(block)

    def _scan(self, stream: Stream) -> None:
        """Earlier values are read back from memory. The zeros at its ends are never written."""
        loop: Loop = stream.data
        variables = [*loop.given, *(each.variable for each in loop.earlier)]
        ends, before = expanded([*variables, *loop.values]), len(self.lines)
        body = [each for each in in_order(ends) if each.operands]
        if any(each.operation == "call" for each in body):
            raise Untraceable("so rare a function in a recurrence")
        with self._repeated(loop.steps):
            if loop.backward:
                self._place = self.new(f"sub i64 {loop.steps - 1}, {self._place}")
            earlier = (self._row(stream, loop.places(e.value, e.back)) for e in loop.earlier)
            read = [*map(self.value, stream.operands), *map(self._load, earlier)]
            self.values.update(zip(ends, read, strict=False))
            for each in body:
                self.values[each] = self.compute(each)
            for k, value in enumerate(ends[len(variables) :]):
                self._store(self.value(value), self._row(stream, loop.places(k)))
        self._charge(loop.steps, before, body)

    def _routine(self, stream: Stream) -> None:
        if stream.operation == "call":
            self.lines.append(f"call void {self._address(CALLBACK)}(i64 {len(self.calls)})")
            self.calls.append(stream)
            self.cost += costs.NUMPY_CALL + costs.NUMPY_ENTRY * stream.length
            return
        addresses = [self._row(stream), self._row(stream.operands[0])]
        if stream.operation == "product":
            addresses.append(self._array(stream.data))
            self.cost += costs.COMPILED_PRODUCT * stream.data.size
            numbers = [*stream.data.shape, *(stride // 8 for stride in stream.data.strides)]
        else:
            numbers = [stream.length, *map(int, stream.data)]
        given = [*(f"ptr {each}" for each in addresses), *(f"i64 {each}" for each in numbers)]
        self.lines.append(f"call void @bayesd_{stream.operation}({', '.join(given)})")
