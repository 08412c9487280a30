"""Compiles every CUDA kernel for sm_90 without a GPU, and prints what ptxas made of each as JSON.

It patches numba-cuda, so it runs in a process of its own.
"""

import itertools
import json
import re
import sys
from types import SimpleNamespace

import numba

from ddm_engine.kernels import cuda as kernels
from ddm_engine.kernels.paths.path import Kind

F32, F64, I64, U32, U64 = numba.float32, numba.float64, numba.int64, numba.uint32, numba.uint64


def compile_kernel(kernel, signature, fastmath):
    from cuda.core import Linker, LinkerOptions, ObjectCode

    ptx, _ = kernels.cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0), fastmath=fastmath)
    options = LinkerOptions(arch="sm_90", ptxas_options=["-v"], no_cache=True)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    linker.link("cubin")
    log = linker.get_info_log()
    if "--ptx" in sys.argv:
        print(ptx, file=sys.stderr)
    return {
        "registers": int(re.search(r"[Uu]sed (\d+) registers", log)[1]),
        "spilled": sum(map(int, re.findall(r"(\d+) bytes spill", log))),
        "spill_reports": len(re.findall(r"bytes spill", log)),
        "float64": len(re.findall(r"\.f64", ptx)),
        "calls": len(re.findall(r"^\s*call", ptx, re.MULTILINE)),
    }


def main():
    gpu = SimpleNamespace(compute_capability=(9, 0))
    sys.modules["numba.cuda.dispatcher"].get_current_device = lambda: gpu
    paths = (F32[:, ::1], U64[::1], U64, I64, I64)
    report = {}
    for flags in itertools.product([False, True], repeat=3):
        kind, name = Kind(*flags, gpu=True), "".join(str(int(flag)) for flag in flags)
        histogram, sample = kernels.histogram_kernel(kind), kernels.sample_kernel(kind)
        report[f"histogram {name}"] = compile_kernel(histogram, (*paths, U32[:, ::1]), True)
        report[f"sample {name}"] = compile_kernel(sample, (*paths, F32[:, :, ::1]), True)
    table = F64[:, ::1]
    series = (I64[::1], I64[:, ::1], table, I64[::1], table, I64[::1], table)
    report["series"] = compile_kernel(kernels.series_kernel(), series, False)
    report["density"] = compile_kernel(kernels.density_kernel(), (*[F64[::1]] * 6, table), False)
    report["probe"] = compile_kernel(kernels.probe_kernel(), (numba.int32[::1],), False)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
