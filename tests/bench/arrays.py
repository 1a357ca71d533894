"""Usage: arrays.py numpy | arrays.py torch|cupy MIB.

The first is a CPU workload. The others print the milliseconds in which a new NumPy array goes to
the GPU and comes back.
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


if __name__ == "__main__":
    if sys.argv[1] == "numpy":
        compute()
    else:
        print(f"{time_round_trips(sys.argv[1], int(sys.argv[2])):.6g}")
