"""Whole searches, without Ray."""

import csv
import errno
import statistics
from functools import partial
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata
from tensorboard.util.tensor_util import make_ndarray

import recsys
from recsys import InputError
from recsys.models.registry import MODELS, find
from recsys.search.scheduler import SearchScheduler
from recsys.tasks.bound import BoundTask
from tests.support import SMALL, assert_same_run, at_step, history, set_options, slow

RATES = {"train.lr": [0.02, 1e-7, 1e30]}
BRIEF = SMALL | {"train.max_steps": 4}


def by_number(result):
    return sorted(result["trials"], key=lambda trial: trial["trial"])


def statuses(result):
    return [trial["status"] for trial in by_number(result)]


def test_the_winner_is_an_ordinary_run_and_alone_sees_the_test_split(
    tune, dataset, tmp_path, monkeypatch
):
    rank, tested = BoundTask.rank, []

    def watch(self, model, split, **options):
        if split == "test" and model.has_loss():
            tested.append(self.settings.train.lr)
        return rank(self, model, split, **options)

    monkeypatch.setattr(BoundTask, "rank", watch)
    result = tune(RATES, search="grid")
    best, (usual, fast, slow, wild) = result["best"], by_number(result)

    assert statuses(result) == ["finished", "finished", "stopped", "diverged"]
    assert usual["settings"] == {"train.lr": 0.01} and usual["score"] < fast["score"]
    assert best["settings"] == {"train.lr": 0.02} and tested == [0.02]
    assert best["valid"]["ndcg@20"] == fast["score"]
    assert slow["steps"] == usual["steps"] / 3 and len(history(slow["run"])) <= slow["steps"] + 1
    assert result["steps_saved"] == pytest.approx(2 / 9, abs=0.01)
    assert "not finite" in wild["error"]

    options = {"config": best["config"], "device": "cpu", "progress": False}
    again = recsys.train("gng-ode", dataset.path, out=tmp_path / "again", **options)
    assert_same_run(again["run"], best["run"])
    assert recsys.train("gng-ode", dataset.path, out=best["run"], **options)["test"] == best["test"]
    assert len(recsys.load(best["run"]).recommend(["coffee-03"])["items"]) == 20

    with Path(result["csv"]).open(newline="") as file:
        rows = [(row["trial"], float(row["train.lr"])) for row in csv.DictReader(file)]
    assert rows == [("1", 0.02), ("0", 0.01), ("2", 1e-7), ("3", 1e30)]


def test_tensorboards_reader_finds_the_curves_the_settings_and_the_score(tune):
    trial = by_number(tune({"train.lr": [0.02], "model.solver": ["euler"]}, settings=SMALL))[1]
    events = EventAccumulator(f"{trial['run']}/tensorboard", {"tensors": 0})
    events.Reload()

    def values(tag):
        return [make_ndarray(event.tensor_proto).item() for event in events.Tensors(tag)]

    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    settings = metadata.parse_session_start_info_plugin_data(content).hparams
    assert settings["train.lr"].number_value == 0.02
    assert settings["model.solver"].string_value == "euler"
    assert len(values("train/loss")) == trial["steps"]
    assert values("best/ndcg_at_20") == [max(values("valid/ndcg_at_20"))]


def test_an_interrupted_search_resumes_and_repeats_no_ended_trial(
    tune, taken, tmp_path, monkeypatch
):
    space, on_report = {"train.lr": {"low": 0.01, "high": 0.03}}, SearchScheduler.on_report
    whole = tune(space, trials=3, scheduler="none", out=tmp_path / "whole")

    def interrupt(self, attempt, report):
        if attempt.name == "trials/001" and report.steps > 20:
            raise KeyboardInterrupt
        return on_report(self, attempt, report)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SearchScheduler, "on_report", interrupt)
        tune(space, trials=3, scheduler="none")
    taken.clear()
    resumed = tune(space, trials=3, scheduler="none")

    assert [each.name for each in taken if not each.tests] == ["trials/001", "trials/002"]
    for ours, theirs in zip(resumed["trials"], whole["trials"], strict=True):
        assert ours | {"run": ""} == theirs | {"run": ""}
        assert history(ours["run"]) == history(theirs["run"])
    taken.clear()
    assert tune(space, trials=3, scheduler="none") == resumed and not taken


def test_time_cuts_every_trial_short_but_the_first(tune, monkeypatch):
    assert statuses(tune(RATES, search="grid", time="0.001s")) == ["finished"]

    note = SearchScheduler._note_validation

    def slowly(self, trial, score):
        self._record.seconds += 1800
        note(self, trial, score)

    with monkeypatch.context() as patch:
        patch.setattr(SearchScheduler, "_note_validation", slowly)
        cut = tune(RATES, search="grid", time="1h")
    assert statuses(cut) == ["finished", "unfinished"]
    assert cut["best"]["trial"] == 1 and cut["best"]["steps"] < cut["trials"][0]["last_step"]

    more = tune(RATES, search="grid", trials=2)
    assert statuses(more) == ["finished", "finished"]
    assert more["best"]["steps"] == more["trials"][0]["last_step"]


def test_the_winner_is_repeated_with_other_seeds(tune):
    result = tune(RATES, trials=1, seeds=3, settings=BRIEF)
    seeds = result["seeds"]
    scores = [recsys.evaluate(run, progress=False)["metrics"]["mrr@20"] for run in seeds["runs"]]

    assert len(set(scores)) == 3 and seeds["runs"][0] == result["best"]["run"]
    assert seeds["test"]["mean"]["mrr@20"] == pytest.approx(statistics.mean(scores))
    assert seeds["test"]["std"]["mrr@20"] == pytest.approx(statistics.stdev(scores))


def test_a_lack_of_memory_fails_its_trial_alone_until_the_next_start(tune, monkeypatch):
    def run_out(model):
        if model.config.dim == 8:
            raise MemoryError

    search = partial(tune, {"model.dim": [8, 12]}, search="grid", scheduler="none", settings=BRIEF)
    with monkeypatch.context() as patch:
        at_step(patch, 2, run_out)
        result = search()

    assert statuses(result) == ["finished", "failed", "finished"]
    assert "memory" in by_number(result)[1]["error"]
    assert statuses(search()) == ["finished"] * 3


def test_a_full_disk_ends_the_search_and_loses_no_trial(tune, monkeypatch):
    def fill(model):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        at_step(patch, 2, fill)
        tune(RATES, trials=1, settings=BRIEF)

    assert statuses(tune(RATES, trials=1, settings=BRIEF)) == ["finished"]


def test_a_search_without_a_score_gives_the_cause(tune):
    with pytest.raises(InputError, match=r"No trial has a score.*not finite"):
        tune({"train.lr": 1e30, "model.dim": [8]})


def test_a_search_in_a_store_of_a_model_without_steps(tune, users_dataset, s3):
    result = tune(None, "ease", users_dataset, settings={}, out=s3("search"))

    assert sorted(t["settings"]["model.penalty"] for t in result["trials"])[::6] == [10, 1000]
    assert statuses(result) == ["finished"] * 7
    assert recsys.evaluate(result["best"]["run"])["metrics"] == result["best"]["test"]


def test_another_folder_is_refused_and_left_alone(tune, trained):
    search = tune(RATES, trials=1, settings=BRIEF)["search"]

    with pytest.raises(InputError, match="is a search"):
        recsys.load(search)
    with pytest.raises(InputError, match="another search: it has a different space"):
        tune({"train.lr": [0.5]}, settings=BRIEF)
    with pytest.raises(InputError, match="is not a search"):
        tune(RATES, out=trained["run"])


def test_the_command_ends_with_the_ranking_and_the_model(cli, taken, dataset, tmp_path):
    (space := tmp_path / "space.yaml").write_text("train:\n  lr: {low: 1e-3, high: 1e-1, log: yes}")
    options = ("--data", dataset.path, "--space", space, "--trials", 4, "--seeds", 2)
    done = cli("tune", "gng-ode", *options, *set_options(BRIEF))

    assert done.status == 0 and "tensorboard --logdir" in done.err
    for part in ("Status", "Importance", "default settings", "2 seeds", "Model: ", "trials.csv"):
        assert part in done.out


@pytest.mark.parametrize(
    "model",
    [
        slow(m.name, when=m.name not in ("narm", "v-sknn"))
        for m in MODELS
        if ".baselines." in m.location
    ],
)
def test_every_session_baseline_can_be_searched(tune, model):
    trains = find("session", model).has_loss()
    result = tune(None, model, trials=2, settings={"train.max_steps": 2} if trains else {})

    assert [trial["status"] for trial in result["trials"]] == ["finished"] * 2
    assert result["best"]["test"]["hr@20"] > 0
