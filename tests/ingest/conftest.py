import pytest

from tests.support import NO_SPLITS, prepared, sessions_in


@pytest.fixture
def read(tmp_path):
    """The sessions of a log, by id. Text or bytes are saved under `name` first."""

    def read(log, name="log.csv", **options):
        if isinstance(log, str | bytes):
            (tmp_path / name).write_bytes(log.encode() if isinstance(log, str) else log)
            log = tmp_path / name
        return sessions_in(prepared(tmp_path / "out", log, **NO_SPLITS, **options), "train")

    return read
