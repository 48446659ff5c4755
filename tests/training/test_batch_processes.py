import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from recsys.data.batch import SessionBatch
from recsys.testing.samples import random_examples
from recsys.training import batch_processes as module
from recsys.training.batch_processes import builders
from recsys.training.packed import Packed
from tests.support import quick_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has builders")


class Inputs(NamedTuple):
    values: torch.Tensor
    more: object = None


def numbered(job):
    return Inputs(torch.arange(job * 10), [torch.tensor(os.getpid())])


def test_packed_inputs_come_back_as_they_were():
    twice = torch.rand(3, 5).T
    inputs = Inputs(twice, (twice, torch.zeros(0, 2), torch.tensor([True]), 7, None))
    packed = Packed.of(inputs)

    assert_close(packed.unpacked(), inputs)
    assert len(packed.data) == 2 * 256
    assert packed.layout == Packed.of(inputs._replace(values=twice)).layout
    assert packed.layout != Packed.of(inputs._replace(more=(*inputs.more[:3], 8, None))).layout


@given(st.integers(0, 99), st.lists(st.integers(0, 7), min_size=1))
def test_examples_travel_with_only_their_own_sessions(seed, chosen):
    examples = random_examples(seed, sessions=30)[np.array(chosen)]
    sent = pickle.loads(pickle.dumps(examples))

    np.testing.assert_equal(*(vars(SessionBatch.pack(each, 9)) for each in (sent, examples)))
    for n in range(len(chosen)):
        later = [each.items[each.stop[n] : each.end[n]] for each in (sent, examples)]
        np.testing.assert_equal(*later)
    assert len(sent.items) < len(examples.items) / 2


def test_batches_come_in_order_also_those_too_large_for_a_slot(monkeypatch):
    monkeypatch.setattr(module, "_SLOT_BYTES", 2048)
    with builders(numbered, 3) as in_order:
        for expected, (job, packed) in enumerate(islice(in_order(count()), 60)):
            values, [process] = packed.unpacked()
            assert (job, values.tolist()) == (expected, list(range(10 * expected)))
            assert process != os.getpid()


def test_a_builders_error_is_raised():
    with builders(lambda job: numbered(1 // job), 2) as in_order, pytest.raises(ZeroDivisionError):
        next(in_order(count()))


def test_builders_outlast_a_request_to_stop_and_their_death_is_named():
    with builders(numbered, 2) as in_order:
        results = in_order(count())
        builder = int(next(results)[1].unpacked().more[0])
        subprocess.run(f"kill -INT {builder}; kill -TERM {builder}", shell=True, check=True)
        assert len(list(islice(results, 50))) == 50
        os.kill(builder, signal.SIGKILL)
        with pytest.raises(OSError, match="builds batches was killed"):
            list(islice(results, 10_000))


def build_and_wait(connection):
    with builders(numbered, 2):
        connection.send([each.pid for each in multiprocessing.active_children()])
        connection.recv()


def test_builders_end_with_a_killed_run():
    ours, theirs = quick_processes().Pipe()
    (run := quick_processes().Process(target=build_and_wait, args=(theirs,))).start()
    processes = [psutil.Process(pid) for pid in ours.recv()]
    run.kill()
    _, left = psutil.wait_procs(processes, timeout=10)

    assert len(processes) == 2
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []
