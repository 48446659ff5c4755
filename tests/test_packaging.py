"""The package works where the checkout is not."""

import filecmp
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import pyarrow.csv
import pytest

from recsys.data.synthetic import orders
from tests.machine import new_machine
from tests.serving.support import serving
from tests.support import ROOT, SMALL, free_ports, set_options

pytestmark = [
    pytest.mark.packaging,
    pytest.mark.xdist_group("packaging"),
    pytest.mark.skipif(not shutil.which("git"), reason="git is not installed"),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout"),
]


SHORT = set_options(SMALL | {"train.max_steps": 3})


def built_wheel(folder):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@dataclass(frozen=True)
class Installation:
    folder: Path
    environment: dict[str, str]

    def run(self, program, *arguments):
        command = [self.folder / "bin" / program, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)

    def train(self, *arguments):
        return json.loads(self.run("recsys", "train", *arguments, *SHORT, "--json"))


@pytest.fixture(scope="module", params=[built_wheel, pytest.param(git_url, marks=pytest.mark.slow)])
def installed(request, tmp_path_factory):
    """The new environment borrows this one's dependencies, but not its editable recsys."""
    venv.create(folder := tmp_path_factory.mktemp("installed"), symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    with new_machine() as machine:
        path = os.pathsep.join([str(folder / "bin"), machine.environment["PATH"]])
        own = Installation(folder, machine.environment | {"PYTHONPATH": "", "PATH": path})
        offline = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
        own.run("python", "-m", "pip", "install", *offline, request.param(folder / "dist"))
        location = own.run("python", "-c", "import recsys; print(recsys.__file__)")
        assert location.startswith(str(packages))
        page = "recsys/serving/page"
        assert not filecmp.dircmp(ROOT / page, packages / page).left_only
        yield own


def test_an_installed_package_goes_from_an_export_to_a_served_list(installed, tmp_path):
    pyarrow.csv.write_csv(orders(40), log := tmp_path / "orders.csv")
    result = installed.train("auto", "--data", log, "--out", tmp_path / "run")

    with serving(result["run"], python=installed.folder / "bin/python", cwd=tmp_path) as server:
        assert len(server.recommend(user="0", k=5).json["items"]) == 5
        assert server.get("/").status == 200


@pytest.mark.slow
def test_each_job_script_runs_on_an_installed_packages_cluster(installed):
    for scripts in "cluster", "jobs":
        shutil.copytree(ROOT / scripts, installed.folder / scripts)
    ray = installed.folder / "bin/ray"
    ray.write_text(f"#!{ray.with_name('python')}\nfrom ray.scripts.scripts import main\nmain()\n")
    ray.chmod(0o755)
    port, dashboard, agent = free_ports(3)
    cluster = ("python", "cluster/local.py", "--state", installed.folder / "state")
    submit = ("ray", "job", "submit", "--address", f"http://127.0.0.1:{dashboard}", "--", "python")
    try:
        ports = ("--port", port, "--dashboard-port", dashboard)
        ports += (f"--dashboard-agent-listen-port={agent}",)  # The usual one may be in use.
        installed.run(*cluster, "start", *ports, "--num-cpus=2", "--object-store-memory=200000000")
        trainers = sorted((installed.folder / "jobs").glob("train_*.py"))
        logs = [installed.run(*submit, script, *SHORT) for script in trainers]
        search = installed.run(*submit, "jobs/tune.py", "gode-cf", "--trials", 2, *SHORT)
    finally:
        installed.run(*cluster, "stop")

    assert ["on 2 CPU workers" in log and "Model: " in log for log in logs] == [True] * 3
    assert "Trial 1 " in search and "Model: " in search


@pytest.mark.slow
def test_an_installed_package_starts_its_own_workers(installed, tmp_path):
    result = installed.train("gng-ode", "--out", tmp_path, "--workers", 2)

    assert result["steps"] == 3 and result["test"]["ndcg@20"] > 0
