"""Plans calls for an Arm CPU, on any machine, and prints the inner loops of their routines as JSON.

Nothing of it runs. The arguments are a CPU, its features and the names of some of `CALLS`.
"""

import json
import re
import sys
from collections import defaultdict

import ml_dtypes
import numpy as np

from aclops.codegen import backend, loader, target

BF16 = ml_dtypes.bfloat16


def product(rows, dtype, order):
    a, b = np.empty((rows, 1024), dtype), np.empty((1024, 768), dtype, order)
    return ("int_mm" if dtype is np.int8 else "mm"), a, b


def quantised(rows, order):
    x, scale = np.empty((rows, 1024), np.float16), np.empty((8, 768), np.float16)
    w = np.empty((1024, 768), np.int8, order)
    return "weight_quant_batch_matmul_v2", x, w, scale, None, None, None, None, 128


def matrix(dtype=np.float32):
    return np.empty((512, 1024), dtype)


# For each, the routine that does the work, the instruction that marks its hot loop, and the call.
CALLS = {
    "gemm float32": ("indirect_ukernel", "fmla", product(240, np.float32, "C")),
    "gemm float64": ("indirect_ukernel", "fmla", product(240, np.float64, "C")),
    "gemm bfloat16": ("indirect_ukernel", "bfdot|fmla", product(240, BF16, "C")),
    "gemm int8": ("indirect_ukernel", "sdot|smlal", product(240, np.int8, "C")),
    **{
        f"streamed {rows} {np.dtype(dtype)} {order}": (routine, mark, product(rows, dtype, order))
        for order, routine in (("F", "dots_ukernel"), ("C", "axpy_ukernel"))
        for rows in (1, 2, 4, 8)
        for dtype, mark in (
            (np.float32, "fmla"), (np.float16, "fmla"), (BF16, "bfdot|fmla"),
            (np.int8, "sdot|smlal|mla"),
        )
    },
    **{
        f"streamed {rows} groups {order}": (routine, "fmla", quantised(rows, order))
        for order, routine in (("F", "dots_ukernel"), ("C", "axpy_ukernel"))
        for rows in (1, 2, 4, 8)
    },
    "add float32": ("map_tile", "fmla|fadd", ("add", matrix(), matrix())),
    "mul float16": ("map_tile", "fmul", ("mul", matrix(np.float16), matrix(np.float16))),
    "mul bfloat16": ("map_tile", "fmul", ("mul", matrix(BF16), matrix(BF16))),
    **{
        name: ("map_tile", "fmla", (name, matrix()))
        for name in ("exp", "log", "cos", "tanh", "sigmoid", "gelu")
    },
    "sum rows": ("reduce_block", "fadd", ("sum", matrix(), [1])),
    "sum columns": ("reduce_block", "fadd", ("sum", matrix(), [0])),
    "sum bfloat16": ("reduce_block", "fadd", ("sum", matrix(BF16), [1])),
    "amax rows": ("reduce_block", "fcm..|fmax", ("amax", matrix(), [1])),
}  # fmt: skip


def inner_loops(assembly):
    """LLVM's comments say which loop a block is in, and which instructions spill.

    A rare branch is laid out after the loop's last jump, and is left out.
    """
    loops = defaultdict(list)
    blocks = re.split(r"^(?=\.LBB|// %bb)", assembly, flags=re.MULTILINE)
    for block in blocks:
        if "This Inner Loop Header" in block:
            loops[re.match(r"\.L(BB\w+)", block)[1]] = []
    for block in blocks:
        header = re.search(r"in Loop: Header=(\w+)|\A\.L(BB\w+)(?s:.*)This Inner Loop", block)
        if header and (name := header[1] or header[2]) in loops:
            loops[name] += re.findall(r"^\t(\w.*)", block, re.MULTILINE)
    return ["\n".join(lines).split("\nb\t")[0] for lines in loops.values()]


def main(cpu, features, *names):
    chosen, loaded, found = target.Target("aarch64-unknown-linux-gnu", cpu, features), [], {}
    target.target = backend.target = lambda: chosen
    (machine := backend.machine(chosen)).set_asm_verbosity(True)

    def load(name, _, modules, *, traced):
        loaded.append((name, modules))
        return 8

    def plan_only(form, call, out):
        return lambda *_: call._plan({}, set())

    from aclops.calls import python_api
    from aclops.ops.catalogue import find

    loader.load = load
    for case in names:
        routine, _, (operator, *given) = CALLS[case]
        loaded.clear()
        python_api.function(find(operator), plan_only)(*given)
        modules = [backend.optimise(m(n), n, traced=True) for n, m in loaded if n == routine]
        found[case] = [loop for m in modules for loop in inner_loops(machine.emit_assembly(m))]
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
