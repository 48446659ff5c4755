import os
import signal

import pytest

import recsys
from recsys import InputError
from tests.support import history, losses, quick_processes, train

MLFLOW = {"train.observers": "mlflow", "train.checkpoint_every": 7}


class Diary(recsys.Observer):
    def __init__(self):
        self.calls = []
        for name in ("on_run", "on_start", "on_step", "on_result", "on_error"):
            setattr(self, name, lambda news, name=name: self.calls.append((name, news)))

    def names(self):
        return list(dict.fromkeys(name for name, _ in self.calls))


class Killer(recsys.Observer):
    def on_step(self, record):
        if record.step == 17:
            os.kill(os.getpid(), signal.SIGKILL)


def test_an_observer_hears_the_whole_run_under_one_id(dataset, tmp_path):
    first, second, other = Diary(), Diary(), Diary()
    train(dataset, tmp_path / "a", {"train.max_steps": 3}, observers=[first])
    result = train(dataset, tmp_path / "a", {"train.max_steps": 5}, observers=[second])
    recsys.train("popular", dataset.path, out=tmp_path / "b", observers=[other])

    assert first.names() == second.names() == ["on_run", "on_start", "on_step", "on_result"]
    run, start, *steps, last = (news for _, news in second.calls)
    assert (start.step, last) == (3, result) and list(run.history()) == history(tmp_path / "a")
    assert [each.loss for each in steps] == losses(tmp_path / "a")[3:]
    assert first.calls[0][1].id == run.id != other.calls[0][1].id
    assert other.names() == ["on_run", "on_result"]


def test_a_failing_observer_warns_once_and_hears_of_a_failing_run(dataset, tmp_path, caplog):
    broken, diary = Diary(), Diary()
    broken.on_step = lambda record: 1 / 0

    assert train(dataset, tmp_path / "a", {"train.max_steps": 3}, observers=[broken])["steps"] == 3
    with pytest.raises(InputError, match="not finite"):
        train(dataset, tmp_path / "b", {"train.lr": 1e30}, observers=[diary])

    assert caplog.text.count("Diary.on_step failed") == 1
    assert diary.names()[-1] == "on_error"


@pytest.mark.parametrize("name", ["mlflwo", "os:getcwd"])
def test_a_setting_takes_only_a_registered_name(name, dataset, tmp_path):
    with pytest.raises(InputError, match="Unknown observer"):
        train(dataset, tmp_path / "run", {"train.observers": name})
    assert not (tmp_path / "run").exists()


def killed(dataset, out, environment):
    os.environ.update(environment)
    train(dataset, out, MLFLOW, observers=[Killer()])


def test_mlflow_holds_one_run_with_every_step_after_a_kill(dataset, tmp_path, monkeypatch):
    environment = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    mlflow, out = pytest.importorskip("mlflow"), tmp_path / "run"
    process = quick_processes().Process(target=killed, args=(dataset, out, environment))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL

    train(dataset, out, MLFLOW | {"train.max_steps": 30})
    for late in out.glob("checkpoints/step-*30/progress.json"):  # Those steps come again.
        late.unlink()
    result = train(dataset, out, MLFLOW)

    client = mlflow.MlflowClient()
    [run] = client.search_runs([client.get_experiment_by_name("recsys").experiment_id])
    curve = sorted((m.step, m.value) for m in client.get_metric_history(run.info.run_id, "loss"))
    assert curve == list(enumerate(losses(out), 1))
    assert len(client.get_metric_history(run.info.run_id, "valid/ndcg_at_20")) == 2
    assert run.data.metrics["test/hr_at_20"] == result["test"]["hr@20"]
    assert (run.info.status, run.data.params["model.dim"]) == ("FINISHED", "16")
