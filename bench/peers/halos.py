"""Peers for a stencil on a ring of shards, each with a stream of its own, as if each had a GPU."""

import cupy
import numpy as np
import torch
from cupy.cuda import runtime

from common import figure, median_seconds, random_floats
from kernels import blocks, cuda_kernel

GRAPH_STEPS = 20


class Ring:
    """Edges travel as copies after the kernel or, when `fused`, as stores inside it."""

    def __init__(self, shards, rows, width, rate, fused):
        self.grid = torch.from_numpy(random_floats(shards * rows * width).reshape(-1, width)).cuda()
        self.rows, self.rate, self.row_bytes = rows, rate, 4 * width
        self.kernel, self.shape = cuda_kernel("diffuseShard"), (blocks(width, 256), rows)
        self.buffers = [[torch.empty(rows + 2, width, device="cuda") for _ in range(shards)] for _ in range(2)]
        self.streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(shards)]
        self.events = [[cupy.cuda.Event(disable_timing=True) for _ in range(shards)] for _ in range(2)]
        self.plans = [[self.plan(turn, i, fused) for i in range(shards)] for turn in range(2)]

    def plan(self, turn, i, fused):
        """Everything that a step needs is worked out beforehand, so that the loop only makes calls."""
        before, after = i - 1, (i + 1) % len(self.streams)
        targets = self.buffers[1 - turn]
        halos = [targets[before][-1].data_ptr(), targets[after][0].data_ptr()]
        edges = [targets[i][1].data_ptr(), targets[i][-2].data_ptr()]
        mirrors = [np.uint64(halo if fused else 0) for halo in halos]
        scalars = np.float32(self.rate), np.int32(self.rows), np.int32(self.row_bytes // 4)
        args = (cupy.asarray(self.buffers[turn][i]), cupy.asarray(targets[i]), *mirrors, *scalars)
        waits = [self.events[1 - turn][before], self.events[1 - turn][after]]
        return self.streams[i], waits, args, [] if fused else list(zip(halos, edges)), self.events[turn][i]

    def queue(self, steps):
        """Each stream starts after the first one's earlier work, and the first one ends after all."""
        first, *others = self.streams
        fork = first.record()
        for stream in others:
            stream.wait_event(fork)
        for step in range(steps):
            for stream, waits, args, copies, done in self.plans[step % 2]:
                for event in waits if step > 0 else ():
                    stream.wait_event(event)
                stream.use()
                self.kernel(self.shape, (256,), args)
                for to, source in copies:
                    runtime.memcpyAsync(to, source, self.row_bytes, runtime.memcpyDeviceToDevice, stream.ptr)
                done.record(stream)
        cupy.cuda.Stream.null.use()
        for stream in others:
            first.wait_event(stream.record())

    def measure(self, role, name, queue, steps):
        def run():
            queue()
            self.streams[0].synchronize()

        for i, shard in enumerate(self.buffers[0]):
            shard[:] = self.grid[torch.arange(i * self.rows - 1, (i + 1) * self.rows + 1) % len(self.grid)]
        runtime.deviceSynchronize()
        run()
        result = torch.cat([shard[1:-1] for shard in self.buffers[0]])
        exact = torch.allclose(result, self.expected(steps), atol=1e-5)
        return figure(role, name, median_seconds(run) / steps, exact)

    def expected(self, steps):
        grid = self.grid.clone()
        for _ in range(steps):
            around = sum(torch.roll(grid, shift, axis) for axis in (1, 0) for shift in (1, -1))
            grid[:, 1:-1] += (self.rate * (around - 4 * grid))[:, 1:-1]
        return grid


def halo_loop(steps, **layout):
    for role, name, fused in [("call", "CuPy streams, events", False), ("custom", "kernel stores its edges", True)]:
        ring = Ring(fused=fused, **layout)
        yield ring.measure(role, name, lambda: ring.queue(steps), steps)


def halo_graph(steps, **layout):
    for role, name, fused in [("tuned", "CuPy graph, 20 steps", False), ("custom", "kernel stores its edges", True)]:
        ring = Ring(fused=fused, **layout)
        stream = ring.streams[0]
        stream.begin_capture()
        ring.queue(GRAPH_STEPS)
        graph = stream.end_capture()
        yield ring.measure(role, name, lambda: [graph.launch(stream) for _ in range(steps // GRAPH_STEPS)], steps)


PEERS = [halo_loop, halo_graph]
