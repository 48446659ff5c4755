"""A CUDA graph for the simulated device: a list of operators, bound to the memory that they used.

As on a GPU, recording changes no tensor, and a replay runs no Python of the step. So a number that
was passed from the host stays as it was recorded.
"""

import threading
from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import _disable_current_modes

from tests.gpu.nested import map_tensors, tensors_in

_open = None  # the graph that is being recorded, and the thread that records it


def current():
    """The graph that records this thread's operators.

    CUDA records one stream. Autograd's own threads use it too, but a checkpoint's writer doesn't.
    """
    if (found := _open) is None:
        return None
    recorded, recorder = found
    thread = threading.current_thread()
    return recorded if thread is recorder or isinstance(thread, threading._DummyThread) else None


class Graph:
    def __init__(self):
        self._calls, self._overwritten = [], []

    def run(self, op, kernel, args, kwargs):
        """Called with the tensors' memory on the host. Their values only give the shapes."""
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return kernel(*args, **kwargs)
        given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
        for each in op._schema.arguments:
            if each.alias_info and each.alias_info.is_write:
                self._overwritten += [(t, t.clone()) for t in _tensors(given.get(each.name))]
        result = kernel(*args, **kwargs)
        bound = map_tensors(torch.Tensor.detach, (args, kwargs, result))
        self._calls.append((kernel, op._schema.is_mutable, *bound))
        return result

    def replay(self):
        with _disable_current_modes(), torch.no_grad():
            for kernel, in_place, args, kwargs, recorded in self._calls:
                result = kernel(*args, **kwargs)
                if not in_place:
                    for memory, values in zip(_tensors(recorded), _tensors(result), strict=True):
                        memory.copy_(values)

    def undo(self):
        with _disable_current_modes(), torch.no_grad():
            while self._overwritten:
                torch.Tensor.copy_(*self._overwritten.pop())


@contextmanager
def graph(recorded, *_, **__):
    global _open
    _open, random_state = (recorded, threading.current_thread()), torch.get_rng_state()
    try:
        yield
    finally:
        _open = None
    recorded.undo()
    torch.set_rng_state(random_state)


def _tensors(value):
    for each in tensors_in(value):
        yield from (each._indices(), each._values()) if each.is_sparse else [each]
