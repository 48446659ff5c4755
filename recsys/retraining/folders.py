"""Name the job's exports and runs, and delete the old ones."""

import hashlib
import json
import re
import uuid

from recsys.data.times import format_time
from recsys.recommender.export_folder import list_exports
from recsys.runs.layout import CONFIG
from recsys.storage import files
from recsys.storage.files import StoragePath

_OWN_NAME = re.compile(r"retrained-\d{4}-\d\d-\d\d-[0-9a-f]{8}")


def new_export_name(end: int) -> str:
    """A name with the date of the log's last row. No two tries share one."""
    return f"retrained-{format_time(end)[:10]}-{uuid.uuid4().hex[:8]}"


def remove_old_exports(folder: StoragePath, keep: int, live: StoragePath) -> list[str]:
    """Delete this job's exports, except the `keep` newest complete ones and the `live` one."""
    kept = [*list_exports(folder)[:keep], live]
    old = [p for p in files.children(folder) if _OWN_NAME.fullmatch(p.name) and p not in kept]
    for path in old:
        files.remove(path / CONFIG)  # First, so that a half-deleted export never looks complete.
        files.remove(path)
    return sorted(map(str, old))


def keep_only_run(exports: StoragePath, identity: object) -> StoragePath:
    """Delete the job's runs but the one with this `identity`, and return that one's folder."""
    runs = files.default_folder("retraining", str(exports))
    name = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
    for path in files.children(runs):
        if path.name != name:
            files.remove(path)
    return runs / name
