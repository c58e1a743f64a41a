"""The two ways in which experts move pageable memory: a pipeline of pinned chunks, and a pool of threads."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cupy
import torch
from cupy.cuda import runtime

from common import MiB, pooled

SLOTS = 3
LANES = 10
LANE_CHUNK = 4 * MiB


def pinned_bytes(size, name="staging"):
    return pooled(name, size, lambda size: torch.empty(size, dtype=torch.uint8, pin_memory=True))


def chunk_sizes(size):
    """The sizes worth trying. Each is timed, and the fastest counts."""
    return sorted({max(MiB, min(size // parts, 32 * MiB)) for parts in (2, 4, 16, 64, 128)})


def pinned_slots(chunk, count=SLOTS):
    return pinned_bytes(2 * SLOTS * 32 * MiB).split(chunk)[:count]


def chunked_upload(device, host, chunk):
    """PyTorch spreads each host copy over every core, while the chunk before it crosses the link."""
    slots, drained = pinned_slots(chunk), [torch.cuda.Event() for _ in range(SLOTS)]
    steps = [
        (to, source, slots[i % SLOTS][: len(to)], drained[i % SLOTS])
        for i, (to, source) in enumerate(zip(device.split(chunk), host.split(chunk)))
    ]
    stream = torch.cuda.current_stream()

    def run():
        for to, source, slot, event in steps:
            event.synchronize()
            slot.copy_(source)
            to.copy_(slot, non_blocking=True)
            event.record(stream)
        stream.synchronize()

    return run


def chunked_download(host, device, chunk):
    slots, filled = pinned_slots(chunk), [torch.cuda.Event() for _ in range(SLOTS)]
    sources, targets = device.split(chunk), host.split(chunk)
    staged = [slots[i % SLOTS][: len(source)] for i, source in enumerate(sources)]
    stream = torch.cuda.current_stream()

    def run():
        for i in range(len(sources) + SLOTS):
            if i >= SLOTS:
                filled[i % SLOTS].synchronize()
                targets[i - SLOTS].copy_(staged[i - SLOTS])
            if i < len(sources):
                staged[i].copy_(sources[i], non_blocking=True)
                filled[i % SLOTS].record(stream)

    return run


class Lane:
    """One thread's stream and two pinned slots. Its calls release the interpreter lock."""

    def __init__(self, memory):
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.slots = [memory, memory + LANE_CHUNK]
        self.events = [cupy.cuda.Event(disable_timing=True) for _ in self.slots]

    def copy(self, to, source, size):
        runtime.memcpyAsync(to, source, size, runtime.memcpyDefault, self.stream.ptr)

    def pipeline(self, chunks, start, finish=None):
        """`start` queues a chunk's work, and `finish` runs once that is done, while the next chunk is under way."""
        for i in range(len(chunks) + 1):
            if i < len(chunks):
                start(self, self.slots[i % 2], *chunks[i])
                self.events[i % 2].record(self.stream)
            if i > 0:
                self.events[(i - 1) % 2].synchronize()
                if finish:
                    finish(self.slots[(i - 1) % 2], *chunks[i - 1])


@cache
def _lanes():
    memory = pinned_bytes(2 * LANES * LANE_CHUNK, "lanes").data_ptr()
    return ThreadPoolExecutor(LANES), [Lane(memory + 2 * i * LANE_CHUNK) for i in range(LANES)]


def threaded(size, start, finish=None):
    pool, lanes = _lanes()
    chunks = [(offset, min(LANE_CHUNK, size - offset)) for offset in range(0, size, LANE_CHUNK)]
    return lambda: list(pool.map(lambda i: lanes[i].pipeline(chunks[i::LANES], start, finish), range(LANES)))


def threaded_upload(device, host):
    to, source = device.data_ptr(), host.data_ptr()

    def start(lane, slot, offset, size):
        ctypes.memmove(slot, source + offset, size)
        lane.copy(to + offset, slot, size)

    return threaded(len(host), start)


def into_host(host):
    to = host.data_ptr()
    return lambda slot, offset, size: ctypes.memmove(to + offset, slot, size)


def threaded_download(host, device):
    source = device.data_ptr()
    return threaded(len(host), lambda lane, slot, offset, size: lane.copy(slot, source + offset, size), into_host(host))
