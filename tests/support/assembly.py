"""Prints, as JSON, the assembly of the GEMM's hot routines for another CPU. Nothing of it runs.

The arguments are a triple, a CPU and its features.
"""

import json
import sys

from aclops.codegen import backend, loader, target

chosen = target.Target(*sys.argv[1:])
target.target = backend.target = lambda: chosen
texts = []


def load(name, _, modules, *, traced):
    module = backend.optimise(modules(name), name, traced=traced)
    texts.append(backend.machine(chosen).emit_assembly(module))
    return len(texts) - 1


def main():
    from aclops.codegen.dsl import FLOAT32, INT8, INT32, lanes_of
    from aclops.core.dtypes import BFLOAT16
    from aclops.kernels.gemm.epilogue import PLAIN
    from aclops.kernels.gemm.interleave import panel_packer
    from aclops.kernels.gemm.microkernels import microkernel_for
    from aclops.kernels.gemm.ukernel import best_tile, indirect_ukernel

    loader.load, found = load, {}
    for dtype, sums in (BFLOAT16, FLOAT32), (INT8, INT32):
        kernel = microkernel_for(dtype, dtype, sums)
        if kernel.kr == 1:
            continue
        tile = best_tile(240, 768, sums, 0, kernel)
        ukernel = indirect_ukernel(
            tile=tile, ragged=False, nr=tile.columns, in_runs=True, kernel=kernel,
            stored=kernel.right, finish=PLAIN.in_registers(sums),
        )  # fmt: skip
        settings = kernel.right, kernel.kr, tile.columns, lanes_of(sums)
        packers = [panel_packer(dtype, strides, *settings).body for strides in ((9, 1), (1, 9))]
        found[kernel.name] = tile[:2], [texts[each.address] for each in (ukernel, *packers)]
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
