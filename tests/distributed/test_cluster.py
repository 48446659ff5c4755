import json
from pathlib import Path

import pytest

from recsys import InputError
from recsys.distributed.cluster import Placement, Resources, check_lasting, choose_placement
from recsys.distributed.slots import slots_for
from recsys.search.options import SearchOptions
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
    assert choose_placement(workers, device, Resources(present, possible)) == Placement(*expected)


@pytest.mark.parametrize(
    ("workers", "device", "possible", "message"),
    [
        ((9, 12), "auto", {"GPU": 8}, "need a GPU each.*at most 8"),
        ((1, 1), "cuda", {}, "has none"),
    ],
)
def test_what_no_autoscaler_can_meet_is_refused(workers, device, possible, message):
    with pytest.raises(InputError, match=message):
        choose_placement(workers, device, Resources({"CPU": 16}, possible))


@pytest.mark.parametrize(
    ("present", "possible", "options", "expected"),
    [
        ({"CPU": 16}, {}, {}, "16 at a time, each on one CPU"),
        ({"CPU": 16}, {}, {"concurrency": 3}, "3 at a time"),
        ({"CPU": 2}, {}, {"concurrency": 3}, "2 at a time"),
        ({"CPU": 16, "GPU": 2}, {}, {"per_gpu": 3}, "6 at a time, each on 33% of a GPU"),
        ({"CPU": 5, "GPU": 2}, {}, {}, "5 at a time"),
        ({"CPU": 64, "GPU": 7}, {}, {"workers": 2}, "3 at a time, each on 2 GPU worker"),
        ({"CPU": 2}, {}, {"workers": 2}, "1 at a time, each on 2 CPU worker"),
        ({}, {"CPU": 999, "GPU": 99}, {}, "8 at a time"),
    ],
)
def test_no_more_trials_start_than_fit(present, possible, options, expected):
    usual = {"workers": None, "device": "auto", "per_gpu": 4, "concurrency": None}
    chosen = SearchOptions.model_construct(**usual | options)

    assert str(slots_for(Resources(present, possible), chosen)).startswith(expected)


def test_a_run_inside_a_jobs_temporary_folder_is_refused():
    with pytest.raises(InputError, match="would be lost"):
        check_lasting(Path("/ray/session/runtime_resources/working_dir_files/_ray_pkg_1/run"))


@pytest.mark.ray
@pytest.mark.slow
def test_without_a_cluster_workers_start_their_own(machine, dataset):
    options = ("--data", dataset.path, *set_options(SMALL), "--seconds", 0, "--json")
    figures = json.loads(machine.run("recsys", "bench", "gng-ode", "--workers", 1, *options))

    assert figures["workers"] == 1 and figures["examples_per_second"] > 0
