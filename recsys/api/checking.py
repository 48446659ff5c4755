"""`recsys check`. It is not part of the Python API."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recsys.api.launcher import launcher
from recsys.core.errors import InputError
from recsys.core.warning_list import lists_warnings
from recsys.core.workers import Workers, parse_workers


@lists_warnings
def check(device: str, workers: Workers) -> dict[str, Any]:
    from recsys.check.results import check_result
    from recsys.check.suite import Scratch, run_checks
    from recsys.core.devices import check_device
    from recsys.settings.resolve import resolve

    check_device(device)
    if workers is not None:
        parse_workers(workers)
    usual = resolve("session", "gng-ode", None, {}, has_validation=False)
    try:
        with (
            TemporaryDirectory(prefix="recsys-") as folder,
            launcher(workers, device, usual, [], True) as launch,
        ):
            found = launch(run_checks, scratch=Scratch(Path(folder)))
    except (InputError, OSError) as error:
        failed = check_result("device" if workers is None else "workers", False, str(error))
        found = {"checks": [failed], "speed": []}
    return {"passed": all(each["passed"] for each in found["checks"]), **found}
