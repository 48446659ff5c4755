"""`make chaos`: a run in an object store, on two nodes, while things break."""

import signal
import time

import pytest

from recsys.storage import files
from tests.distributed import test_prometheus
from tests.distributed.watched import LONG
from tests.support import NO_DROPOUT

pytestmark = [pytest.mark.chaos, pytest.mark.ray]

test_a_killed_worker = test_prometheus.test_a_killed_worker_is_replaced_and_all_of_it_is_scraped


@pytest.fixture
def node(cluster):
    """The second node, which is started anew after the test."""
    # An elastic run starts on the nodes that Ray has counted, which it does every 20 seconds.
    time.sleep(21)
    yield cluster.node
    cluster.node.kill()
    cluster.node.start()


@pytest.mark.parametrize("sharded", [False, True], ids=["copied", "sharded"])
def test_a_killed_node_leaves_fewer_workers(watched, node, sharded):
    with watched.running(LONG | NO_DROPOUT | {"train.shard_table": sharded}, workers="1:2"):
        watched.wait_for_checkpoint()
        node.kill()

    assert "Training on 2 CPU workers" in watched.errors and "on 1 CPU worker" in watched.errors
    watched.assert_like_one_process(LONG | NO_DROPOUT)


def test_a_killed_driver_and_a_truncated_checkpoint(watched):
    with watched.running(status=-signal.SIGKILL):
        watched.wait_for_checkpoint(count=2)
        watched.driver.kill()
    time.sleep(10)  # Its workers end.
    *_, before, newest = watched.checkpoints.steps()
    weights = watched.checkpoints.path(newest) / "model.safetensors"
    with files.replacing(weights) as partial:
        partial.write_bytes(files.read_bytes(weights)[:-100])
    with watched.running():
        pass

    assert "is damaged" in watched.errors and f"Resuming after step {before} " in watched.errors
    watched.assert_undisturbed()


def test_a_killed_driver_is_resubmitted_at_once(watched):
    with watched.running(status=-signal.SIGKILL):
        watched.wait_for_checkpoint()
        watched.driver.kill()
    with watched.running():
        pass

    assert "Resuming after step" in watched.errors
    watched.assert_undisturbed()


def test_the_store_stops_for_ten_seconds(watched, minio):
    with watched.running():
        watched.wait_for_checkpoint()
        minio.stop()
        time.sleep(10)
        assert watched.driver.poll() is None
        minio.start()

    assert "restarted" not in watched.errors
    watched.assert_undisturbed()


def test_a_drain_notice_and_sigterm_each_save_a_checkpoint(watched, node):
    endless = {"train.epochs": 10**6, "eval.every_steps": 10**6, "train.checkpoint_every": 10**6}
    with watched.running(endless, workers="1:2", status=143):
        assert any("2 CPU workers" in line for line in watched.driver.stderr)
        node.process.terminate()  # Ray then drains the node.
        watched.wait_for_checkpoint()
        [step] = watched.checkpoints.steps()
        resumed = f"Resuming after step {step:,} on 1 CPU worker"
        assert any(resumed in line for line in watched.driver.stderr)
        time.sleep(1)
        watched.driver.terminate()

    assert len(watched.checkpoints.steps()) == 2
