"""The command that answers requests over HTTP."""

from importlib.util import find_spec
from typing import Annotated

from typer import Argument, Option

from recsys.core.errors import InputError

_LONGEST_POLL = 86_400


def serve(
    run: Annotated[
        str, Argument(metavar="RUN|FOLDER", help="A run, an export, or a folder of exports.")
    ],
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Other addresses need a token in $RECSYS_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes any free one.")] = 8000,
    catalogue: Annotated[
        str | None, Option(metavar="FILE", help="Today's catalogue. Changes to it are followed.")
    ] = None,
    poll: Annotated[
        float, Option(metavar="SECONDS", help="How often to look for a new model or catalogue.")
    ] = 2,
) -> None:
    """Answer requests over HTTP, and follow new models and stock."""
    if not 0 < poll <= _LONGEST_POLL:
        raise InputError(
            f"--poll must be above 0 and at most {_LONGEST_POLL:,} seconds, not {poll}."
        )
    if not all(map(find_spec, ("fastapi", "httptools", "uvicorn"))):
        raise InputError(
            "The server needs the extra `serve`. In recsys's folder, run: pip install '.[serve]'"
        )
    from recsys.serving import server

    server.serve(run, host, port, catalogue, poll)
