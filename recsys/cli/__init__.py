"""The command line: argument parsing and printing."""

import logging
import os
import sys
from collections.abc import Callable, Sequence

from recsys.cli.commands import app_for, job_for
from recsys.cli.options import option_for
from recsys.core.arguments import arguments_spelled
from recsys.core.errors import InputError, is_full_disk
from recsys.core.threads import share_busy_cores

_FULL = "Make room on the disk of the output, or of $TMPDIR, and run the same command again."


def main(arguments: Sequence[str] | None = None) -> None:
    # Otherwise Arrow's allocator reserves 1 GiB at startup, which counts against `ulimit -d`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    arguments = sys.argv[1:] if arguments is None else arguments
    if "--help" not in arguments:
        share_busy_cores()
    _run(lambda: app_for(arguments)(arguments, prog_name="recsys"))


def train_job(model: str, task: str | None = None) -> None:
    """Run `recsys train MODEL` with a job script's arguments, on Ray workers by default."""
    _run(job_for(model, task))


def _run(app: Callable[[], None]) -> None:
    """Run the app. Exit codes: 0 success, 2 bad input, 1 system error, 130 Ctrl-C."""
    log = logging.getLogger("recsys")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        with arguments_spelled(option_for):
            app()
    except (InputError, OSError, MemoryError) as error:
        print(f"Error: {str(error) or 'out of memory'}", file=sys.stderr)
        if is_full_disk(error):
            print(_FULL, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
