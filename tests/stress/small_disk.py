"""Runs commands onto a real disk that is too small, or read-only. It needs a mount namespace."""

import gc
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from recsys.cli import main


def run(command):
    """Its exit status, stdout and stderr. A traceback ends this program."""
    with redirect_stdout(out := io.StringIO()), redirect_stderr(err := io.StringIO()):
        try:
            main([*command, "--json"])
        except SystemExit as end:
            return {"status": end.code or 0, "out": out.getvalue(), "err": err.getvalue()}


def remount(disk, options):
    # Arrow leaves a file open if it can't write the footer. A real command would have exited.
    gc.collect()
    subprocess.run(["mount", "-o", f"remount,{options}", disk], check=True)


def attempts(disk, command, sizes):
    """For each size, the outcome, and then that of the same command once there is room."""
    for size in sizes:
        remount(disk, "ro" if size == "read-only" else f"size={size}")
        first = run(command)
        remount(disk, "rw,size=100m")
        yield {"size": size, "first": first, "then": run(command)}
        for path in Path(disk).iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()


if __name__ == "__main__":
    disk, plans = sys.argv[1], json.loads(sys.argv[2])
    subprocess.run(["mount", "-t", "tmpfs", "small", disk], check=True)
    found = {}
    for name, (command, sizes) in plans.items():
        tempfile.tempdir = disk if name == "temporary" else None
        os.environ["RECSYS_RUNS"] = disk
        found[name] = list(attempts(disk, command, sizes))
    print(json.dumps(found))
