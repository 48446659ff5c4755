import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import PROGRAMS, ROOT, heed_ctrl_c


@dataclass(frozen=True)
class Machine:
    """Runs commands as a user with a home, a Ray token and Ray's files of their own."""

    home: Path

    @property
    def environment(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        return inherited | {
            "HOME": str(self.home),
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "CUDA_VISIBLE_DEVICES": "",
            "RAY_TMPDIR": str(self.home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, keeps Ray on loopback.
            "RECSYS_RUNS": str(self.home / "runs"),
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


@pytest.fixture(scope="package")
def machine():
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks the clouds' metadata addresses where it is running.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        yield Machine(Path(home))


@pytest.fixture(scope="module")
def head(machine):
    """A head with two CPUs, as `make cluster` starts it. Yields what that prints."""
    with socket.socket() as one, socket.socket() as other:
        one.bind(("127.0.0.1", 0))
        other.bind(("127.0.0.1", 0))
        ports = ("--port", one.getsockname()[1], "--dashboard-port", other.getsockname()[1])
    script = (sys.executable, "cluster/local.py", "--state", machine.home / "state")
    try:
        yield machine.run(*script, "start", *ports, "--num-cpus=2")
    finally:
        machine.run(*script, "stop")
