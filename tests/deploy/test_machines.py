"""The image and the config of `ray up`, as far as they can be tried without Docker or a cloud."""

import json
import os
import shutil
import subprocess
import venv

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.support import ROOT, SMALL, set_options


def test_ray_up_takes_the_config_and_installs_nothing():
    config = prepare_config(yaml.safe_load((ROOT / "cluster" / "aws.yaml").read_text()))

    validate_config(config)
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []
    workers, options = config["available_node_types"]["gpu"], config["docker"]["run_options"]
    for kind, amount in workers["resources"].items():
        assert f"--env RECSYS_CLUSTER_MAX_{kind}S={amount * workers['max_workers']}" in options
    with pytest.raises(Exception, match="max_wrokers"):
        validate_config(config | {"max_wrokers": 1})


@pytest.mark.skipif(not shutil.which("setsid"), reason="setsid is not installed")
def test_a_node_that_cannot_start_fails_its_start_command(tmp_path):
    command = [ROOT / "cluster" / "node.sh", "sh", "-c", "echo no head; exit 1"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    outcome = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert (outcome.returncode, outcome.stderr) == (1, "no head\n")


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_dockerfiles_install_steps_work_in_a_clean_environment(tmp_path):
    """Every COPY, and every RUN but the one for Debian's packages, in a new virtual environment."""
    venv.create(tmp_path / "python", with_pip=True)
    (app := tmp_path / "app").mkdir()
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment["PATH"] = f"{tmp_path / 'python' / 'bin'}{os.pathsep}{os.defpath}"

    def run(*command):
        return subprocess.check_output(command, cwd=app, env=environment, text=True)

    context = (ROOT / ".dockerignore").read_text().split()
    for line in (ROOT / "cluster" / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "RUN" and "apt-get" not in rest:
            run("sh", "-c", rest)
        elif instruction == "COPY":
            *sources, target = rest.split()
            for source in sources:
                assert f"!{source}" in context
                (app / target).mkdir(parents=True, exist_ok=True)
                if (ROOT / source).is_dir():
                    shutil.copytree(ROOT / source, app / target, dirs_exist_ok=True)
                else:
                    shutil.copy(ROOT / source, app / target)

    assert os.access(app / "cluster" / "node.sh", os.X_OK)
    assert sorted(path.name for path in app.iterdir()) == ["cluster", "constraints.txt", "jobs"]
    assert "--metrics-port" in run("python", "jobs/train_gngode.py", "--help")
    run("sh", "-c", "pip check && ray --version && tensorboard --version")
    trained = run("recsys", "train", "gng-ode", *set_options(SMALL), "--json")
    assert json.loads(trained)["test"]["hr@20"] > 0.1
