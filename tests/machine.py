import os
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import PROGRAMS, ROOT, heed_ctrl_c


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
            "RAY_worker_niceness": "0",  # Or the other tests starve Ray's workers.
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


@contextmanager
def new_machine():
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks the clouds' metadata addresses where it is running.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        yield Machine(Path(home))
