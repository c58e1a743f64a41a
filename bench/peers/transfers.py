"""Peers for uploads, downloads, staged copies, many small copies and model files."""

import json
import os
from ctypes import c_char

import cupy
import numpy as np
import torch

import staging
from common import MiB, figure, median_seconds, random_bytes, same_bytes, scratch_bytes
from tensors import random_on_device, timed


def chunk_name(chunk):
    return f"pinned {chunk // MiB} MiB chunks"


def tuned(chunked, threaded, target, source, expected):
    if len(source) < MiB:
        return
    for chunk in staging.chunk_sizes(len(source)):
        yield timed("tuned", chunk_name(chunk), chunked(target, source, chunk), target, expected)
    yield timed("tuned", "thread pool, pinned", threaded(target, source), target, expected)


def upload(size):
    array, expected = random_bytes(size), random_on_device(size)
    host, device = torch.from_numpy(array), torch.empty_like(expected)
    alias, wait = cupy.asarray(device), cupy.cuda.Stream.null.synchronize

    def cupy_set():
        alias.set(array)
        wait()

    def cupy_asarray():
        made = cupy.asarray(array)
        wait()
        return made

    yield timed("call", "PyTorch copy_", lambda: device.copy_(host), device, expected)
    yield timed("call", "CuPy set", cupy_set, device, expected)
    seconds = median_seconds(cupy_asarray)
    yield figure("call", "CuPy asarray", seconds, torch.equal(torch.from_dlpack(cupy_asarray()), expected))
    yield from tuned(staging.chunked_upload, staging.threaded_upload, device, host, expected)


def download(size):
    array, device = scratch_bytes(size), random_on_device(size)
    host, expected = torch.from_numpy(array), torch.from_numpy(random_bytes(size))
    alias = cupy.asarray(device)
    yield timed("call", "PyTorch copy_", lambda: host.copy_(device), host, expected)
    yield timed("call", "CuPy get", lambda: alias.get(out=array), host, expected)
    yield from tuned(staging.chunked_download, staging.threaded_download, host, device, expected)


def download_new(size):
    device = random_on_device(size)
    alias = cupy.asarray(device)

    def into_new(prepare):
        array = np.empty(size, np.uint8)  # NumPy asks for huge pages.
        prepare(torch.from_numpy(array), device)()
        return array

    for role, name, run in [
        ("call", "PyTorch cpu", lambda: device.cpu().numpy()),
        ("call", "CuPy get", alias.get),
        ("tuned", chunk_name(32 * MiB), lambda: into_new(lambda *ends: staging.chunked_download(*ends, 32 * MiB))),
        ("tuned", "thread pool, pinned", lambda: into_new(staging.threaded_download)),
    ]:
        yield figure(role, name, median_seconds(run), same_bytes(run(), random_bytes(size)))


def staged_copy(size):
    source = random_on_device(size)
    target = torch.empty_like(source)
    down, up = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    filled, drained = ([cupy.cuda.Event(disable_timing=True) for _ in range(4)] for _ in range(2))
    copy, either = cupy.cuda.runtime.memcpyAsync, cupy.cuda.runtime.memcpyDefault

    def ring(chunk):
        slots = [slot.data_ptr() for slot in staging.pinned_slots(chunk, 4)]

        def run():
            for i, offset in enumerate(range(0, size, chunk)):
                count, slot = min(chunk, size - offset), i % 4
                down.wait_event(drained[slot])
                copy(slots[slot], source.data_ptr() + offset, count, either, down.ptr)
                filled[slot].record(down)
                up.wait_event(filled[slot])
                copy(target.data_ptr() + offset, slots[slot], count, either, up.ptr)
                drained[slot].record(up)
            up.synchronize()

        return run

    for chunk in (2 * MiB, 4 * MiB, 8 * MiB):
        yield timed("tuned", f"CuPy ring, 4 x {chunk // MiB} MiB", ring(chunk), target, source)


def many_copies(count, size):
    expected = random_on_device(count * size)
    sources = [part.clone().view(torch.float32) for part in expected.split(size)]
    targets = [torch.empty_like(source) for source in sources]
    graph = torch.cuda.CUDAGraph()

    def copy():
        torch._foreach_copy_(targets, sources)

    def measure(role, name, queue):
        torch._foreach_zero_(targets)
        seconds = median_seconds(lambda: (queue(), torch.cuda.synchronize()))
        return figure(role, name, seconds, torch.equal(torch.cat(targets).view(torch.uint8), expected))

    yield measure("call", "torch._foreach_copy_", copy)
    with torch.cuda.graph(graph):
        copy()
    yield measure("tuned", "the call as a graph", graph.replay)


def model_file(path):
    from safetensors.torch import load_file

    with open(path, "rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_size))
        first = 8 + header_size
        expected = torch.from_numpy(np.memmap(path, np.uint8, "c", first)).cuda()

        def load():
            tensors = load_file(path, device="cuda")
            torch.cuda.synchronize()
            return tensors

        seconds = median_seconds(load)
        exact = all(
            torch.equal(tensor.flatten().view(torch.uint8), expected[slice(*header[name]["data_offsets"])])
            for name, tensor in load().items()
        )
        yield figure("call", "safetensors load_file", seconds, exact)

        device = torch.empty_like(expected)
        to = device.data_ptr()

        def start(lane, slot, offset, size):
            os.preadv(file.fileno(), [(c_char * size).from_address(slot)], first + offset)
            lane.copy(to + offset, slot, size)

        yield timed("tuned", "thread pool, pread", staging.threaded(len(device), start), device, expected)


def requests(count, size):
    source, target = random_bytes(count * size), scratch_bytes(count * size)
    pairs = list(zip(source.reshape(count, size), target.reshape(count, size)))
    tensors = [(torch.from_numpy(given), torch.from_numpy(taken)) for given, taken in pairs]

    def with_torch():
        for given, taken in tensors:
            taken.copy_(given.cuda())

    def with_cupy():
        for given, taken in pairs:
            cupy.asarray(given).get(out=taken)

    for name, run in (("PyTorch, in turn", with_torch), ("CuPy, in turn", with_cupy)):
        yield timed("call", name, run, torch.from_numpy(target), torch.from_numpy(source))


PEERS = [upload, download, download_new, staged_copy, many_copies, model_file, requests]
