"""Under mpirun: a device array goes to the other rank and back, through pinned buffers. Rank 0 prints the seconds."""

import sys

import cupy
import cupyx
import numpy as np
from cupy.cuda import runtime
from mpi4py import MPI

from common import figure, median_of_trips, random_bytes, same_bytes

size, trips = map(int, sys.argv[1:])
world, stream = MPI.COMM_WORLD, cupy.cuda.Stream(non_blocking=True)
other = 1 - world.rank
inbox = cupy.asarray(np.zeros(size, np.uint8))
outgoing = cupy.asarray(random_bytes(size)) if world.rank == 0 else inbox
outbound, inbound = (cupyx.empty_pinned(size, np.uint8) for _ in range(2))
down = (outbound.ctypes.data, outgoing.data.ptr, size, runtime.memcpyDeviceToHost, stream.ptr)
up = (inbox.data.ptr, inbound.ctypes.data, size, runtime.memcpyHostToDevice, stream.ptr)
runtime.deviceSynchronize()


def send():
    runtime.memcpyAsync(*down)
    stream.synchronize()
    world.Send(outbound, other)


def receive():
    world.Recv(inbound, other)
    runtime.memcpyAsync(*up)


if world.rank == 0:
    seconds = median_of_trips(lambda: (send(), receive(), stream.synchronize()), trips)
    print(figure("tuned", "MPI", seconds, same_bytes(inbox.get(), random_bytes(size)))["value"])
else:
    median_of_trips(lambda: (receive(), send()), trips)
