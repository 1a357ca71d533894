"""Usage: arrays.py numpy | arrays.py torch|cupy|numpy-kernel|cupy-kernel MIB.

The first is a CPU workload. The next two print the milliseconds in which a new NumPy array goes to
the GPU and comes back; the last two, those of a kernel on a NumPy or a CuPy array.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np


def compute() -> None:
    random = np.random.default_rng(1)
    for count in (10_000, 300_000, 6_000_000):
        values = random.random(count)
        for _ in range(30_000_000 // count):
            values = np.sqrt(values * values + 1) - np.roll(values, 1) / 2
        print(np.sort(values)[count // 2])


def round_trip_of(framework: str) -> Callable[[Any], Any]:
    module = __import__(framework)
    if framework == "torch":
        return lambda array: module.from_numpy(array).cuda().cpu().numpy()
    return lambda array: module.asnumpy(module.asarray(array))


def time_round_trips(framework: str, mebibytes: int) -> float:
    round_trip = round_trip_of(framework)
    array = np.arange(mebibytes << 18, dtype=np.float32)
    last = array[-1]
    times = []
    for _ in range(15):
        began = time.perf_counter()
        array = round_trip(array)
        times.append(time.perf_counter() - began)
    assert array[-1] == last
    return statistics.median(times) * 1e3


def time_kernels(on_numpy: bool, mebibytes: int) -> float:
    cupy = __import__("cupy")
    source = 'extern "C" __global__ void add(float *v) { v[blockIdx.x * 256ul + threadIdx.x]++; }'
    kernel = cupy.RawKernel(source, "add")
    cupy.zeros(1)  # An array from before CUDA starts stays on the host.
    array = (np if on_numpy else cupy).zeros(mebibytes << 18, dtype=np.float32)
    pointer = np.uint64(array.ctypes.data if on_numpy else array.data.ptr)
    times = []
    for _ in range(101):
        began = time.perf_counter()
        kernel((array.size // 256,), (256,), (pointer,))
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - began)
    assert array[-1] == len(times)
    return statistics.median(times) * 1e3


if __name__ == "__main__":
    if sys.argv[1] == "numpy":
        compute()
    elif sys.argv[1].endswith("-kernel"):
        print(f"{time_kernels(sys.argv[1] == 'numpy-kernel', int(sys.argv[2])):.6g}")
    else:
        print(f"{time_round_trips(sys.argv[1], int(sys.argv[2])):.6g}")
