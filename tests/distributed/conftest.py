import contextlib
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import recsys
from recsys.data.synthetic import shop
from tests.distributed.watched import Watched
from tests.machine import Machine, new_machine
from tests.support import free_ports

SMALL_STORE = "--object-store-memory=200000000"

# One switch both keeps Ray on loopback and has `ray start` refuse a second node. This parts them.
RAY_ON_LOOPBACK = """
from types import SimpleNamespace
from ray.scripts import scripts
scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants))
scripts.ray_constants.ENABLE_RAY_CLUSTER = True
scripts.main()
"""


@dataclass
class Node:
    """Where the system allows a mount namespace, it doesn't see what the `hidden` folders hold."""

    machine: Machine
    port: int
    hidden: list[Path]
    process: subprocess.Popen | None = None

    def start(self):
        command = [sys.executable, "-c", RAY_ON_LOOPBACK, "start", "--block", "--num-cpus=1"]
        command += [
            f"--address=127.0.0.1:{self.port}",
            "--dashboard-agent-listen-port=0",
            SMALL_STORE,
        ]
        mounts = [shlex.join(["mount", "-t", "tmpfs", "own", str(each)]) for each in self.hidden]
        apart = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
        for folder in self.hidden:
            folder.mkdir(exist_ok=True)
        if shutil.which("unshare") and not subprocess.run([*apart, mounts[0]]).returncode:
            command = [*apart, "; ".join([*mounts, f"exec {shlex.join(command)}"])]
        self.process = self.machine.start(*command)
        started = any("Ray runtime started" in line for line in self.process.stdout)
        assert started, self.process.stderr.read()

    def family(self):
        return [root := psutil.Process(self.process.pid), *root.children(recursive=True)]

    def kill(self):
        if self.process:
            with self.process:
                for each in self.family() if self.process.poll() is None else []:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        each.send_signal(signal.SIGKILL)
            self.process = None


@dataclass(frozen=True)
class Cluster:
    printed: str  # by the head's script
    node: Node


@pytest.fixture(scope="package")
def machine():
    with new_machine() as machine:
        yield machine


@pytest.fixture(scope="package")
def cluster(machine, tmp_path_factory):
    """A head as `make cluster` starts it, and a second node. Each has one CPU."""
    port, dashboard = free_ports(2)
    script = (sys.executable, "cluster/local.py", "--state", machine.home / "state")
    node = Node(machine, port, hidden=[machine.home / "runs", tmp_path_factory.getbasetemp()])
    try:
        ports = ("--port", port, "--dashboard-port", dashboard)
        printed = machine.run(*script, "start", *ports, "--num-cpus=1", SMALL_STORE)
        node.start()
        yield Cluster(printed, node)
    finally:
        node.kill()
        machine.run(*script, "stop")


@pytest.fixture
def watched(machine, cluster, dataset, s3, tmp_path):
    recsys.prepare(shop(400), s3("data"))
    return Watched(machine, dataset, s3("data"), s3("run"), tmp_path)
