"""The other half of pytorch.ts: turns gpuferry's tokens into tensors, and tensors into tokens."""

import ctypes
import json
from types import SimpleNamespace

import torch

cuda = ctypes.CDLL("libcuda.so.1")
LAZY_ENABLE_PEER_ACCESS = 1
TYPES = {"Float32Array": (torch.float32, "<f4"), "Int32Array": (torch.int32, "<i4"), "Uint8Array": (torch.uint8, "|u1")}


class IpcHandle(ctypes.Structure):
    _fields_ = [("reserved", ctypes.c_ubyte * 64)]


def call(name, *args):
    status = getattr(cuda, name)(*args)
    if status != 0:
        raise RuntimeError(f"{name} failed with CUDA error {status}")


def uuid_of(device):
    return f"GPU-{torch.cuda.get_device_properties(device).uuid}"


def attach(token):
    """Returns a tensor over the token's memory, and a function to call once the tensor is no longer used."""
    device = [uuid_of(index) for index in range(torch.cuda.device_count())].index(token["uuid"])
    torch.cuda.set_device(device)
    torch.cuda.synchronize()  # Makes the device's context current.
    base = ctypes.c_uint64()
    handle = IpcHandle.from_buffer_copy(bytes.fromhex(token["handle"]))
    call("cuIpcOpenMemHandle_v2", ctypes.byref(base), handle, LAZY_ENABLE_PEER_ACCESS)
    data = (base.value + token["offset"], False)
    layout = {"version": 2, "data": data, "shape": tuple(token["shape"]), "typestr": TYPES[token["dtype"]][1]}
    tensor = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=layout), device=device)
    return tensor, lambda: call("cuIpcCloseMemHandle", base)


def share(tensor):
    """The handle opens all of PyTorch's block, which may hold other tensors. Expandable segments have no handle."""
    assert tensor.is_contiguous()
    torch.cuda.synchronize()
    base, size, handle = ctypes.c_uint64(), ctypes.c_size_t(), IpcHandle()
    call("cuMemGetAddressRange_v2", ctypes.byref(base), ctypes.byref(size), ctypes.c_uint64(tensor.data_ptr()))
    call("cuIpcGetMemHandle", ctypes.byref(handle), base)
    return {
        "handle": bytes(handle).hex(),
        "offset": tensor.data_ptr() - base.value,
        "dtype": next(name for name, (dtype, _) in TYPES.items() if dtype == tensor.dtype),
        "shape": list(tensor.shape),
        "uuid": uuid_of(tensor.device),
    }


if __name__ == "__main__":
    theirs, detach = attach(json.loads(input()))
    theirs.mul_(2)
    torch.cuda.synchronize()
    detach()

    ours = torch.arange(1000, dtype=torch.float32, device="cuda")
    expected = torch.cat([ours[:100], -ours[100:900], ours[900:]])
    print(json.dumps(share(ours[100:900])), flush=True)
    input()
    print(torch.equal(ours, expected), flush=True)
