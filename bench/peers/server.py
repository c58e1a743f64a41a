"""Runs peers on request, so that PyTorch is imported once. One JSON line comes in, and one goes out."""

import json
import os
import sys
import traceback

import torch

import processes


def main():
    processes.fork_partner()
    # Libraries print to standard output, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    import cupy

    import halos
    import kernels
    import sizes
    import transfers

    torch.zeros(1, device="cuda")
    peers = {peer.__name__: peer for module in (halos, kernels, processes, sizes, transfers) for peer in module.PEERS}
    print(json.dumps({"versions": f"PyTorch {torch.__version__}, CuPy {cupy.__version__}"}), file=replies)

    for line in sys.stdin:
        request = json.loads(line)
        reply = {"figures": []}
        try:
            for figure in peers[request["name"]](**request["args"]):
                reply["figures"].append(figure)
        except Exception:
            reply["error"] = traceback.format_exc(limit=-2)
        print(json.dumps(reply), file=replies)


main()
