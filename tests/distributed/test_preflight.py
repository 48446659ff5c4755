import re
import sys
from dataclasses import replace

import pytest

from recsys.distributed.preflight import interface_of
from tests.distributed.watched import training
from tests.machine import new_machine
from tests.support import ROOT, free_ports


def test_an_address_leads_to_its_interface():
    assert interface_of("127.0.0.1") == ("lo" if sys.platform == "linux" else "lo0")
    assert interface_of("127.0.1.1") is None


def test_no_private_module_of_ray_is_imported():
    sources = [file for folder in ("recsys", "cluster") for file in (ROOT / folder).rglob("*.py")]

    assert [f for f in sources if re.search(r"\bray(\.\w+)*\._", f.read_text())] == []


@pytest.mark.ray
@pytest.mark.slow
def test_a_worker_whose_gpu_torch_cannot_use_says_so(dataset, tmp_path):
    """Ray is told of a GPU that the test's machine hides, or doesn't have."""
    script = (sys.executable, "cluster/local.py", "--state", tmp_path / "state")
    port, dashboard = free_ports(2)
    options = ("--port", port, "--dashboard-port", dashboard, "--num-cpus=1", "--num-gpus=1")
    with new_machine() as machine:
        try:
            head = replace(machine, extra={"CUDA_VISIBLE_DEVICES": "99"})
            head.run(*script, "start", *options, "--object-store-memory=200000000")
            errors = machine.run(*training(dataset.path, tmp_path / "run", {}, "auto"), status=2)
        finally:
            machine.run(*script, "stop")
        assert not (machine.home / "ray" / "ray_current_cluster").exists()

    assert "Error: The node 127.0.0.1 has a GPU that torch can't use" in errors
    assert "Traceback" not in errors and "restart" not in errors
