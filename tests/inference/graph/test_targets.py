"""Kernels for Arm processors are emitted, loaded and relocated here, though they cannot be run."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest

from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.native.kernel import Compiler, Kernel
from bayesd.inference.numerics import lanes
from tests.inference.graph.test_elementary import UNARY

BRANCH_AND_LINK, RETURN = 0b100101, 0xD65F03C0


@pytest.mark.parametrize(
    ("triple", "cpu"),
    [("arm64-apple-darwin23.0.0", "apple-m1"), ("aarch64-unknown-linux-gnu", "neoverse-n1")],
)
def test_a_kernel_loads_on_arm_however_far_away_its_routines_are(triple, cpu, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    monkeypatch.setattr(lanes, "ADDRESSES", dict.fromkeys(lanes.ADDRESSES, 0x1000))
    x = streams.variable("x", 3)
    # The system's own sines are left out, as macOS has other names for them than this machine.
    ends = [streams.apply(name, x) for name in UNARY if name not in ("sin", "cos", "tan")]
    text = Kernel([*ends, streams.product(np.eye(3) + 1, x)], [x]).module.text
    assert "call void @bayesd_product" in text and "call <8 x double> @bayesd_exp" in text

    engine = (compiler := Compiler(cpu, triple)).compiled(text)
    assert engine is compiler.compiled(text)
    words, start = [], engine.get_function_address("run")
    while RETURN not in words[-1:]:
        words.append(ctypes.c_uint32.from_address(start + 4 * len(words)).value)
    assert len(words) > 100
    if "apple" in triple:
        assert BRANCH_AND_LINK not in {word >> 26 for word in words}
