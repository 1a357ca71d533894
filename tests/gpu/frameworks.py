"""Usage: frameworks.py torch|cupy|jax. Prints results that must not depend on the shim."""

import hashlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
SIZES = (1 << 15, 1 << 18, 1 << 22, 1 << 24)


def numbers(count: int) -> Array:
    return np.random.default_rng(count).integers(0, 8, count).astype(np.float32)


def use_torch() -> Iterator[Any]:
    import torch

    early = torch.from_numpy(numbers(1 << 22))
    yield early.cuda().sum().item()
    for size in SIZES:
        host = torch.from_numpy(numbers(size))
        assert not host.is_pinned() and host.pin_memory().data_ptr() != host.data_ptr()
        device = host.to("cuda", non_blocking=True)
        host.zero_()
        host.copy_(device + 1, non_blocking=True)
        yield host.numpy().copy()

    data = torch.utils.data.TensorDataset(early.reshape(64, -1))
    for (batch,) in torch.utils.data.DataLoader(data, 16, num_workers=2, pin_memory=True):
        yield (batch.cuda(non_blocking=True) * 2).cpu().numpy()

    matrix = early.reshape(2048, 2048).cuda()
    yield (matrix @ matrix).cpu().numpy()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        during_capture = numbers(1 << 25)
        result = torch.relu(matrix @ matrix - 25000)
    matrix.copy_(torch.from_numpy(during_capture[: 1 << 22]).reshape(2048, 2048))
    graph.replay()
    yield result.cpu().numpy()


def use_cupy() -> Iterator[Any]:
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        for size in SIZES:
            host = numbers(size)
            device = cupy.empty_like(host)
            device.set(host, stream)
            host[:] = 0
            cupy.sort(device + 1).get(stream, out=host, blocking=False)
            yield host.copy()
            yield cupy.asnumpy(cupy.asarray(host) * 2)


def use_jax() -> Iterator[Any]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    assert jax.default_backend() == "gpu"
    for size in SIZES:
        yield np.asarray(jax.jit(lambda x: jax.numpy.sort(x) * 2)(jax.device_put(numbers(size))))


if __name__ == "__main__":
    for value in {"torch": use_torch, "cupy": use_cupy, "jax": use_jax}[sys.argv[1]]():
        print(hashlib.sha256(np.asarray(value).tobytes()).hexdigest()[:16])
