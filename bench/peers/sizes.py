"""The plain call for a copy between any two kinds of array. A sharded array is a list of tensors."""

import cupy
import torch

from common import figure, median_seconds, scratch_bytes
from staging import pinned_bytes
from tensors import random_on_device

PACE = {"warm": 0.003, "sample": 0.01}


def _array(kind, end, size, offset, shards):
    """As pieces, each with the index of its first byte."""
    if kind == "sharded":
        rows = -(-size // shards)
        starts = range(0, size, rows)
        return [(at, _array("device", end, min(rows, size - at), offset, 1)[0][1]) for at in starts]
    if kind == "device":
        whole = torch.empty(offset + size, dtype=torch.uint8, device="cuda")
    elif kind == "pinned":
        whole = pinned_bytes(offset + size, end)
    else:
        whole = torch.from_numpy(scratch_bytes(offset + size))
    return [(0, whole[offset:])]


def _overlaps(targets, sources):
    for to_start, to in targets:
        for from_start, source in sources:
            begin, end = max(to_start, from_start), min(to_start + len(to), from_start + len(source))
            if begin < end:
                yield to[begin - to_start : end - to_start], source[begin - from_start : end - from_start]


def _cupy_call(to, source):
    if not to.is_cuda:
        array, out = cupy.asarray(source), to.numpy()
        return lambda: array.get(out=out)
    array = cupy.asarray(to)
    if not source.is_cuda:
        host = source.numpy()
        return lambda: array.set(host)
    other = cupy.asarray(source)
    return lambda: cupy.copyto(array, other)


def copy_between(source, target, size, offsets, shards):
    expected = [(0, random_on_device(size))]
    sources = _array(source, "source", size, offsets[0], shards)
    targets = _array(target, "target", size, offsets[1], shards)
    for to, data in _overlaps(sources, expected):
        to.copy_(data)
    pairs = list(_overlaps(targets, sources))
    on_gpu = any(tensor.is_cuda for tensor in pairs[0])
    wait = cupy.cuda.Stream.null.synchronize if on_gpu else lambda: None

    def measure(name, calls):
        def run():
            for call in calls:
                call()
            wait()

        for _, to in targets:
            to.zero_()
        seconds = median_seconds(run, **PACE)
        exact = all(torch.equal(to.cuda(), data) for to, data in _overlaps(targets, expected))
        return figure("call", name, seconds, exact)

    yield measure("PyTorch copy_", [lambda to=to, data=data: to.copy_(data, non_blocking=True) for to, data in pairs])
    if on_gpu:
        yield measure("CuPy", [_cupy_call(*pair) for pair in pairs])


PEERS = [copy_between]
