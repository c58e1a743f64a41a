"""Timing a peer that must leave known bytes in a tensor."""

import torch

from common import figure, median_seconds, pooled, random_bytes, same_bytes


def random_on_device(size):
    return pooled("device", size, lambda size: torch.from_numpy(random_bytes(size)).cuda())


def equal(left, right):
    return torch.equal(left, right) if left.is_cuda else same_bytes(left.numpy(), right.numpy())


def timed(role, name, run, result, expected):
    result.zero_()
    torch.cuda.synchronize()
    seconds = median_seconds(run)
    return figure(role, name, seconds, equal(result, expected))
