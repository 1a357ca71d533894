"""The interface through ctypes, and multiprocessing on the shim's memory. Prints the kind."""

import ctypes
import multiprocessing
import sys

SIZE = 8 << 20
shim = ctypes.CDLL(None)
shim.umshim_kind.argtypes = [ctypes.c_void_p]
shim.umshim_counter.restype = ctypes.c_int64
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
data = bytearray(b"x") * SIZE

KINDS = ["none", "unregistered", "registered", "pinned", "managed", "migrating"]


def kind(buffer: bytearray) -> int:
    return int(shim.umshim_kind(ctypes.addressof(ctypes.c_char.from_buffer(buffer))))


def spoil_and_count(letter: int) -> int:
    count = data.count(b"x")
    data[:] = bytes([letter]) * (2 * SIZE)
    return count


def main() -> None:
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        assert pool.map(spoil_and_count, b"abc", chunksize=1) == [SIZE] * 3
    assert data.count(b"x") == SIZE
    assert shim.umshim_counter(b"live_bytes") >= SIZE
    assert shim.umshim_set(b"threshold", b"16M") == 0
    assert kind(bytearray(SIZE)) == 0
    assert shim.umshim_trim(ctypes.c_size_t(0)) == 0
    sys.stdout.write(KINDS[kind(data)])


if __name__ == "__main__":
    main()
