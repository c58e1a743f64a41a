"""Peers for launch cost, streaming and kernel speed."""

import ctypes
from functools import cache
from pathlib import Path

import cupy
import numpy as np
import torch

import staging
from common import MiB, figure, median_seconds, random_bytes, scratch_bytes
from tensors import random_on_device, timed


@cache
def _module():
    return cupy.RawModule(code=(Path(__file__).parent / "kernels.cu").read_text())


def cuda_kernel(name):
    return _module().get_function(name)


def blocks(length, block):
    return -(-length // block)


def launch_chain(length, launches):
    increment, tensor = cuda_kernel("increment"), torch.zeros(length, device="cuda")
    grid, args = (blocks(length, 256),), (cupy.asarray(tensor), np.int32(length))

    def by_cupy():
        for _ in range(launches):
            increment(grid, (256,), args)

    def by_torch():
        for _ in range(launches):
            tensor.add_(1)

    def measure(name, queue, stream):
        def run():
            with stream:
                queue()
            torch.cuda.synchronize()

        tensor.zero_()
        torch.cuda.synchronize()
        run()
        exact = bool((tensor == launches).all())
        return figure("call", name, median_seconds(run) / launches, exact)

    yield measure("CuPy, default stream", by_cupy, cupy.cuda.Stream.null)
    yield measure("CuPy, own stream", by_cupy, cupy.cuda.Stream(non_blocking=True))
    yield measure("PyTorch add_", by_torch, torch.cuda.stream(torch.cuda.Stream()))


def three_streams(output, source, chunk):
    slots = staging.pinned_slots(chunk, 2 * staging.SLOTS)
    lanes = [
        (torch.cuda.Stream(), slots[2 * i], slots[2 * i + 1], torch.empty(chunk, dtype=torch.uint8, device="cuda"))
        for i in range(staging.SLOTS)
    ]
    sources, targets = source.split(chunk), output.split(chunk)

    def run():
        for i in range(len(sources) + len(lanes)):
            stream, inbound, outbound, buffer = lanes[i % len(lanes)]
            if i >= len(lanes):
                stream.synchronize()
                targets[i - len(lanes)].copy_(outbound)
            if i < len(sources):
                inbound.copy_(sources[i])
                with torch.cuda.stream(stream):
                    buffer.copy_(inbound, non_blocking=True)
                    buffer.view(torch.float32).mul_(2)
                    outbound.copy_(buffer, non_blocking=True)

    return run


def streaming(size):
    source, output = torch.from_numpy(random_bytes(size)), torch.from_numpy(scratch_bytes(size))
    expected = (random_on_device(size).view(torch.float32) * 2).view(torch.uint8).cpu()

    def whole():
        output.view(torch.float32).copy_(source.view(torch.float32).cuda().mul_(2))

    yield timed("call", "PyTorch, whole array", whole, output, expected)
    for chunk in (4 * MiB, 8 * MiB, 16 * MiB, 32 * MiB):
        run = three_streams(output, source, chunk)
        yield timed("tuned", f"3 streams, {chunk // MiB} MiB", run, output, expected)

    twice, device = cuda_kernel("twice"), cupy.empty(size, np.uint8)

    def start(lane, slot, offset, count):
        address = device.data.ptr + offset
        ctypes.memmove(slot, source.data_ptr() + offset, count)
        lane.copy(address, slot, count)
        with lane.stream:
            twice((blocks(count // 4, 256),), (256,), (np.uint64(address), np.int32(count // 4)))
        lane.copy(slot, address, count)

    run = staging.threaded(size, start, staging.into_host(output))
    yield timed("custom", "thread pool, pinned", run, output, expected)


def time_kernel(role, name, launch, launches, result, expected):
    def run():
        for _ in range(launches):
            launch()
        torch.cuda.synchronize()

    result.zero_()
    # The compiler fuses multiplies and adds, so the last bit may differ.
    return figure(role, name, median_seconds(run) / launches, torch.allclose(result, expected, atol=1e-5))


def saxpy(length, factor, launches):
    x = random_on_device(4 * length).view(torch.float32)
    y, to = x.flip(0), torch.empty_like(x)
    expected, arrays = factor * x + y, tuple(cupy.asarray(tensor) for tensor in (x, y, to))
    for role, name, items, block in [
        ("cuda", "saxpy", length, 256),
        ("cuda", "saxpy", length, 512),
        ("custom", "saxpy4", length // 4, 256),
    ]:
        kernel, args = cuda_kernel(name), (*arrays, np.float32(factor), np.int32(items))
        label = f"CUDA C++, block {block}" if role == "cuda" else "CUDA C++, float4"
        yield time_kernel(role, label, lambda: kernel((blocks(items, block),), (block,), args), launches, to, expected)


def stencil(side, rate, launches):
    grid = random_on_device(4 * side * side).view(torch.float32).view(side, side)
    to, expected, inner = torch.empty_like(grid), grid.clone(), grid[1:-1, 1:-1]
    expected[1:-1, 1:-1] += rate * (grid[1:-1, :-2] + grid[1:-1, 2:] + grid[:-2, 1:-1] + grid[2:, 1:-1] - 4 * inner)
    kernel = cuda_kernel("diffuse")
    args = (cupy.asarray(grid), cupy.asarray(to), np.float32(rate), np.int32(side), np.int32(side))
    for block in [(256, 1), (128, 2), (64, 4), (32, 8)]:
        shape, label = (blocks(side, block[0]), blocks(side, block[1])), f"CUDA C++, block {block[0]} x {block[1]}"
        yield time_kernel("cuda", label, lambda: kernel(shape, block, args), launches, to, expected)


PEERS = [launch_chain, streaming, saxpy, stencil]
