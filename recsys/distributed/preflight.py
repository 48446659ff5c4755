"""Set each new group of workers up, and check its GPUs and its network before it trains."""

import os
import socket
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from textwrap import shorten
from typing import Any

import psutil
import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig

from recsys.core.devices import gpu_fault
from recsys.core.errors import InputError

SECONDS_TO_CONNECT = 60
"""How long workers try to connect. Behind a firewall, torch would wait for half an hour."""

_INTERFACE = "GLOO_SOCKET_IFNAME"


@dataclass
class CheckedTorchConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _CheckedBackend


class _CheckedBackend(TorchConfig().backend_cls):  # type: ignore[misc]
    """Runs the checks before torch's set-up. A failed check ends the run, with no restart."""

    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        worker_group.execute(_choose_interface)
        if backend_config.backend == "nccl":
            _on_all(worker_group, _check_gpu)
        if len(worker_group) > 1:
            _on_all(worker_group, _check_network, *worker_group.execute_single(0, _free_port))
        super().on_start(worker_group, backend_config)


def interface_of(address: str) -> str | None:
    """The name of this host's network interface that has `address`."""
    wanted = {found[4][0] for found in socket.getaddrinfo(address, None)}
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address in wanted for each in addresses):
            return name
    return None


def _choose_interface() -> None:
    """Have gloo listen on Ray's interface. On Debian it would default to 127.0.1.1."""
    if not os.environ.get(_INTERFACE) and (name := interface_of(ray.util.get_node_ip_address())):
        os.environ[_INTERFACE] = name


def _on_all(worker_group: Any, check: Callable[..., str | None], *arguments: Any) -> None:
    """Run a check on every worker, and raise at the first failure, since the others may hang."""
    pending = worker_group.execute_async(check, *arguments)
    while pending:
        [done], pending = ray.wait(pending)
        if fault := ray.get(done):
            raise InputError(fault)


def _check_gpu() -> str | None:
    if fault := gpu_fault():
        node = ray.util.get_node_ip_address()
        return f"The node {node} has a GPU that torch can't use: {fault} Or use --device cpu."
    return None


def _free_port() -> tuple[str, int]:
    with socket.create_server(("", 0)) as server:
        return ray.util.get_node_ip_address(), server.getsockname()[1]


def _check_network(leader: str, port: int) -> str | None:
    """Form a gloo group, as workers on GPUs also do beside NCCL's, and dissolve it."""
    context, patience = ray.train.get_context(), timedelta(seconds=SECONDS_TO_CONNECT)
    rank, size = context.get_world_rank(), context.get_world_size()
    try:
        store = dist.TCPStore(leader, port, size, rank == 0, patience)  # type: ignore[attr-defined]
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=patience)
        dist.barrier()
        dist.destroy_process_group()
    except RuntimeError as error:
        return (
            f"The worker on {ray.util.get_node_ip_address()} can't reach the others through the "
            f"interface {os.environ.get(_INTERFACE, 'of its host name')}. Open all TCP ports "
            f"between the nodes, or name another in {_INTERFACE}. {shorten(str(error), 300)}"
        )
    return None
