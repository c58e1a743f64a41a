"""Peers that take two processes. Both run the same function, with their rank as its first argument."""

import os
import signal
import traceback

import torch
import torch.distributed as dist
import torch.multiprocessing

from common import figure, median_of_trips
from tensors import random_on_device

_context = torch.multiprocessing.get_context("fork")
_orders = _context.SimpleQueue()
_queues = [_context.Queue(), _context.Queue()]
_pipes = _context.Pipe()
_flags = _context.RawArray("q", 2)


def _serve():
    os.dup2(2, 1)
    try:
        while True:
            play, args = _orders.get()
            list(play(1, **args))
    except Exception:
        _give_up(os.getppid())


_partner = _context.Process(target=_serve, daemon=True)


def fork_partner():
    """Must come before CUDA starts. The partner inherits PyTorch, and sleeps until it is needed."""
    _partner.start()


def _give_up(other):
    """After a failure the two are out of step, and the other process would wait for ever."""
    traceback.print_exc()
    os.kill(other, signal.SIGKILL)
    os._exit(1)


def _with_partner(play, args):
    _orders.put((play, args))
    try:
        return list(play(0, **args))
    except Exception:
        _give_up(_partner.pid)


def _meet(rank):
    _pipes[rank].send_bytes(b".")
    _pipes[rank].recv_bytes()


def _round_trip(rank, size, trips):
    message = random_on_device(size).clone()
    inbox = torch.zeros_like(message)
    outgoing = message if rank == 0 else inbox
    _queues[1 - rank].put(inbox)
    their_inbox = _queues[rank].get()

    def copy(to, source):
        to.copy_(source)
        torch.cuda.synchronize()

    def put():
        _queues[1 - rank].put(outgoing)

    def get():
        copy(inbox, _queues[rank].get())

    def push_and_write():
        copy(their_inbox, outgoing)
        _pipes[rank].send_bytes(b".")

    def push_and_flag():
        copy(their_inbox, outgoing)
        _flags[1 - rank] = 1

    def spin():
        while not _flags[rank]:
            pass
        _flags[rank] = 0

    for role, name, send, receive in [
        ("call", "multiprocessing queue", put, get),
        ("shared", "shared tensors, pipe", push_and_write, _pipes[rank].recv_bytes),
        ("custom", "shared tensors, spinning", push_and_flag, spin),
    ]:
        inbox.zero_()
        torch.cuda.synchronize()
        _meet(rank)
        first, second = (send, receive) if rank == 0 else (receive, send)
        seconds = median_of_trips(lambda: (first(), second()), trips)
        yield figure(role, name, seconds, torch.equal(inbox, message))
        _meet(rank)  # Rank 0 may still be reading this inbox.
    del their_inbox
    _meet(rank)


def round_trip(**args):
    return _with_partner(_round_trip, args)


def _join_nccl(rank):
    """With a host identity each, NCCL lets two ranks share a GPU and talks over loopback."""
    os.environ.update(NCCL_HOSTID=f"bench-{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    store = dist.FileStore(os.path.join(os.environ["BENCH_FOLDER"], f"store-{os.getpgrp()}"), 2)
    dist.init_process_group("nccl", store=store, rank=rank, world_size=2, device_id=torch.device("cuda", 0))


def _collective(rank, operation, size, trips):
    if not dist.is_initialized():
        _join_nccl(rank)
    data = random_on_device(size).view(torch.float32)
    mine, whole = data * (rank + 1), torch.zeros(2 * len(data), device="cuda")

    def send_recv():
        if rank == 0:
            dist.send(mine, 1)
            dist.recv(whole[: len(mine)], 1)
        else:
            dist.recv(mine, 0)
            dist.send(mine, 0)

    def broadcast_in_turn():
        dist.broadcast(mine, 1)
        dist.broadcast(mine, 0)

    queue, result, expected = {
        "sendRecv": (send_recv, mine if rank else whole[: len(mine)], data),
        "broadcast": (lambda: dist.broadcast(mine, 1), mine, 2 * data),
        "broadcastInTurn": (broadcast_in_turn, mine, 2 * data),
        "allReduce": (lambda: dist.all_reduce(mine, dist.ReduceOp.MAX), mine, torch.maximum(data, 2 * data)),
        "allGather": (lambda: dist.all_gather_into_tensor(whole, mine), whole, torch.cat([data, 2 * data])),
    }[operation]
    seconds = median_of_trips(lambda: (queue(), torch.cuda.synchronize()), trips)
    yield figure("call", "torch.distributed", seconds, torch.equal(result, expected))
    _meet(rank)


def collective(**args):
    return _with_partner(_collective, args)


PEERS = [round_trip, collective]
