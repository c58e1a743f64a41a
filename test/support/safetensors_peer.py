"""`write FOLDER` saves a tensor of every dtype, `read FOLDER` loads the copy. Both print what the tensors hold."""

import json
import math
import sys

import torch
from safetensors import safe_open
from safetensors.torch import save_file

DTYPES = """float64 float32 float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool complex64
float8_e4m3fn float8_e5m2 float8_e8m0fnu float8_e4m3fnuz float8_e5m2fnuz float4_e2m1fn_x2""".split()
METADATA = {"author": "pÿthon"}


def random(dtype, shape):
    limit = 2 if dtype == torch.bool else 256
    return torch.randint(limit, (math.prod(shape) * dtype.itemsize,), dtype=torch.uint8).view(dtype).reshape(shape)


def is_supported(dtype, path):
    try:
        save_file({"probe": random(dtype, (2,))}, path)
        return True
    except (KeyError, RuntimeError):  # Older releases lack the newer dtypes.
        return False


def describe(name, tensor):
    data = bytes(tensor.reshape(-1).view(torch.uint8).tolist()) if tensor.numel() else b""
    return {"name": name, "dtype": str(tensor.dtype), "shape": list(tensor.shape), "hex": data.hex()}


step, folder = sys.argv[1:]
if step == "write":
    torch.manual_seed(1)
    path = f"{folder}/python.safetensors"
    known = [getattr(torch, name) for name in DTYPES if hasattr(torch, name)]
    tensors = {str(dtype): random(dtype, (3, 5)) for dtype in known if is_supported(dtype, path)}
    tensors |= {"scalar": torch.tensor(1.5), "empty": torch.zeros(0, 4), "größe": torch.arange(7)}
    save_file(tensors, path, METADATA)
else:
    with safe_open(f"{folder}/node.safetensors", "pt") as file:
        assert file.metadata() == METADATA
        tensors = {name: file.get_tensor(name) for name in file.keys()}
print(json.dumps([describe(name, tensors[name]) for name in sorted(tensors)]))
