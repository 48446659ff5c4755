"""The README and the pages under docs/ say what works."""

import glob
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest

from recsys.distributed import cluster, train
from recsys.parallel.group import launch_here
from recsys.serving.reloader import Reloader
from recsys.storage import files
from tests.example import install_example
from tests.servers import need
from tests.serving.support import serving
from tests.support import ROOT, slow, tuning_here

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = {
    r"(head=\$\()?kubectl |helm ": "needs KubeRay at work. tests/deploy applies the manifests",
    r"(pip install boto3.*)?ray (up|dashboard) ": "needs AWS. tests/deploy checks the schema",
    r"prometheus |ln -s .*ray_token|curl \S*:9464": "tests/distributed scrapes a run so",
    r"pip install '\.\[(mlflow|serve)\]'": "`make install` has done it",
    r"source \.venv/bin/activate": "the tests run in that environment",
    r"recsys check": "tests/cli runs it",
    r"(\w+=\S+ |peers/bin/)?python (benchmarks/|-m venv)": "takes minutes, or real data",
}
SHORTER = {
    "train": "--set train.max_steps=2",
    "tune": "--set train.max_steps=2 --trials 2 --seeds 2",
    "experiment": "--set train.max_steps=2 --set model.dim=16 --seeds 1",
    "retrain": "--set train.max_steps=2 --force",  # Two steps may well give a worse model.
    "bench": "--set model.dim=16 --seconds 0",
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
pytestmark = pytest.mark.xdist_group("manual")


def examples_in(page):
    """Each block of Python, and each command with its continued lines."""
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            yield language, block
            continue
        joined = re.sub(r"\\\n|(?<=[|'])\n(?= )", " ", block)
        lines = (re.sub(r"(^| +)# .*", "", line) for line in joined.splitlines())
        yield from ((language, line) for line in lines if line)


def filled_in(command):
    """The results' commands have placeholders, and optional parts in brackets."""
    data = "data/orders" if "gode-cf" in command else "data/shop"
    for pattern, value in {
        "DATASET": data,
        "MODEL": "gng-ode",
        "SEED": "1",
        "STUDY": "solvers",
        r"\[(--.*?)\]": r"\1",
        r"\$PWD": os.getcwd(),  # noqa: PTH109
        "(?<= )(?=(experiments|jobs|benchmarks)/)": f"{ROOT}/",
    }.items():
        command = re.sub(pattern, value, command)
    return command


@pytest.fixture
def curl(monkeypatch, tmp_path):
    """`recsys serve` only loads its model here. Its process starts when `curl` needs it."""
    waiting, servers = [], []

    def serve(place, host, port, catalogue, poll_seconds):
        place, catalogue = tmp_path / place, catalogue and str(tmp_path / catalogue)
        reloader = Reloader(str(place), catalogue, Path(tempfile.mkdtemp(dir=tmp_path)))
        assert reloader.poll_model() and reloader.live
        waiting[:] = [place, *(("--catalogue", catalogue) if catalogue else ())]

    def run(words):
        need("curl")
        if waiting:
            servers.append(stack.enter_context(serving(*waiting)))
            waiting.clear()
        own = f"127.0.0.1:{servers[-1].port}"
        words = [re.sub(r"(localhost|127\.0\.0\.1):8000", own, word) for word in words]
        assert own in " ".join(words), "A page may only ask the server that it has started."
        return subprocess.check_output(["curl", "--fail", "--noproxy", "*", *words], text=True)

    monkeypatch.setattr("recsys.serving.server.serve", serve)
    with ExitStack() as stack:
        yield run


@pytest.fixture
def shell(cli, curl, monkeypatch, capsys, request, tmp_path):
    def recsys(*words):
        return cli(*words, *shlex.split(SHORTER.get(words[0], "")))

    def job(script, *words):
        options = SHORTER["tune" if script.endswith("tune.py") else "train"]
        monkeypatch.setattr(sys, "argv", [script, *words, *shlex.split(options)])
        with pytest.raises(SystemExit) as end:
            runpy.run_path(script, run_name="__main__")
        assert not end.value.code, capsys.readouterr().err

    def run(line):
        command, _, piped = filled_in(line).partition(" | ")
        if "s3://shop/clicks/" in command:
            address = request.getfixturevalue("s3")
            files.copy(tmp_path / "clicks.csv", files.storage_path(address("clicks/part-0.csv")))
            command = command.replace("s3://shop/clicks/", shlex.quote(address("clicks/")))
        words = shlex.split(command)
        while "=" in words[0]:
            monkeypatch.setenv(*words.pop(0).split("=", 1))
        match [each for word in words for each in sorted(glob.glob(word)) or [word]]:  # noqa: PTH207
            case ["make", target]:
                subprocess.run(["make", "-n", target], cwd=ROOT, check=True)
            case ["pip", "install", "examples/own-models"]:
                install_example(tmp_path / "site")
                monkeypatch.syspath_prepend(tmp_path / "site")
            case ["ray", "job", "submit", *rest]:
                job(*rest[rest.index("python") + 1 :])
            case ["python", "examples/shop.py", folder]:
                runpy.run_path(ROOT / "examples/shop.py")["main"](Path(folder))
            case ["cp", source, target]:
                shutil.copy(source, target)
            case ["curl", *rest]:
                printed = curl(rest)
            case ["recsys", *rest]:
                outcome = recsys(*rest)
                assert outcome.status == 0, f"{line}\n{outcome.err}"
                printed = outcome.out
            case _:
                pytest.fail(f"Teach this test to run `{line}`, or say in NOT_RUN why it can't.")
        if piped:
            need("jq")
            piped = re.sub(r"^\s*python", sys.executable, piped)
            subprocess.run(piped, shell=True, input=printed, text=True, check=True)

    return run


@pytest.fixture
def ray_here(monkeypatch):
    def launch(work, observer, placement, **folders):
        return launch_here(work, observer, "cpu", **folders)

    monkeypatch.setattr(cluster, "connected", nullcontext)
    monkeypatch.setattr(cluster, "resources", lambda: cluster.Resources({"CPU": 64}, {}))
    monkeypatch.setattr(train, "launch", launch)
    with tuning_here():
        yield


@pytest.mark.usefixtures("ray_here")
@pytest.mark.parametrize(
    "page", [slow(p, when=p.stem == "results", id=p.stem) for p in PAGES if any(examples_in(p))]
)
def test_the_examples_run(page, examples, shell, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    for own in re.findall(r"--out (runs/\S+)", page.read_text()):
        shutil.rmtree(tmp_path / own, ignore_errors=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recsys.workflows.bench._ROUNDS", 1)
    monkeypatch.setenv("RECSYS_RUNS", str(tmp_path / "default"))

    for language, text in examples_in(page):
        if language == "python":
            exec(text, {})
        elif not any(re.match(pattern, text) for pattern in NOT_RUN):
            shell(text.replace("--metrics-port 9464", "--metrics-port 0"))


@each_page
def test_every_link_leads_somewhere(page):
    def anchors(file):
        titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [(f, a) for f, a in targets if not f.exists() or (a and a not in anchors(f))] == []


@each_page
def test_every_option_and_setting_that_it_names_exists(page):
    promised = (ROOT / "tests/promises/surface.txt").read_text()
    named = re.findall(r"`((?:model|train|eval)\.\w+|--[a-z-]+)[` =]", page.read_text())
    others = {"--help", "--version", "--working-dir", "--part", "model.safetensors"}

    unknown = {n for n in named if not re.search(rf" {re.escape(n)}(=|$)", promised, re.MULTILINE)}
    assert {name for name in unknown - others if not name.endswith(("parquet", "txt"))} == set()
