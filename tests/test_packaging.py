"""The package works where the checkout is not."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support import ROOT, SMALL, set_options

pytestmark = [
    pytest.mark.packaging,
    pytest.mark.skipif(not shutil.which("git"), reason="git is not installed"),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout"),
]


def built_wheel(folder):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_installed_package_trains(tmp_path, source):
    # The new environment borrows this one's dependencies, but not its editable recsys.
    venv.create(tmp_path, symlinks=True)
    packages = next(tmp_path.glob("lib/python*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(program, *arguments):
        command = [tmp_path / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    run("python", "-m", "pip", "install", *offline, source(tmp_path / "dist"))

    assert run("python", "-c", "import recsys; print(recsys.__file__)").startswith(str(packages))
    settings = set_options(SMALL | {"train.max_steps": 3})
    result = json.loads(run("recsys", "train", "gng-ode", "--out", "run", *settings, "--json"))
    assert result["steps"] == 3
