import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest

import recsys
from recsys.data.synthetic import shop
from tests.distributed.watched import Watched
from tests.support import PROGRAMS, ROOT, free_ports, heed_ctrl_c

SMALL_STORE = "--object-store-memory=200000000"

# One switch both keeps Ray on loopback and has `ray start` refuse a second node. This parts them.
RAY_ON_LOOPBACK = """
from types import SimpleNamespace
from ray.scripts import scripts
scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants))
scripts.ray_constants.ENABLE_RAY_CLUSTER = True
scripts.main()
"""


@dataclass(frozen=True)
class Machine:
    """Runs commands as a user with a home, a Ray token and Ray's files of their own."""

    home: Path
    extra: dict[str, str] = field(default_factory=dict)

    @property
    def site(self):
        """Where a test may install a package for every node."""
        (folder := self.home / "site").mkdir(exist_ok=True)
        return folder

    @property
    def environment(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        return inherited | {
            "HOME": str(self.home),
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(
                [str(self.site), *filter(None, [os.getenv("PYTHONPATH")])]
            ),
            "PYTHONUNBUFFERED": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
            "RAY_TMPDIR": str(self.home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, keeps Ray on loopback.
            "RECSYS_RUNS": str(self.home / "runs"),
            **self.extra,
        }

    def start(self, *command):
        return subprocess.Popen(
            [str(part) for part in command],
            cwd=ROOT,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=heed_ctrl_c,
        )

    def run(self, *command, status=0):
        with self.start(*command) as process:
            try:
                out, err = process.communicate(timeout=300)
            finally:
                process.kill()
        assert process.returncode == status, out + err
        return out if status == 0 else err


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
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks the clouds' metadata addresses where it is running.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        yield Machine(Path(home))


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
