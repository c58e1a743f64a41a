"""Timing, data and checks that every peer shares. The pace and the data mirror src/cli/measure/."""

import ctypes
import statistics
import time

import numpy as np

MiB = 2**20
TILE_WORDS = 4_194_301

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
_pools = {}


def median_seconds(run, warm=0.02, sample=0.06):
    """What `run` returns is freed outside the timed part."""

    def collect(least_runs, least_seconds):
        times, deadline = [], time.perf_counter() + least_seconds
        while len(times) < least_runs or time.perf_counter() < deadline:
            start = time.perf_counter()
            result = run()
            times.append(time.perf_counter() - start)
            del result
        return times

    slow = collect(1, warm)[-1] > 0.4
    return statistics.median(collect(1 if slow else 3, sample))


def median_of_trips(trip, trips):
    """A fixed number of runs, for two processes that must keep step."""
    times = []
    for _ in range(trips + trips // 4):
        start = time.perf_counter()
        trip()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-trips:])


def pooled(name, size, make):
    """The start of a buffer that is made once, and again only to grow."""
    if name not in _pools or len(_pools[name]) < size:
        _pools.pop(name, None)
        _pools[name] = make(size)
    return _pools[name][:size]


def random_bytes(size):
    """Random bytes that are also finite floats. Every process gets the same ones."""

    def make(size):
        words = -(-size // 4)
        tile = np.random.default_rng(1).integers(0, 2**32, TILE_WORDS, dtype=np.uint32)
        tile = (tile & 0x81FFFFFF) | 0x3E000000
        data = np.empty(words, np.uint32)
        for start in range(0, words, TILE_WORDS):
            data[start : start + TILE_WORDS] = tile[: words - start]
        return data.view(np.uint8)

    return pooled("random", size, make)


def random_floats(length):
    return random_bytes(4 * length).view(np.float32)


def scratch_bytes(size):
    return pooled("scratch", size, lambda size: np.empty(size, np.uint8))


def same_bytes(left, right):
    return left.nbytes == right.nbytes and _memcmp(left.ctypes.data, right.ctypes.data, left.nbytes) == 0


def figure(role, name, seconds, exact):
    if not exact:
        raise AssertionError(f"{name} gave a wrong result")
    return {"role": role, "name": name, "value": seconds}
