import gc
import json
import logging
import os
import shutil
import signal
import sys
from dataclasses import dataclass

import pytest
from hypothesis import settings

from recsys.cli import main
from recsys.data.synthetic import orders, shop
from tests import support
from tests.minio import KEYS, MinIO

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("quick")

os.environ |= KEYS | {"AWS_EC2_METADATA_DISABLED": "true"}
if sys.platform == "linux":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("ray"):
            item.add_marker(pytest.mark.xdist_group("ray"))


def pytest_collection_finish():
    gc.freeze()  # A full collection would walk through all of torch's objects, again and again.


@pytest.fixture(scope="session", autouse=True)
def runs_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECSYS_RUNS", str(folder := tmp_path_factory.mktemp("runs")))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heeded():
    """Under a shell's `&`, the tests would inherit that SIGINT is ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def no_wait_for_the_disk():
    """No test cuts the power. Processes that the tests start do wait."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """About 18 steps an epoch under `support.SMALL`."""
    return support.prepared(tmp_path_factory.mktemp("dataset"), shop(400))


@pytest.fixture(scope="session")
def trained(dataset, tmp_path_factory):
    """The result of an uninterrupted run under `support.SMALL`. Leave its folder as it is."""
    return support.train(dataset, tmp_path_factory.mktemp("trained"))


@pytest.fixture(scope="session")
def users_dataset(tmp_path_factory):
    """The same shop, of 100 users."""
    return support.prepared(tmp_path_factory.mktemp("users"), shop(400), task="collaborative")


@pytest.fixture(scope="session")
def users_trained(users_dataset, tmp_path_factory):
    return support.train(users_dataset, tmp_path_factory.mktemp("users_trained"))


@pytest.fixture(scope="session")
def orders_dataset(tmp_path_factory):
    """The histories of 100 of the shop's customers."""
    return support.prepared(tmp_path_factory.mktemp("orders"), orders(100), task="history")


@pytest.fixture
def released(tmp_path):
    """A copy of the folders that were written in format version 1."""
    return support.unpacked_release(1, tmp_path)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("minio is not installed")
    (server := MinIO(tmp_path_factory.mktemp("minio"))).start()
    yield server
    server.stop()


@pytest.fixture
def s3(minio):
    """From a key to its address, in a new bucket."""
    return minio.bucket()


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. A traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Outcome(exit_.value.code or 0, *capsys.readouterr())

    yield run
    logging.getLogger("recsys").handlers.clear()
    logging.getLogger("recsys").propagate = True
