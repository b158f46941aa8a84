"""Stand-ins for dot-product instructions, bit for bit as Intel's and Arm's manuals define them."""

from aclops.codegen import dots
from aclops.codegen.dsl import FLOAT32, INT32, copysign, fma, where
from aclops.kernels.gemm.microkernels import TABLE


def _flushed(x):
    return where(abs(x) < 2.0**-126, copysign(0.0, x), x)


def vdpbf16ps(total, a, b):
    for part in (lambda word: word & -65536, lambda word: word << 16):
        x, y = (_flushed(part(word.bits(INT32)).bits(FLOAT32)) for word in (a, b))
        total = _flushed(fma(x, y, _flushed(total)))
    return total


def vpdpbusd(total, a, b):
    for shift in (0, 8, 16, 24):
        total += (a >> shift & 255) * (b << 24 - shift >> 24)
    return total


def sdot(total, a, b):
    for shift in (0, 8, 16, 24):
        total += (a << shift >> 24) * (b << shift >> 24)
    return total


STAND_INS = {dots.vdpbf16ps: vdpbf16ps, dots.vpdpbusd: vpdpbusd, dots.sdot: sdot}
STAND_INS[dots.pmaddwd] = dots.dot_int16


def emulate_dot_products():
    """Every row of the table fits from now on, so the first ones are taken: those of Zen 4."""
    TABLE[:] = [
        (dtype, "", kernel._replace(add=STAND_INS.get(kernel.add, kernel.add)))
        for dtype, _, kernel in TABLE
    ]
