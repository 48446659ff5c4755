"""A simulated `cuda:0` for a CPU build of torch. Tensors say they are on it, and use the host.

`install()` once in a process. torch's own CUDA autocast then applies, and the rules of a GPU hold:
no mixed devices, no `.numpy()`, no CPU generator, no host tensor in the default (NCCL) group, and
no wait for the device while a graph is recorded. `LOG` names the line of each sync and upload.

It runs no CUDA kernel and has one stream, so it sees no race, no lack of memory and no speed.
"""

import ctypes
import sys
import threading
import time
import types
from collections import Counter, defaultdict
from contextlib import nullcontext
from functools import partial

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import TorchDispatchMode

from tests.gpu import recording
from tests.gpu.nested import map_tensors, tensors_in

GPU, CPU, aten = torch.device("cuda", 0), torch.device("cpu"), torch.ops.aten
LOG: dict[str, Counter] = defaultdict(Counter)

_SYNCS = {"_local_scalar_dense", "nonzero", "_unique2", "unique_dim", "unique_consecutive", "equal",
          "masked_select", "bincount", "repeat_interleave", "isin", "_coalesce"}  # fmt: skip
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCUDA)


class OnGpu(torch.Tensor):
    """To C++ it is on XLA, which CUDA autocast accepts and for which autograd wants no stream."""

    device, is_cuda = GPU, True
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        where = (
            {}
            if host.is_sparse
            else {"strides": host.stride(), "storage_offset": host.storage_offset()}
        )
        self = cls._make_wrapper_subclass(
            cls,
            host.shape,
            dtype=host.dtype,
            layout=host.layout,
            device="xla:0",
            _extra_dispatch_keys=_AUTOCAST,
            **where,
        )
        self.host = host
        return self

    def __repr__(self):
        return f"OnGpu({self.host})"

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):  # for safetensors
        return self.host.untyped_storage()

    def data_ptr(self):
        return self.host.data_ptr()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


class _Mode(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


def _note(kind, name):
    if recording.current():
        raise RuntimeError(f"operation not permitted when stream is capturing: {name}")
    frame = sys._getframe()
    while frame and "/recsys/" not in frame.f_code.co_filename:
        frame = frame.f_back
    line = f"{frame.f_code.co_filename.rpartition('/recsys/')[2]}:{frame.f_lineno}" if frame else ""
    LOG[kind][f"{name} {line}"] += 1


def _run(op, args, kwargs):
    name, leaves = op._opname, tensors_in((args, kwargs))
    ours = {id(each.host): each for each in leaves if isinstance(each, OnGpu)}
    theirs = [each for each in leaves if not isinstance(each, OnGpu)]
    target = kwargs.get("device")
    to_gpu = target.type in ("cuda", "xla") if target is not None else bool(ours)
    if op.namespace == "c10d" and theirs:
        group = dist.ProcessGroup.unbox(next(a for a in args if isinstance(a, torch.ScriptObject)))
        if group.group_name == dist.group.WORLD.group_name:
            raise RuntimeError(f"No backend type associated with device type cpu ({name})")
    if not ours and not to_gpu:
        return op(*args, **kwargs)

    if name in ("_to_copy", "copy_"):
        source, non_blocking = (
            args[name == "copy_"],
            kwargs.get("non_blocking") or args[2:] == (True,),
        )
        to_gpu = isinstance(args[0], OnGpu) if name == "copy_" else to_gpu
        if isinstance(source, OnGpu) != to_gpu and not args[0].is_meta:
            is_async = non_blocking and (not to_gpu or getattr(source, "pinned", False))
            kind = "uploads" if to_gpu else "downloads"
            _note(kind if is_async else "syncs", "to_gpu" if to_gpu else "to_host")
    elif name in _INDEXING:
        if not isinstance(args[0], OnGpu):
            raise RuntimeError(
                "indices should be either on cpu or on the same device as the indexed tensor"
            )
        if any(
            i is not None and (i.dtype == torch.bool or not isinstance(i, OnGpu)) for i in args[1]
        ):
            _note("syncs", name)
    elif name != "_has_compatible_shallow_copy_type" and ours:
        mixed = (each.dim() or (each is args[0] and op._schema.is_mutable) for each in theirs)
        if any(mixed):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {op}")
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if name in _SYNCS:
        _note("syncs", name)

    args, kwargs = map_tensors(_on_host, (args, kwargs))
    if target is not None and to_gpu:
        kwargs["device"] = CPU
    if name == "_fused_adam_" or name == "_fused_adamw_":  # ForeachUtils.h; the CPU's checks less.
        for four in zip(*args[:4], strict=True):
            assert len({(t.dtype, t.shape, t.squeeze().stride()) for t in four}) == 1, (
                "fused layout"
            )
    if recording.current():
        result = recording.current().run(op, partial(_kernel, op), args, kwargs)
    else:
        result = _kernel(op, *args, **kwargs)

    def wrap(host):
        if (known := ours.get(id(host))) is not None and op._schema.is_mutable:
            if not host.is_sparse and (known.shape, known.stride()) != (host.shape, host.stride()):
                known.data = OnGpu(host)
            return known
        return OnGpu(host) if to_gpu else host

    return map_tensors(wrap, result)


def _on_host(tensor):
    if isinstance(tensor, OnGpu):
        return tensor.host
    return tensor.clone() if recording.current() else tensor  # A host's number is baked in.


def _kernel(op, *args, **kwargs):
    name = op._opname
    is_product = name in ("mm", "addmm", "bmm") and "out" not in kwargs
    if is_product and all(each.dtype == torch.bfloat16 for each in args):
        # As cuBLAS sums. And a CPU's bf16 is slow.
        return op(*(each.float() for each in args), **kwargs).bfloat16()
    return _CUDA_ONLY.get(name, op)(*args, **kwargs)


def _gru(from_x, from_h, h, b_x=None, b_h=None):
    assert from_x.dtype == from_h.dtype == h.dtype, "the fused GRU cell takes one dtype"
    x3, h3 = (
        (from_x + (0 if b_x is None else b_x)).chunk(3, 1),
        (from_h + (0 if b_h is None else b_h)).chunk(3, 1),
    )
    r, z = (x3[0] + h3[0]).sigmoid(), (x3[1] + h3[1]).sigmoid()
    n = (x3[2] + r * h3[2]).tanh()
    return n + z * (h - n), torch.cat([r, z, n, h, h3[2]], 1)


def _gru_backward(grad, saved, has_bias):
    r, z, n, h, from_h = saved.chunk(5, 1)
    d_z, d_n = grad * (h - n) * (1 - z) * z, grad * (1 - z) * (1 - n * n)
    d_r = d_n * from_h * (1 - r) * r
    d_x, d_h = torch.cat([d_r, d_z, d_n], 1), torch.cat([d_r, d_z, d_n * r], 1)
    return d_x, d_h, grad * z, d_x.sum(0) if has_bias else None, d_h.sum(0) if has_bias else None


_CUDA_ONLY = {"_thnn_fused_gru_cell": _gru, "_thnn_fused_gru_cell_backward": _gru_backward}


class _Event:
    def __init__(self, **_): ...
    def record(self):
        self.at = time.perf_counter()

    def synchronize(self): ...
    def query(self):
        return True

    def elapsed_time(self, later):
        return (later.at - self.at) * 1000


class _Stream:
    def __init__(self, *_, **__): ...
    def wait_stream(self, other): ...
    def synchronize(self): ...


def _pin(tensor):
    assert not tensor.is_cuda, "only dense CPU tensors can be pinned"
    copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)
    copy.pinned = True
    return copy


def _in_this_thread():
    torch._C._set_only_lift_cpu_tensors(True)  # `torch.tensor(device=)` then reaches the mode.
    torch.autograd.set_multithreading_enabled(False)
    _Mode().__enter__()


def install():
    import torch._dynamo

    gpu = types.SimpleNamespace(name="A simulated GPU", uuid="simulated", major=9, minor=0)
    stubs = {
        "is_available": True, "_lazy_init": None, "current_device": 0, "device_count": 1,
        "set_device": None, "is_bf16_supported": True, "get_device_capability": (9, 0),
        "get_device_properties": gpu, "mem_get_info": (8e10, 8e10), "memory_reserved": 0,
        "memory_allocated": 0, "get_rng_state": None, "set_rng_state": None, "synchronize": None,
        "graph_pool_handle": None, "current_stream": _Stream(), "stream": nullcontext(),
    }  # fmt: skip
    for name, value in stubs.items():
        setattr(torch.cuda, name, lambda *_, value=value, **__: value)
    torch.cuda.Event, torch.cuda.manual_seed = _Event, torch.default_generator.manual_seed
    torch.cuda.Stream, torch.cuda.CUDAGraph = _Stream, recording.Graph
    torch.cuda.graph = recording.graph
    torch.cuda.is_current_stream_capturing = lambda: recording.current() is not None
    torch.Tensor.pin_memory = _pin
    torch.backends.cudnn.is_acceptable = lambda _: False  # It would warn.
    c10 = ctypes.CDLL(f"{torch.__path__[0]}/lib/libc10.so")  # Lend CUDA the no-op guard of the CPU.
    guards = (ctypes.c_void_p * 21).in_dll(c10, "_ZN3c104impl26device_guard_impl_registryE")
    guards[1] = guards[9] = guards[0]  # CUDA and XLA
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    from torch.utils._foreach_utils import _foreach_supported_types

    _foreach_supported_types.append(OnGpu)
    run = threading.Thread.run
    threading.Thread.run = lambda self: (_in_this_thread(), run(self))
    _in_this_thread()
