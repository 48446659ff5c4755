"""Start or stop a Ray head on this machine. Unknown options go on to `ray start`.

Stopping ends only the head that this script started, unlike `ray stop`.
"""

import argparse
import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil

HOST = "127.0.0.1"
ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(sys.executable).parent
START_SECONDS = 120


def running_head(state: Path) -> psutil.Process | None:
    """The head, if it is alive. Its start time tells it from a later process with the same id."""
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        pid, started = (state / "head").read_text().split()
        head = psutil.Process(int(pid))
        if abs(head.create_time() - float(started)) < 2 and head.status() != psutil.STATUS_ZOMBIE:
            return head
    return None


def start(state: Path, port: int, dashboard_port: int, ray_options: list[str]) -> None:
    for wanted in (port, dashboard_port):
        with socket.socket() as probe:
            if probe.connect_ex((HOST, wanted)) == 0:
                sys.exit(f"Port {wanted} is in use. Is another Ray head running?")
    # A job's `python` must be this one, and a bare job's working folder is the head's.
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
    environment["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"] = "0"  # Else stopping waits for 30 s.
    environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Else Ray listens on every interface.
    ray = str(PROGRAMS / "ray")
    subprocess.run([ray, "get-auth-token", "--generate"], check=True, capture_output=True)
    command = [
        *(ray, "start", "--head", "--block", "--disable-usage-stats"),
        *(f"--node-ip-address={HOST}", f"--port={port}"),
        *(f"--dashboard-host={HOST}", f"--dashboard-port={dashboard_port}", *ray_options),
    ]
    state.mkdir(parents=True, exist_ok=True)
    with (state / "head.log").open("w") as log:
        head = psutil.Popen(
            command,
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (state / "head").write_text(f"{head.pid} {head.create_time()}")
    deadline = time.monotonic() + START_SECONDS
    while not is_ready(dashboard_port, state):
        if head.poll() is not None or time.monotonic() > deadline:
            stop(state)
            sys.exit(f"Ray did not start:\n{(state / 'head.log').read_text()}")
        time.sleep(0.5)


def is_ready(dashboard_port: int, state: Path) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"http://{HOST}:{dashboard_port}/api/gcs_healthz", timeout=5).close()
    except OSError:
        return False
    return "Ray runtime started" in (state / "head.log").read_text()


def stop(state: Path) -> None:
    if head := running_head(state):
        children = head.children(recursive=True)
        head.terminate()
        psutil.wait_procs([head], timeout=30)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(head.pid, signal.SIGKILL)
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        # Ray leaves the head's address behind, and the next `ray.init()` would try to join it.
        usual = os.environ.get("TMPDIR", "/tmp") if sys.platform == "linux" else "/tmp"
        Path(os.environ.get("RAY_TMPDIR", usual), "ray/ray_current_cluster").unlink(missing_ok=True)
    (state / "head").unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("--port", type=int, default=6379)
    parser.add_argument("--dashboard-port", type=int, default=8265)
    parser.add_argument("--state", type=Path, default=ROOT / ".cluster", help="for its id and log")
    options, ray_options = parser.parse_known_args()
    if options.action == "stop":
        print("Stopping the Ray head." if running_head(options.state) else "No head is running.")
        stop(options.state)
        return
    if not running_head(options.state):
        start(options.state, options.port, options.dashboard_port, ray_options)
    ray, dashboard = shlex.quote(str(PROGRAMS / "ray")), f"http://{HOST}:{options.dashboard_port}"
    print("A Ray head is running.")
    print(f"  Submit:     {ray} job submit --address {dashboard} -- python jobs/train_gngode.py")
    print(f"  Dashboard:  {dashboard} (its token: {ray} get-auth-token)")
    print("  Stop:       make cluster-stop")


if __name__ == "__main__":
    main()
