import json
from pathlib import Path

import pytest

from recsys import InputError
from recsys.distributed.cluster import Placement, check_lasting, fit
from tests.support import SMALL, set_options


@pytest.mark.parametrize(
    ("workers", "device", "present", "possible", "expected"),
    [
        ("auto", "auto", {"CPU": 64, "GPU": 8}, {}, (8, 8, "GPU")),
        ("auto", "cpu", {"CPU": 64, "GPU": 8}, {}, (4, 4, "CPU")),
        ("auto", "auto", {"CPU": 2}, {}, (2, 2, "CPU")),
        ("auto", "auto", {"CPU": 2}, {"GPU": 8}, (1, 1, "GPU")),
        ((2, 99), "cpu", {"CPU": 2}, {}, (2, 99, "CPU")),
        ((8, 8), "cuda", {"CPU": 2}, {"GPU": 8}, (8, 8, "GPU")),
    ],
)
def test_workers_take_gpus_where_there_can_be_any(workers, device, present, possible, expected):
    assert fit(workers, device, present, possible) == Placement(*expected)


@pytest.mark.parametrize(
    ("workers", "device", "possible", "message"),
    [
        ((9, 12), "auto", {"GPU": 8}, "need a GPU each.*at most 8"),
        ((1, 1), "cuda", {}, "has none"),
    ],
)
def test_what_no_autoscaler_can_meet_is_refused(workers, device, possible, message):
    with pytest.raises(InputError, match=message):
        fit(workers, device, {"CPU": 16}, possible)


def test_a_run_inside_a_jobs_temporary_folder_is_refused():
    with pytest.raises(InputError, match="would be lost"):
        check_lasting(Path("/ray/session/runtime_resources/working_dir_files/_ray_pkg_1/run"))


@pytest.mark.ray
def test_without_a_cluster_workers_start_their_own(machine, dataset):
    options = ("--data", dataset.path, *set_options(SMALL), "--seconds", 0, "--json")
    figures = json.loads(machine.run("recsys", "bench", "gng-ode", "--workers", 1, *options))

    assert figures["workers"] == 1 and figures["examples_per_second"] > 0
